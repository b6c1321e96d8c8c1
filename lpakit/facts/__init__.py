"""Pairs of queries: the built-in sets, published data sets, the user's own files, and controls."""

from lpakit.facts.controls import CONTROLS, add_controls
from lpakit.facts.sources import load_pairs

__all__ = ["CONTROLS", "add_controls", "load_pairs"]
