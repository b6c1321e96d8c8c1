"""Gradient features of torch models: loading, token spans, the probe, edits and toy models."""

from lpakit.lazy import declared

__all__, __getattr__, __dir__ = declared(
    __name__,
    probe=["GradientProbe"],
    toys=["MLP", "Factorized"],
    toy_updates=["logits", "gradient_features", "train", "edit"],
)
