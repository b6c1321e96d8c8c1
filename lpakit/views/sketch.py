"""Panels, arrows and diagrams, as plain dictionaries that are quick to turn into a figure."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import Any

import numpy as np
import plotly.graph_objects as go
from numpy.typing import ArrayLike

from lpakit.views.theme import GREY, figure

Trace = dict[str, Any]
HIDDEN = {"visible": False, "fixedrange": True}


@dataclass(frozen=True)
class Panel:
    """Traces on one pair of axes. `width` is relative to the other panels, and `square` keeps angles true."""

    title: str
    traces: Sequence[Trace]
    x: dict[str, Any] = field(default_factory=dict)
    y: dict[str, Any] = field(default_factory=dict)
    width: float = 1
    square: bool = False


def side_by_side(*panels: Panel, gap: float = 0.1, height: int = 380, **layout: Any) -> go.Figure:
    """One figure of the panels in a row. Named traces get a legend beneath."""
    unit = (1 - gap * (len(panels) - 1)) / sum(panel.width for panel in panels)
    traces, titles, left = [], [], 0.0
    for number, panel in enumerate(panels, 1):
        suffix = str(number) if number > 1 else ""
        x, y, right = f"x{suffix}", f"y{suffix}", min(left + unit * panel.width, 1)
        traces += [{"showlegend": "name" in trace, **trace, "xaxis": x, "yaxis": y} for trace in panel.traces]
        layout[f"xaxis{suffix}"] = {"domain": [left, right], "anchor": y, "constrain": "domain", **panel.x}
        layout[f"yaxis{suffix}"] = {"anchor": x, "constrain": "domain", **panel.y}
        if panel.square:
            layout[f"yaxis{suffix}"]["scaleanchor"] = x
        place = {"x": (left + right) / 2, "y": 1.02, "xref": "paper", "yref": "paper"}
        anchors = {"xanchor": "center", "yanchor": "bottom"}
        titles.append({"text": f"<b>{panel.title}</b>", "showarrow": False, **place, **anchors})
        left = right + gap
    legend = {"orientation": "h", "x": 0.5, "xanchor": "center", "y": 0, "yref": "container"}
    return figure(*traces, height=height, **{"annotations": titles, "legend": legend, **layout})


def line(x: ArrayLike, y: ArrayLike, colour: str, dash: str = "solid", **more: Any) -> Trace:
    """A curve."""
    return {
        "type": "scatter",
        "mode": "lines",
        "x": x,
        "y": y,
        "line": {"color": colour, "dash": dash},
        **more,
    }


def path(points: ArrayLike, colour: str, dash: str = "solid", **more: Any) -> Trace:
    """A curve through (points, 2)."""
    x, y = np.transpose(points)
    return line(x, y, colour, dash, **more)


def dots(
    x: ArrayLike, y: ArrayLike, colour: str, symbol: str = "circle", size: int = 11, **more: Any
) -> Trace:
    """Points."""
    marker = {"color": colour, "symbol": symbol, "size": size}
    return {"type": "scatter", "mode": "markers", "x": x, "y": y, "marker": marker, **more}


def label(at: ArrayLike, text: str, colour: str = GREY, position: str = "middle center") -> Trace:
    """Words at a point."""
    x, y = np.asarray(at, dtype=float)[:, None]
    style = {"textfont": {"color": colour, "size": 14}, "textposition": position, "cliponaxis": False}
    return {"type": "scatter", "mode": "text", "x": x, "y": y, "text": [text], "hoverinfo": "skip", **style}


def arrow(tail: ArrayLike, head: ArrayLike, colour: str, width: float = 3, dash: str = "solid") -> Trace:
    """An arrow, or a dot if it has no length."""
    x, y = np.array([tail, head], dtype=float).T
    if np.allclose(tail, head):
        return dots(x, y, colour, hoverinfo="skip")
    tip = {"symbol": "arrow", "angleref": "previous", "size": [0, 8 + 2 * width], "color": colour}
    marker = {**tip, "opacity": 1, "line": {"width": 0}}
    shaft = {"color": colour, "width": width, "dash": dash}
    return {
        **line(x, y, colour),
        "mode": "lines+markers",
        "line": shaft,
        "marker": marker,
        "hoverinfo": "skip",
    }


def vector(head: ArrayLike, text: str, colour: str, width: float = 3) -> list[Trace]:
    """An arrow from the origin, with its name beyond the tip."""
    x, y = np.asarray(head, dtype=float)
    margin = 0.4 * np.hypot(x, y)
    vertical = "top" if y > margin else "bottom" if y < -margin else "middle"
    horizontal = "right" if x >= margin else "left" if x < -margin else "center"
    return [arrow((0, 0), head, colour, width), label(head, f" {text} ", colour, f"{vertical} {horizontal}")]


def two_paths(
    title: str, corners: Sequence[str], edges: Sequence[str], results: Sequence[str], colours: Sequence[str]
) -> Panel:
    """A square that may or may not commute: across then down is the first path, down then across the second.

    `corners` are the start and each path's middle. `edges` name the first path's two arrows and then the
    second's. `results` are where the two paths end.
    """
    first, second = colours
    traces = [
        label((0, 1), corners[0]),
        label((1, 1), corners[1], first),
        label((0, 0), corners[2], second),
        label((1, 0.1), results[0], first),
        label((1, -0.04), results[1], second),
        arrow((0.27, 1), (0.75, 1), first, 2),
        arrow((1, 0.88), (1, 0.22), first, 2),
        arrow((0, 0.88), (0, 0.14), second, 2),
        arrow((0.3, -0.04), (0.62, -0.04), second, 2),
        label((0.5, 1.04), f"<i>{edges[0]}</i>", first, "top center"),
        label((0.97, 0.55), f"<i>{edges[1]}</i>", first, "middle left"),
        label((0.03, 0.55), f"<i>{edges[2]}</i>", second, "middle right"),
        label((0.46, -0.08), f"<i>{edges[3]}</i>", second, "bottom center"),
    ]
    return Panel(title, traces, {**HIDDEN, "range": [-0.3, 1.4]}, {**HIDDEN, "range": [-0.3, 1.25]}, 1.3)


def signed(value: float, digits: int = 2) -> str:
    """A number with its sign, and none on zero.

    >>> signed(0.5), signed(-1, 1), signed(-1e-9)
    ('+0.50', '−1.0', '0.00')
    """
    return f"{value:+.{digits}f}".replace("-", "−") if round(value, digits) else f"{0:.{digits}f}"
