"""Figures made of several small panels, laid out in one step so that an explorer redraws quickly."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import Any

import numpy as np
import plotly.graph_objects as go
from numpy.typing import ArrayLike

from lpakit.views.marks import Point, Spec, arrows, box, labels
from lpakit.views.theme import BLUE, GREY, PALE_BLUE, PALE_RED, RED, SIGNED, ZERO, figure, plain

# Cells that carry text stay pale, so that the theme's grey reads on them. An outline gives their colour.
_PALE = [[0.0, PALE_RED], [0.5, ZERO], [1.0, PALE_BLUE]]


@dataclass(frozen=True)
class Panel:
    """Traces and their two axes. `width` is relative to the rest of the row; `square` keeps angles true."""

    title: str
    traces: list[Spec]
    x: Spec = field(default_factory=dict)
    y: Spec = field(default_factory=dict)
    square: bool = False
    width: float = 1


def arrange(*rows: Sequence[Panel], height: int = 340, gap: float = 0.07, **layout: Any) -> go.Figure:
    """One figure of the given rows of panels. Named traces get a legend beneath."""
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
            traces += [
                {"showlegend": "name" in trace, **trace, "xaxis": x, "yaxis": y} for trace in panel.traces
            ]
            place = {"xref": f"{x} domain", "yref": f"{y} domain", "x": 0.5, "y": 1, "yanchor": "bottom"}
            titles.append({"text": panel.title, "showarrow": False, "yshift": 4, "font_size": 14, **place})
            left = across[1] + gap
    if "title" not in layout:
        layout["margin"] = {"t": 35, **layout.get("margin", {})}
    layout.setdefault(
        "legend", {"orientation": "h", "x": 0.5, "xanchor": "center", "y": 0, "yref": "container"}
    )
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
    cells |= {"colorscale": SIGNED, "showscale": False, "hovertemplate": "%{z:.2f}<extra></extra>"}
    if text is not None:
        cells |= {"text": text, "texttemplate": "%{text}", "textfont_color": GREY, "colorscale": _PALE}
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


def sketch(title: str, traces: list[Spec], x: Point, y: Point, **more: Any) -> Panel:
    """A drawing with no axes, over the given ranges."""
    return Panel(
        title, traces, {"visible": False, "range": list(x)}, {"visible": False, "range": list(y)}, **more
    )


def two_paths(
    title: str, corners: Sequence[str], edges: Sequence[str], results: Sequence[str], colours: Sequence[str]
) -> Panel:
    """A square that may or may not commute: across then down is the first path, down then across the second.

    `corners` are the start and each path's middle. `edges` name the first path's two arrows and then the
    second's. `results` are where the two paths end.
    """
    first, second = colours
    words = [f"<i>{edge}</i>" for edge in edges]
    traces = [
        labels([(0, 1)], corners[:1]),
        labels([(1, 1), (1, 0.1)], [corners[1], results[0]], first),
        labels([(0, 0), (1, -0.04)], [corners[2], results[1]], second),
        arrows([((0.27, 1), (0.75, 1)), ((1, 0.88), (1, 0.22))], first),
        arrows([((0, 0.88), (0, 0.14)), ((0.3, -0.04), (0.62, -0.04))], second),
        labels([(0.5, 1.04), (0.97, 0.55)], words[:2], first, textposition=["top center", "middle left"]),
        labels(
            [(0.03, 0.55), (0.46, -0.08)], words[2:], second, textposition=["middle right", "bottom center"]
        ),
    ]
    return sketch(title, traces, (-0.3, 1.4), (-0.3, 1.25), width=1.3)
