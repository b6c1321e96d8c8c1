"""Drawings in the plane: arrows, a landscape of scores, a square that may commute, and wires."""

from collections.abc import Mapping, Sequence
from itertools import cycle, product
from typing import Any

import numpy as np
from numpy.typing import ArrayLike
from plotly.graph_objects import Figure

from lpakit.plot.layout import captioned, panel, sketch
from lpakit.plot.marks import Point, Spec, arrows, labels, line, markers
from lpakit.plot.theme import BLUE, COLOURS, FAINT, GREEN, GREY, ORANGE, SIGNED, plain, signed


def vectors(
    named: Mapping[str, ArrayLike],
    *,
    guides: Sequence[Sequence[Point]] = (),
    wanted: Mapping[str, Sequence[Point]] | None = None,
    handle: str | None = None,
    reach: float | None = None,
    title: str = "",
    x_title: str = "",
    y_title: str = "",
    colours: Mapping[str, str] | None = None,
) -> Figure:
    """Named arrows from the origin: blue, orange, green and so on.

    Each guide is a dotted line through points. What logic asks for is `wanted`: a green line
    through points, with its name beneath the last. The arrow named `handle` gets a ring, which
    invites a drag. The axes go to `reach`, or on to hold every arrow.

    >>> [ring] = vectors({"v": (1, 0.5)}, handle="v").select_traces({"mode": "markers"})
    >>> float(ring.x[0]), float(ring.y[0])
    (1.0, 0.5)
    """
    longest = np.abs(np.nan_to_num(np.array(list(named.values()), dtype=float))).max(initial=0)
    if not reach or reach < 1.05 * longest:
        reach = 1.5 * longest or 1
    traces = [line(np.asarray(points), GREY, 1.5, "dot") for points in guides]
    for name, points in (wanted or {}).items():
        traces.append(line(np.asarray(points), GREEN, 3, "dash"))
        traces.append(labels([np.subtract(points[-1], (0, 0.1 * reach))], [plain(name)], GREEN))
    places: list[np.ndarray] = []
    for (name, head), usual in zip(named.items(), cycle(COLOURS)):
        colour = (colours or {}).get(name, usual)
        place = np.array(head, dtype=float)
        # A name moves up or down until it is clear of the others.
        while any((np.abs(place - other) < (0.35 * reach, 0.16 * reach)).all() for other in places):
            place[1] += np.copysign(0.05 * reach, place[1] - places[-1][1])
        places.append(place)
        traces.append(arrows([((0, 0), head)], colour, 3))
        side = _beyond(head)
        if name == handle:
            x, y = np.reshape(head, (2, 1))
            traces.append(markers(x, y, colour, size=28, opacity=0.3, hoverinfo="skip"))
            place, side = place + (0, np.copysign(0.14 * reach, place[1] + 1e-9)), "middle center"
        traces.append(labels([place], [f" {plain(name)} "], colour, textposition=side))
    return _plane(traces, reach, title, x_title, y_title)


def _beyond(head: Any) -> str:
    """The side of an arrow's tip on which its name is clear of the shaft."""
    x, y = np.asarray(head, dtype=float)
    margin = 0.4 * np.hypot(x, y)
    vertical = "top" if y > margin else "bottom" if y < -margin else "middle"
    horizontal = "right" if x >= margin else "left" if x < -margin else "center"
    return f"{vertical} {horizontal}"


def landscape(
    heights: ArrayLike, reach: float, *, title: str = "", x_title: str = "", y_title: str = ""
) -> Figure:
    """A map of `heights[y, x]` from −reach to reach, in which blue is high and orange is low."""
    z = np.asarray(heights, dtype="float32")
    contours = {
        "type": "contour",
        "x": np.linspace(-reach, reach, z.shape[1]),
        "y": np.linspace(-reach, reach, len(z)),
        "z": z,
        "zmid": 0,
        "colorscale": SIGNED,
        "showscale": False,
        "opacity": 0.4,
        "ncontours": 25,
        "contours": {"coloring": "heatmap"},
        "line": {"color": GREY, "width": 0.6},
    }
    return _plane([contours], reach, title, x_title, y_title)


def _plane(traces: list[Spec], reach: float, title: str, x_title: str, y_title: str) -> Figure:
    axis = {"range": [-reach, reach], "showgrid": False, "zerolinecolor": FAINT, "nticks": 6}
    x, y = ({**axis, "title": {"text": plain(text)}} for text in (x_title, y_title))
    return panel(traces, title, x, y, square=True, height=400)


def two_paths(
    first: ArrayLike,
    second: ArrayLike,
    *,
    corners: Sequence[str] = ("start", "", ""),
    edges: Sequence[str] = ("first path", "", "second path", ""),
    title: str = "",
) -> Figure:
    """A square of two paths: across and down ends at `first`, and down and across at `second`.

    `corners` are the start and each path's middle. `edges` name the first path's two arrows and
    then the second's. The caption gives the distance between the two ends.
    """
    start, across, down = (plain(corner, 16) for corner in corners)
    words = [f"<i>{plain(edge, 14)}</i>" for edge in edges]
    traces = [
        labels([(0, 1)], [start]),
        labels([(1, 1), (1, 0.12)], [across, _written(first)], ORANGE),
        labels([(0, -0.04), (1, -0.04)], [down, _written(second)], BLUE),
        arrows([((0.27, 1), (0.73, 1)), ((1, 0.86), (1, 0.24))], ORANGE),
        arrows([((0, 0.86), (0, 0.12)), ((0.3, -0.04), (0.66, -0.04))], BLUE),
        labels(
            [(0.5, 1.05), (0.97, 0.55)],
            words[:2],
            ORANGE,
            textposition=["top center", "middle left"],
        ),
        labels(
            [(0.03, 0.55), (0.48, -0.1)],
            words[2:],
            BLUE,
            textposition=["middle right", "bottom center"],
        ),
    ]
    gap = np.linalg.norm(np.subtract(first, second))
    caption = (
        "The two paths end at the same place."
        if gap < 1e-9
        else f"The two paths end {gap:.2g} apart."
    )
    return captioned(sketch(traces, title, (-0.35, 1.4), (-0.35, 1.3)), caption)


def _written(value: ArrayLike) -> str:
    numbers = ", ".join(signed(number) for number in np.ravel(value))
    return f"({numbers})" if np.size(value) > 1 else numbers


def wires(*renamings: Mapping[str, str], title: str = "") -> Figure:
    """Renamings, one after another from left to right. Each name's way has a colour."""
    names, columns = list(renamings[0]), len(renamings) + 1
    places = list(product(range(columns), range(len(names))))
    traces = [labels(places, list(map(plain, names)) * columns)]
    for name, colour in zip(names, cycle(COLOURS)):
        ends = []
        for x, renaming in enumerate(renamings):
            ends.append([(x + 0.18, names.index(name)), (x + 0.82, names.index(renaming[name]))])
            name = renaming[name]
        traces.append(arrows(ends, colour, 3))
    return sketch(traces, title, (-0.25, columns - 0.75), (len(names) - 0.6, -0.4), height=240)
