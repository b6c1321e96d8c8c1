"""Instant checks of a reader's function, with a counterexample when it is wrong."""

import inspect
import re
from collections.abc import Callable, Iterable
from contextlib import suppress
from dataclasses import dataclass
from functools import wraps
from itertools import cycle
from typing import Any, Literal

import numpy as np
import pandas as pd
import plotly.graph_objects as go
from IPython.display import display

from lpakit import plot
from lpakit.plot.tables import as_numbers
from lpakit.views.claims import show_marked

_MARKS = {"unsolved": ("○", plot.GREY), "wrong": ("✗", plot.VERMILION), "right": ("✓", plot.GREEN)}
NO_GRADIENT = (
    "Not yet. The value is right, but its gradient is not, so nothing could be trained on it. "
    "Stay in torch from the arguments to the result: no .item(), float(), .detach() or numpy."
)


@dataclass(frozen=True)
class Verdict:
    """What a check found. It shows itself in the notebook and never raises, so Run All goes on."""

    status: Literal["unsolved", "wrong", "right"]
    message: str
    counterexample: go.Figure | None = None

    def _ipython_display_(self) -> None:
        mark, colour = _MARKS[self.status]
        text = f"{mark} {self.message}"
        font = "font-family:monospace" if "\n" in text else ""  # so that a matrix's columns line up
        show_marked(text, colour, f"padding:4px 8px;{font}")
        if self.counterexample:
            display(self.counterexample)


@dataclass(frozen=True)
class Exercise:
    """Compares a reader's function with `expected` on each tuple of arguments from `cases`."""

    cases: Callable[[], Iterable[tuple]]
    expected: Callable[..., Any]
    tolerance: float = 1e-6

    def check(self, answer: Callable[..., Any]) -> Verdict:
        """Run `answer` on every case, and stop at the first that it gets wrong."""
        cases = list(self.cases())
        usable = self.wrapped(answer)
        for index, arguments in enumerate(cases):
            try:
                got = usable(*arguments)
            except Exception as error:
                given = _given(answer, arguments)
                return Verdict("wrong", f"Your function raised {error!r} for\n{given}")
            if index == 0 and (got is ... or (got is None and _is_stub(answer))):
                message = "Not solved yet: replace the ... and run this cell again."
                return Verdict("unsolved", message)
            want = self.expected(*arguments)
            if not _same(got, want, self.tolerance):
                return _refusal(answer, arguments, got, want)
            if not _same(_slopes(got, arguments), _slopes(want, arguments), self.tolerance):
                return Verdict("wrong", NO_GRADIENT)
        return Verdict("right", f"Right on all {plot.counted(len(cases), 'case')}.")

    def wrapped(self, answer: Callable[..., Any]) -> Callable[..., Any]:
        """`answer` as both the check and the lesson call it: in the manner of `expected`.

        It works on copies of its arguments, and its result takes the types of the expected one.
        """
        expected = self.expected
        model = expected(*next(iter(self.cases())))

        @wraps(expected)
        def usable(*given: Any, **named: Any) -> Any:
            if named:  # the reader may have renamed the parameters
                given = inspect.signature(expected).bind(*given, **named).args
            return _converted(answer(*_copied(given)), model)

        return usable


def _refusal(answer: Callable[..., Any], arguments: tuple, got: Any, want: Any) -> Verdict:
    yours, right = as_numbers(got), as_numbers(want)
    hint, picture = "", None
    if got is None:
        hint = "Your function returned None: is a `return` missing?\n"
    elif yours is None or right is None:
        pass
    elif yours.shape != right.shape:
        hint = (
            f"The shape is wrong: you return {_shape(yours)}, and it should be {_shape(right)}.\n"
        )
    elif right.size > 1:  # one number needs no picture
        picture = _side_by_side(yours, right)
    lines = [
        f"Not yet. {hint}For",
        _given(answer, arguments),
        _named("you return", got),
        _named("but it should be", want),
    ]
    return Verdict("wrong", "\n".join(lines), picture)


