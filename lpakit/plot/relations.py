"""Names joined by arrows: renamings, and routes of two hops."""

from collections.abc import Mapping, Sequence
from itertools import cycle, product
from typing import Any

import numpy as np
from plotly.graph_objects import Figure

from lpakit.plot.layout import sketch
from lpakit.plot.marks import Spec, arrows, labels
from lpakit.plot.theme import BLUE, COLOURS, FAINT, GREY, ORANGE, plain


def _columns(names: Sequence[str], count: int) -> Spec:
    """The names, listed downwards in each of `count` columns."""
    return labels(list(product(range(count), range(len(names)))), list(map(plain, names)) * count)


def _across(column: int, rows: Any) -> list:
    """The ends of an arrow from `column` to the next, for each (row there, row in the next)."""
    return [((column + 0.18, start), (column + 0.82, end)) for start, end in rows]


def wires(*renamings: Mapping[str, str], title: str = "") -> Figure:
    """Renamings, one after another from left to right. Each name's way has a colour."""
    names = list(renamings[0])
    traces = [_columns(names, len(renamings) + 1)]
    for name, colour in zip(names, cycle(COLOURS)):
        ends = []
        for x, renaming in enumerate(renamings):
            ends += _across(x, [(names.index(name), names.index(renaming[name]))])
            name = renaming[name]
        traces.append(arrows(ends, colour, 3))
    across = (-0.25, len(renamings) + 0.25)
    return sketch(traces, title, across, (len(names) - 0.6, -0.4), height=240)


def two_hops(links: Mapping[tuple[str, str], bool], linked: bool) -> Figure:
    """Routes of two hops from one head to one tail, and an arrow for the composition."""
    (head, _), *_, (_, tail) = links
    middles = [end for start, end in links if start == head]
    heights = np.linspace(0.8, -0.8, len(middles))
    places = {head: (0, 0), tail: (2, 0)} | dict(zip(middles, product([1], heights), strict=True))
    traces = [
        labels(list(places.values()), [f"<b>{plain(name)}</b>" for name in places]),
        labels([(1, 0.15)], ["two hops"], ORANGE if linked else GREY),
    ]
    for (start, end), on in [*links.items(), ((head, tail), linked)]:
        colour = BLUE if (start, end) in links else ORANGE
        ends = [(places[start], places[end])]
        traces.append(arrows(ends, colour if on else FAINT, 3, 0.22, "solid" if on else "dot"))
    return sketch(traces, "", (-0.3, 2.3), (-1, 1), square=True, height=280)
