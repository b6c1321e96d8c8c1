"""Public data that may not be redistributed. Tests that need it skip where it is absent."""

from pathlib import Path

import pytest


def shared(name: str) -> Path:
    path = Path(__file__).parents[2] / "shared" / name
    if not path.exists():
        pytest.skip(f"the reference file {name} is not beside this checkout")
    return path
