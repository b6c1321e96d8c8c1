"""Instant checks of a reader's function, with a counterexample when it is wrong."""

from collections.abc import Callable, Iterable
from copy import deepcopy
from dataclasses import dataclass
from typing import Any, Literal

import numpy as np
import plotly.graph_objects as go
from IPython.display import display

from lpakit.views.explorer import paragraph
from lpakit.views.panels import arrange, grid
from lpakit.views.theme import BLUE, GREEN, GREY, ORANGE, RED, figure

_MARKS = {"unsolved": ("○", GREY), "wrong": ("✗", RED), "right": ("✓", GREEN)}


@dataclass(frozen=True)
class Verdict:
    """What a check found. It shows itself in the notebook and never raises, so Run All goes on."""

    status: Literal["unsolved", "wrong", "right"]
    message: str
    counterexample: go.Figure | None = None

    def _ipython_display_(self) -> None:
        mark, colour = _MARKS[self.status]
        text = f"{mark} {self.message}"
        html = paragraph(text, f"border-left:4px solid {colour};padding:4px 8px")
        display({"text/plain": text, "text/html": html}, raw=True)
        if self.counterexample:
            display(self.counterexample)


@dataclass(frozen=True)
class Exercise:
    """Compares a reader's function with `expected` on each tuple of arguments that `cases` yields.

    `draw(arguments, got, want)` may replace the default picture of a wrong answer of the right shape.
    """

    cases: Callable[[], Iterable[tuple]]
    expected: Callable[..., Any]
    draw: Callable[[tuple, Any, Any], go.Figure] | None = None
    tolerance: float = 1e-6

    def check(self, answer: Callable[..., Any]) -> Verdict:
        """Run `answer` on every case, and stop at the first that it gets wrong."""
        cases = list(self.cases())
        for index, arguments in enumerate(cases):
            try:
                got = answer(*deepcopy(arguments))
            except Exception as error:
                return Verdict("wrong", f"Your function raised {error!r} for\n{_show(*arguments)}")
            if index == 0 and (got is None or got is ...):
                return Verdict("unsolved", "Not solved yet: replace the ... and run this cell again.")
            want = self.expected(*arguments)
            yours, right = _numbers(got), _numbers(want)
            picture = None
            if yours is not None and right is not None and yours.shape == right.shape:
                if np.allclose(yours, right, rtol=self.tolerance, atol=self.tolerance):
                    continue
                picture = self.draw(arguments, got, want) if self.draw else _side_by_side(yours, right)
            elif right is None and isinstance(got, type(want)) and got == want:
                continue
            lines = ["Not yet. For", *arguments, "you return", got, "but it should be", want]
            return Verdict("wrong", _show(*lines), picture)
        return Verdict("right", f"Right on all {len(cases)} cases.")


def _numbers(value: Any) -> np.ndarray | None:
    """The value as an array of floats, if it is numeric."""
    try:
        array = np.asarray(value.detach().cpu() if hasattr(value, "detach") else value)
    except (ValueError, RuntimeError):
        return None
    return array.astype(float) if array.dtype.kind in "biuf" else None


def _show(*values: Any) -> str:
    with np.printoptions(precision=3, suppress=True, threshold=40, edgeitems=2):
        return "\n".join(f"{value:.6g}" if isinstance(value, float) else str(value)[:400] for value in values)


def _side_by_side(got: np.ndarray, want: np.ndarray) -> go.Figure:
    """Bars for numbers and vectors, grids on one colour scale for matrices."""
    if want.ndim < 2:
        bars = [
            go.Bar(y=np.atleast_1d(values), name=name, marker_color=colour)
            for name, values, colour in [("yours", got, ORANGE), ("expected", want, BLUE)]
        ]
        return figure(
            *bars, height=240, xaxis={"title": "entry", "nticks": want.size + 1}, yaxis_title="value"
        )
    tables = {"yours": got, "expected": want, "difference": got - want}
    limit = np.abs(np.nan_to_num([got, want], posinf=0, neginf=0)).max()
    panels = [
        grid(title, values.reshape(len(values), -1), axes=("row", "column"), limit=limit, square=False)
        for title, values in tables.items()
    ]
    return arrange(panels, height=260)
