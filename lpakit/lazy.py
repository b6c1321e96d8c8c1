"""Public names that are imported on first use, so that the theory lessons never load torch."""

from collections.abc import Callable
from importlib import import_module
from typing import Any


def declared(
    package: str, **modules: list[str]
) -> tuple[list[str], Callable[[str], Any], Callable[[], list[str]]]:
    """A package's `__all__`, `__getattr__` and `__dir__`, from the names that each of its modules holds."""
    homes = {name: module for module, names in modules.items() for name in names}

    def find(name: str) -> Any:
        if name not in homes:
            raise AttributeError(f"module {package!r} has no attribute {name!r}")
        module = import_module(f"{package}.{homes[name]}")
        return module if name == homes[name] else getattr(module, name)

    return list(homes), find, lambda: list(homes)
