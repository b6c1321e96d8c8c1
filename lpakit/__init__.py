"""Lessons and measurements for "Dynamics Reveals Structure: Challenging the Linear Propagation Assumption".

Names are imported on first use, so that the theory lessons never load torch.
"""

from importlib import import_module
from typing import Any

from lpakit.errors import InputError

_HOMES = {
    "RelationAlgebra": "lpakit.algebra",
    "check_slp": "lpakit.algebra",
    "factorize": "lpakit.algebra",
    "load_pairs": "lpakit.facts",
    "add_controls": "lpakit.facts",
    "GradientProbe": "lpakit.gradients.probe",
    "difference": "lpakit.editing",
    "editors": "lpakit.editing",
    "ripples_of": "lpakit.editing",
    "signed_edits": "lpakit.editing.signed",
    "load_run": "lpakit.runs.record",
}
__all__ = ["InputError", *_HOMES]


def __getattr__(name: str) -> Any:
    if name not in _HOMES:
        raise AttributeError(f"module 'lpakit' has no attribute {name!r}")
    return getattr(import_module(_HOMES[name]), name)


def __dir__() -> list[str]:
    return __all__
