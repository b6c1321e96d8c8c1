"""Updates to a model's weights: making, applying, saving and measuring them. See docs/edits.md."""

from lpakit.lazy import declared

__all__, __getattr__, __dir__ = declared(
    __name__,
    differences=["difference"],
    editors=["editors"],
    effects=["forecast", "ripples_of"],
    mlp=["mlp_output"],
    saving=["load_update", "save_update"],
    steps=["edited", "gradient_step", "ripples", "solve_steps"],
    updates=["applied"],
)
