"""Figures of measured gradients."""

__all__: list[str] = []
