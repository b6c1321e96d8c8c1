"""Updates to a model's weights: making them, applying them, and measuring their ripples. See docs/edits.md."""

from lpakit.gradients.edits import edited, ripples, solve_steps

__all__ = ["edited", "ripples", "solve_steps"]
