"""The choices that the paper leaves open, checked without loading torch."""

import re
from collections.abc import Sequence
from dataclasses import dataclass
from numbers import Integral
from typing import Any

from lpakit.errors import InputError

CHOICES = {
    "prompt_format": ("plain", "chat"),
    "tied_head": ("separate", "shared"),
    "precision": ("float32", "bfloat16"),
    "method": ("fast", "autograd"),
}


@dataclass(frozen=True)
class Options:
    """What a query's feature is, and how it is computed. docs/method.md explains each choice."""

    prompt_format: str = "plain"
    tied_head: str = "separate"
    final_norm: bool = False
    precision: str = "float32"
    layers: int | str | Sequence[int] = -1
    method: str = "fast"

    def __post_init__(self) -> None:
        for name, allowed in CHOICES.items():
            if getattr(self, name) not in allowed:
                raise InputError(f"{name}={getattr(self, name)!r} is not known. Use {' or '.join(allowed)}.")
        if not isinstance(self.final_norm, bool):
            raise InputError(f"final_norm={self.final_norm!r} must be True or False.")
        object.__setattr__(self, "layers", _layers(self.layers))

    def layer_numbers(self, depth: int) -> list[int]:
        """The measured blocks of a model with `depth` blocks, counted from 0.

        >>> Options(layers="3,-1").layer_numbers(12)
        [3, 11]
        """
        numbers = range(depth) if self.layers == "all" else self.layers
        assert not isinstance(numbers, int | str)
        if not all(-depth <= number < depth for number in numbers):
            raise InputError(
                f"layers={list(numbers)} is outside this model. Its blocks are 0 to {depth - 1}."
            )
        return sorted({number % depth for number in numbers})


def _layers(layers: Any) -> str | tuple[int, ...]:
    if isinstance(layers, str):
        if layers == "all":
            return layers
        layers = [int(part) if re.fullmatch(r"\s*-?\d+\s*", part) else part for part in layers.split(",")]
    numbers = list(layers) if isinstance(layers, Sequence) else [layers]
    if not numbers or not all(isinstance(number, Integral) for number in numbers):
        raise InputError(
            f"layers={numbers} is not understood. Give block numbers, such as -1 or 8,9, or all."
        )
    return tuple(map(int, numbers))


def whole_number(name: str, value: object, least: int) -> None:
    """Refuse anything but a whole number from `least` up."""
    if isinstance(value, bool) or not isinstance(value, Integral) or int(value) < least:
        raise InputError(f"{name}={value!r} must be a whole number, {least} or more.")


def parse_size(size: str | int) -> int:
    """Bytes, from a number of them or from text.

    >>> parse_size("1.5GB")
    1500000000
    """
    if isinstance(size, int) and size > 1000:
        return size
    found = re.fullmatch(r"(\d+\.?\d*) *([KMGT])(I?)B?", str(size).strip().upper())
    if not found:
        raise InputError(f"The memory limit {size!r} is not understood. Write it like 6GB or 800MB.")
    return int(float(found[1]) * (1024 if found[3] else 1000) ** ("KMGT".index(found[2]) + 1))
