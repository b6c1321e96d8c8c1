"""A panel is a figure with one pair of axes. Panels are laid over each other, or side by side."""

import re
from collections.abc import Callable, Sequence
from functools import wraps
from html import unescape
from itertools import chain, product
from typing import Any, ParamSpec

import numpy as np
from plotly.graph_objects import Figure

from lpakit.errors import InputError
from lpakit.plot.marks import Point, Spec
from lpakit.plot.theme import figure, plain

# In pixels: the page that a layout is planned for, a letter of a label, a line of a title, and the
# room under a row for its axis.
WIDTH = 820
LETTER = 7.4
LINE = 19
AXIS = 55
P = ParamSpec("P")


def drawing(draw: Callable[P, Figure]) -> Callable[P, Figure]:
    """Answers data that does not fit a figure with the first line of its docstring."""

    @wraps(draw)
    def explained(*args: P.args, **kwargs: P.kwargs) -> Figure:
        try:
            return draw(*args, **kwargs)
        except InputError:
            raise
        except (AttributeError, LookupError, TypeError, ValueError) as error:
            cause, use = (str(text).strip().partition("\n")[0] for text in (error, draw.__doc__))
            raise InputError(
                f"plot.{draw.__name__} cannot draw this ({type(error).__name__}: {cause:.200}). "
                f"It draws: {use}"
            ) from error

    return explained


def panel(
    traces: Sequence[Spec],
    title: str,
    x: Spec,
    y: Spec,
    *,
    square: bool = False,
    height: int = 340,
) -> Figure:
    """Traces on two axes. `square` keeps angles true. Traces that have a name get a legend."""
    x, y = x | {"constrain": "domain"}, y | {"constrain": "domain"}
    if square:
        y |= {"scaleanchor": "x", "constraintoward": "top"}
    traces = [{"showlegend": "name" in trace, **trace} for trace in traces]
    return titled(figure(*traces, height=height, xaxis=x, yaxis=y, showlegend=True), title)


def sketch(traces: Sequence[Spec], title: str, x: Point, y: Point, **more: Any) -> Figure:
    """A panel with no axes, over the given ranges."""
    across, up = ({"visible": False, "range": span} for span in (x, y))
    return panel(traces, title, across, up, **more)


def named_axis(names: Sequence[object], title: str = "") -> Spec:
    """An axis with a name at 0, 1, 2, …, so that equal names, or numbers, stay apart."""
    return {
        "tickvals": list(range(len(names))),
        "ticktext": [plain(name, 34) for name in names],
        "showticklabels": len(names) > 0,
        "showgrid": False,
        "zeroline": False,
        "title": {"text": plain(title)},
    }


def title_of(drawn: Figure) -> str:
    """As plain text."""
    return _unmarked(drawn.layout.title.text or "").replace("\n", " ")


def titled(drawn: Figure, title: str) -> Figure:
    """Sets a figure's title, and leaves room for it."""
    text = plain(title, 88)
    drawn.layout.title.text = text
    room = 13 + LINE * _lines(text) if text else 0
    drawn.layout.margin.t = _meta(drawn).get("top", 12) + room
    return drawn


def captioned(drawn: Figure, caption: str) -> Figure:
    """The figure, with a sentence that an explorer shows beneath it."""
    drawn.layout.meta = {**_meta(drawn), "caption": caption}
    return drawn


def caption_of(drawn: Figure) -> str:
    return _meta(drawn).get("caption", "")


def overlay(first: Figure, *others: Figure) -> Figure:
    """Further panels' marks, drawn over the first and on its axes, which grow to hold theirs."""
    for other, name in product(others, ["xaxis", "yaxis"]):
        own, theirs = first.layout[name].range, other.layout[name].range
        if own and theirs and own[0] < own[1]:
            first.layout[name].range = min(*own, *theirs), max(*own, *theirs)
    return first.add_traces([trace for other in others for trace in other.data])


def row(
    *panels: Figure,
    title: str = "",
    widths: Sequence[float] | None = None,
    height: int | None = None,
) -> Figure:
    """Panels side by side, in the proportions of `widths`. A narrow screen stacks them."""
    return column(panels, title=title, widths=widths, height=height)


