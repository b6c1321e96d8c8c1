"""The experiments behind the lessons: a probe in, a table out. `stored` reads the tables that ship with the kit.

Names are imported on first use, so that reading a stored table never loads torch.
"""

from importlib import import_module
from typing import Any

_NAMES = {
    "tables": ["sample_pairs", "stored", "stored_edits", "stored_negations"],
    "cosines": [
        "both_metrics",
        "by_block",
        "by_module",
        "head_factors",
        "open_choices",
        "untrained",
        "yes_or_no",
    ],
    "steps": ["SHOULD", "false_facts", "gradient_edits", "worst_misses"],
    "cards": ["card_shares", "comparison", "report_cards", "slp_report", "worded"],
}
_HOMES = {name: module for module, names in _NAMES.items() for name in names}
__all__ = sorted(_HOMES)


def __getattr__(name: str) -> Any:
    if name not in _HOMES:
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    return getattr(import_module(f"{__name__}.{_HOMES[name]}"), name)


def __dir__() -> list[str]:
    return __all__
