"""Figures of renamings, factors and formulas."""

__all__: list[str] = []