@drawing
def column(
    *rows: Figure | Sequence[Figure],
    title: str = "",
    widths: Sequence[float] | None = None,
    height: int | None = None,
) -> Figure:
    """Panels, or lists of them, from top to bottom. `height` is that of each row."""
    lines = [[each] if isinstance(each, Figure) else list(each) for each in rows]
    if any("panels" in _meta(each) for line in lines for each in line):
        raise InputError(
            "A row holds single panels. For several rows, write plot.column([a, b], [c, d])."
        )
    layout: Spec = {"annotations": [], "showlegend": True}
    traces: list[Spec] = []
    records: list[Spec] = []  # for draw.js, which stacks the panels on a narrow screen
    heights = [height or max(each.layout.height or 340 for each in line) for line in lines]
    bottom, margin = 0, 0  # in pixels: where a row ends, and the room for the first headings
    for line, tall in zip(lines, heights, strict=True):
        spans = _spans(line, widths)
        headings = list(map(_heading, line, spans))
        room = 14 + LINE * max(map(_lines, headings))
        margin = margin or room
        pixels = np.array([bottom + tall - AXIS, bottom + room]) - margin
        down = (1 - pixels / (sum(heights) - margin - AXIS)).clip(0, 1).tolist()
        bottom += tall
        for each, across, heading in zip(line, spans, headings, strict=True):
            records.append({"share": across[1] - across[0], "height": tall})
            number = len(records) if len(records) > 1 else ""
            traces += _placed(each, layout, number, across, down, heading)

    listed = set()
    for trace in traces:  # a name stands in the legend once
        if trace.get("name") and trace.get("showlegend") is not False:
            trace |= {"showlegend": trace["name"] not in listed, "legendgroup": trace["name"]}
            listed.add(trace["name"])
    caption = "\n".join(filter(None, map(caption_of, chain(*lines))))
    meta = {"panels": records, "top": margin, "caption": caption}
    whole = sum(heights) + (32 if title else 0) + (30 if listed else 0)
    return titled(figure(*traces, height=whole, meta=meta, **layout), title)


def _heading(each: Figure, span: Point) -> str:
    return plain(title_of(each), int((span[1] - span[0]) * WIDTH / LETTER))


def _lines(text: str) -> int:
    return text.count("<br>") + 1 if text else 0


def _placed(
    each: Figure, layout: Spec, number: object, across: Point, down: Point, heading: str
) -> list[Spec]:
    """Adds a panel's axes and heading to `layout`, and returns its traces on those axes."""
    x, y = f"x{number}", f"y{number}"
    layout[f"xaxis{number}"] = each.layout.xaxis.to_plotly_json() | {"domain": across, "anchor": y}
    layout[f"yaxis{number}"] = each.layout.yaxis.to_plotly_json() | {"domain": down, "anchor": x}
    if each.layout.yaxis.scaleanchor:
        layout[f"yaxis{number}"]["scaleanchor"] = x
    place = {"xref": f"{x} domain", "yref": f"{y} domain", "x": 0.5, "y": 1, "yanchor": "bottom"}
    look = {"text": heading, "showarrow": False, "yshift": 6, "font": {"size": 14}}
    layout["annotations"].append(place | look)
    return [trace.to_plotly_json() | {"xaxis": x, "yaxis": y} for trace in each.data]


def _spans(line: Sequence[Figure], widths: Sequence[float] | None) -> list[Point]:
    """Where each panel of a row starts and ends, with room before it for its y axis's labels."""
    shares = np.array(widths if widths and len(widths) == len(line) else [1] * len(line))
    gaps = np.array([0, *(_label_room(each.layout.yaxis) for each in line[1:])]) / WIDTH
    gaps /= max(1, gaps.sum() / 0.6)
    sizes = (1 - gaps.sum()) * shares / shares.sum()
    ends = np.cumsum(gaps + sizes)
    return np.c_[ends - sizes, ends].clip(0, 1).tolist()


def _label_room(axis: Any) -> float:
    room = 48 if axis.title.text else 24
    if axis.visible is False or axis.showticklabels is False:
        return room
    names = "\n".join(map(_unmarked, axis.ticktext or ["−0.25"]))
    return room + 12 + LETTER * max(map(len, names.split("\n")))


def _unmarked(text: str) -> str:
    return unescape(re.sub("<[^>]*>", "", text.replace("<br>", "\n")))


def _meta(drawn: Figure) -> Spec:
    return drawn.layout.meta if isinstance(drawn.layout.meta, dict) else {}
