"""Figures made of several small panels, laid out in one step so that an explorer redraws quickly."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import Any

import numpy as np
import plotly.graph_objects as go
from numpy.typing import ArrayLike

from lpakit.views.theme import BLUE, GREY, RED, SIGNED, figure, plain

Spec = dict[str, Any]
Point = Sequence[float] | np.ndarray
HIDDEN = {"visible": False}
# The theme's scale, with its hues kept until close to zero: these grids are read by sign.
VIVID = [SIGNED[0], [0.46, "rgba(213,94,0,0.16)"], SIGNED[1], [0.54, "rgba(0,114,178,0.16)"], SIGNED[2]]
# Cells that carry text stay pale, so that the theme's grey reads on them. An outline gives their colour.
PALE = [[0.0, "rgba(213,94,0,0.2)"], [0.5, "rgba(150,150,150,0.12)"], [1.0, "rgba(0,114,178,0.2)"]]


@dataclass(frozen=True)
class Panel:
    """Traces and their two axes. `width` is relative to the other panels of the row."""

    title: str
    traces: list[Spec]
    x: Spec = field(default_factory=dict)
    y: Spec = field(default_factory=dict)
    square: bool = False
    width: float = 1


def arrange(*rows: Sequence[Panel], height: int = 340, gap: float = 0.07, **layout: Any) -> go.Figure:
    """One figure of the given rows of panels."""
    traces, titles, number = [], [], 0
    between = 95 / height
    tall = (1 - between * (len(rows) - 1)) / len(rows)
    for level, row in enumerate(rows):
        top, left = 1 - level * (tall + between), 0.0
        unit = (1 - gap * (len(row) - 1)) / sum(panel.width for panel in row)
        for panel in row:
            number += 1
            suffix = str(number) if number > 1 else ""
            x, y = f"x{suffix}", f"y{suffix}"
            across, down = [left, min(1, left + unit * panel.width)], [max(0, top - tall), top]
            square = {"scaleanchor": x, "constraintoward": "top"} if panel.square else {}
            fixed = {"constrain": "domain", "fixedrange": True}
            layout[f"xaxis{suffix}"] = {"domain": across, "anchor": y, **fixed, **panel.x}
            layout[f"yaxis{suffix}"] = {"domain": down, "anchor": x, **fixed, **square, **panel.y}
            traces += [{"showlegend": False, **trace, "xaxis": x, "yaxis": y} for trace in panel.traces]
            place = {"xref": f"{x} domain", "yref": f"{y} domain", "x": 0.5, "y": 1, "yanchor": "bottom"}
            titles.append({"text": panel.title, "showarrow": False, "yshift": 4, "font_size": 14, **place})
            left = across[1] + gap
    return figure(*traces, height=height, annotations=titles, **layout)


def grid(
    title: str,
    values: ArrayLike,
    rows: Sequence[str] = (),
    columns: Sequence[str] = (),
    axes: tuple[str, str] = ("", ""),
    *,
    limit: float | None = None,
    text: ArrayLike | None = None,
    over: Sequence[Spec] = (),
    square: bool = True,
    width: float = 1,
) -> Panel:
    """A matrix, blue if positive and orange if negative, in full at `limit`. `axes` is (rows, columns)."""
    z = np.asarray(values, dtype=float).round(4)
    limit = limit or np.abs(z).max() or 1
    gap = 2 if max(z.shape) <= 20 else 0
    cells = {"type": "heatmap", "z": z, "zmin": -limit, "zmax": limit, "xgap": gap, "ygap": gap}
    cells |= {"colorscale": VIVID, "showscale": False, "hovertemplate": "%{z:.2f}<extra></extra>"}
    if text is not None:
        cells |= {"text": text, "texttemplate": "%{text}", "textfont_color": GREY, "colorscale": PALE}
        marked = np.argwhere(np.abs(z) > limit / 20)
        over = [*(box(i + 0.05, j + 0.05, 0.9, 0.9, BLUE if z[i, j] > 0 else RED) for i, j in marked), *over]
    x = _axis(columns, axes[1]) | {"range": [-0.5, z.shape[1] - 0.5]}
    y = _axis(rows, axes[0]) | {"range": [z.shape[0] - 0.5, -0.5]}
    return Panel(title, [cells, *over], x, y, square, width)


def tables(names: Sequence[str], titles: Sequence[str], matrices: Any, **more: Any) -> list[Panel]:
    """A (head, tail) grid for each title. Only the first names its rows."""
    return [
        grid(title, matrix, () if place else names, names, ("" if place else "head", "tail"), **more)
        for place, (title, matrix) in enumerate(zip(titles, matrices, strict=True))
    ]


def _axis(labels: Sequence[str], title: str) -> Spec:
    ticks = {"tickvals": list(range(len(labels))), "ticktext": [plain(label) for label in labels]}
    ticks |= {"showticklabels": bool(labels), "tickfont_size": 11, "ticks": ""}
    return {"showgrid": False, "zeroline": False, "title": {"text": title, "standoff": 6}, **ticks}


def signed_bars(values: ArrayLike, names: Sequence[str], **more: Any) -> Spec:
    """Upright bars, blue if positive and orange if negative."""
    heights = np.asarray(values, dtype=float).round(4)
    colours = [BLUE if height >= 0 else RED for height in heights]
    return {"type": "bar", "x": list(names), "y": heights, "marker_color": colours, **more}


def line(points: Sequence[Point], colour: str = GREY, width: float = 2, dash: str = "solid") -> Spec:
    """A line through the points."""
    x, y = np.array(points, dtype=float).T.tolist()
    style = {"color": colour, "width": width, "dash": dash}
    return {"type": "scatter", "x": x, "y": y, "mode": "lines", "line": style, "hoverinfo": "skip"}


def box(top: float, left: float, height: float, width: float, colour: str = GREY) -> Spec:
    """An outline round some cells of a grid."""
    corners = np.array([(0, 0), (width, 0), (width, height), (0, height), (0, 0)]) + (left - 0.5, top - 0.5)
    return line(corners.tolist(), colour)


def arrows(ends: Sequence[tuple[Point, Point]], colour: str, width: float = 2, trim: float = 0) -> Spec:
    """An arrow for each (start, end). `trim` shortens both ends, to leave room for names."""
    points = []
    for start, end in np.array(ends, dtype=float):
        step = trim * (end - start) / (np.linalg.norm(end - start) or 1)
        points += [(start + step).tolist(), (end - step).tolist(), [None, None]]
    heads = {"symbol": "arrow", "angleref": "previous", "size": [0, 7 + 2 * width, 0] * len(ends)}
    return {
        "type": "scatter",
        "x": [x for x, _ in points],
        "y": [y for _, y in points],
        "mode": "lines+markers",
        "line": {"color": colour, "width": width},
        "marker": {**heads, "color": colour, "opacity": 1, "line_width": 0},
        "hoverinfo": "skip",
    }


def labels(points: Sequence[Point], texts: Sequence[str], colour: str = GREY, **more: Any) -> Spec:
    """A text at each point."""
    x, y = np.array(points, dtype=float).T.tolist()
    style = {"mode": "text", "textfont": {"color": colour, "size": 14}, "cliponaxis": False}
    return {"type": "scatter", "x": x, "y": y, "text": list(texts), "hoverinfo": "skip", **style, **more}


def sketch(title: str, traces: list[Spec], x: Point, y: Point, **more: Any) -> Panel:
    """A drawing with no axes, over the given ranges."""
    return Panel(title, traces, {**HIDDEN, "range": list(x)}, {**HIDDEN, "range": list(y)}, **more)
