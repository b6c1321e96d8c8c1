"""What is drawn inside a panel: plotly traces as dictionaries, which make a figure quickly."""

from collections.abc import Sequence
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from lpakit.plot.theme import GREY, ink

Spec = dict[str, Any]
Point = Sequence[float] | np.ndarray


def circle(angles: ArrayLike) -> np.ndarray:
    """Points on the unit circle: (points, 2)."""
    return np.c_[np.cos(angles), np.sin(angles)]


def curve(
    x: ArrayLike, y: ArrayLike, colour: str, dash: str = "solid", width: float = 2, **more: Any
) -> Spec:
    """y against x."""
    style = {"color": colour, "width": width, "dash": dash}
    return {"type": "scatter", "mode": "lines", "x": x, "y": y, "line": style, **more}


def line(
    points: ArrayLike, colour: str = GREY, width: float = 2, dash: str = "solid", **more: Any
) -> Spec:
    """A guide through (points, 2), which the pointer ignores."""
    x, y = np.array(points, dtype=float).T.tolist()
    return curve(x, y, colour, dash, width, hoverinfo="skip", **more)


def markers(
    x: Any, y: Any, colour: str, symbol: str = "circle", size: int = 11, **more: Any
) -> Spec:
    """A marker at each point."""
    marker: Spec = {"color": colour, "symbol": symbol, "size": size}
    if symbol.startswith("line"):
        marker["line"] = {"width": 3}
    return {"type": "scatter", "mode": "markers", "x": [*x], "y": [*y], "marker": marker, **more}


def labels(points: Any, texts: Sequence[str], colour: str = GREY, **more: Any) -> Spec:
    """A text at each point. It may hold markup, so a user's text goes through `plain` first."""
    style = {"mode": "text", "textfont": {"color": ink(colour), "size": 14}, "cliponaxis": False}
    return {**line(points), "text": list(texts), **style, **more}


def arrows(ends: Any, colour: str, width: float = 2, dash: str = "solid") -> Spec:
    """An arrow for each (start, end) that has a length."""
    points = []
    for start, end in np.array(ends, dtype=float):
        if not np.allclose(start, end):
            points += [start, end, (np.nan, np.nan)]
    heads = {
        "symbol": "arrow",
        "angleref": "previous",
        "size": np.resize([0, 7 + 2 * width, 0], len(points)).tolist(),
        "color": colour,
        "opacity": 1,
        "line_width": 0,
    }
    return line(
        np.reshape(points, (-1, 2)), colour, width, dash, mode="lines+markers", marker=heads
    )
