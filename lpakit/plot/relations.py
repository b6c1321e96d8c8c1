"""Figures of relations and their queries."""

__all__: list[str] = []