def _copied(value: Any) -> Any:
    """A copy of arrays, tensors, tables and what holds them. A gradient flows through it."""
    if type(value) in (tuple, list):
        return type(value)(map(_copied, value))
    if type(value) is dict:
        return {key: _copied(each) for key, each in value.items()}
    if hasattr(value, "detach"):
        return value.clone()
    return value.copy() if isinstance(value, np.ndarray | pd.DataFrame | pd.Series | set) else value


def _converted(got: Any, model: Any) -> Any:
    """`got` in the types of `model`, or else as it is, for the check to refuse."""
    if type(model) in (tuple, list) and model and np.iterable(got) and not isinstance(got, str):
        return type(model)(map(_converted, got, cycle(model)))
    if isinstance(got, type(model)) and not isinstance(model, np.ndarray):  # whose dtype counts too
        return got
    numbers, like = as_numbers(got), as_numbers(model)
    if numbers is None or like is None:
        return got
    if hasattr(model, "detach"):
        return model.new_tensor(numbers)
    with np.errstate(invalid="ignore"):
        cast = numbers.astype(like.dtype)
    numbers = cast if np.array_equal(cast, numbers) else numbers
    return numbers.item() if type(model) in (bool, int, float) and not numbers.ndim else numbers[()]


def _slopes(result: Any, arguments: tuple) -> list[Any]:
    """A result's gradients, for those arguments that ask for one."""
    inputs = [each for each in arguments if getattr(each, "requires_grad", False)]
    if not inputs or not getattr(result, "requires_grad", False):
        return []
    import torch

    return list(torch.autograd.grad(result.sum(), inputs, materialize_grads=True))


def _is_stub(answer: Callable[..., Any]) -> bool:
    """Whether a function still has a line of three dots, or of `pass`."""
    with suppress(OSError, TypeError):  # it has no source
        return bool(re.search(r"(?m)^\s*(\.\.\.|pass)\s*(#.*)?$", inspect.getsource(answer)))
    return False


def _same(got: Any, want: Any, tolerance: float) -> bool:
    yours, right = as_numbers(got), as_numbers(want)
    if right is not None:
        if yours is None or yours.shape != right.shape:
            return False
        return np.allclose(yours, right, rtol=tolerance, atol=tolerance)
    if isinstance(want, tuple | list):
        fits = isinstance(got, tuple | list) and len(got) == len(want)
        return fits and all(_same(*both, tolerance) for both in zip(got, want, strict=True))
    if isinstance(want, dict):
        fits = isinstance(got, dict) and got.keys() == want.keys()
        return fits and all(_same(got[key], want[key], tolerance) for key in want)
    return isinstance(got, type(want)) and np.array_equal(got, want)


def _shape(numbers: np.ndarray) -> str:
    return f"an array of shape {numbers.shape}" if numbers.shape else "one number"


def _given(answer: Callable[..., Any], arguments: tuple) -> str:
    try:
        named = inspect.signature(answer).bind(*arguments).arguments
    except (TypeError, ValueError):
        named = {f"argument {number}": value for number, value in enumerate(arguments, 1)}
    return "\n".join(_named(f"  {name} =", value) for name, value in named.items())


def _named(label: str, value: Any) -> str:
    """A value after its label. A matrix starts on a line of its own."""
    if isinstance(value, float):
        return f"{label} {value:.6g}"
    with np.printoptions(precision=3, suppress=True, threshold=64, edgeitems=2, legacy="1.25"):
        text = str(getattr(value, "__name__", value))[:600]
    return "\n    ".join([label, *text.split("\n")]) if "\n" in text else f"{label} {text}"


def _side_by_side(got: np.ndarray, want: np.ndarray) -> go.Figure:
    """Bars for vectors, and grids on one colour scale for matrices."""
    got = np.nan_to_num(got.astype(float), posinf=0, neginf=0)
    if want.ndim == 1:
        both = pd.DataFrame({"expected": want, "yours": got})
        if len(both) > 12:
            return plot.curves(both, x_title="entry")
        return plot.bars(both.rename("entry {}".format))
    matrices = {"yours": got, "expected": want, "difference": got - want}
    flat = {name: each.reshape(len(each), -1) for name, each in matrices.items()}
    return plot.grids(flat, square=False)
