"""Names that are imported on first use, so that the theory lessons never load torch."""

from collections.abc import Callable
from importlib import import_module
from importlib.util import find_spec
from typing import Any


def declared(
    package: str, **modules: list[str]
) -> tuple[list[str], Callable[[str], Any], Callable[[], list[str]]]:
    """A package's `__all__`, `__getattr__` and `__dir__`, from the names in each of its modules.

    Submodules are reached as attributes too.
    """
    homes = {name: module for module, names in modules.items() for name in names}

    def find(name: str) -> Any:
        if name in homes and name != homes[name]:
            return getattr(import_module(f"{package}.{homes[name]}"), name)
        if name.isidentifier() and not name.startswith("_") and find_spec(f"{package}.{name}"):
            return import_module(f"{package}.{name}")
        raise AttributeError(f"module {package!r} has no attribute {name!r}")

    return list(homes), find, lambda: list(homes)
