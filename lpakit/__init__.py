"""Lessons and measurements for the paper on the Linear Propagation Assumption."""

from lpakit.lazy import declared

__all__, __getattr__, __dir__ = declared(
    __name__,
    errors=["InputError", "Notice", "TooLarge"],
    algebra=["RelationAlgebra", "check_slp", "factorize"],
    facts=["load_pairs", "add_controls"],
    paths=["DATA"],
    catalogue=["MODELS", "PAPER_MEANS", "SMALL", "short_name"],
    **{
        "gradients.probe": ["GradientProbe"],
        "signed.edits": ["signed_edits"],
        "runs.record": ["load_run"],
    },
    editing=["difference", "editors", "forecast", "ripples_of"],
    evaluation=["compare", "evaluate"],
    studies=["studies"],
    plot=["plot"],
    views=["explore", "claim"],
    exercises=["exercises"],
)
