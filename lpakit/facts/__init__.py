"""Pairs of queries: the built-in sets, published data sets, the user's own files, and controls."""

from lpakit.facts.controls import CONTROLS, add_controls, condition_label, neutral
from lpakit.facts.framing import as_questions
from lpakit.facts.own import typed_pair, typed_query
from lpakit.facts.sources import load_pairs
from lpakit.pairs import sentence

__all__ = [
    "CONTROLS",
    "add_controls",
    "as_questions",
    "condition_label",
    "load_pairs",
    "neutral",
    "sentence",
    "typed_pair",
    "typed_query",
]
