"""Numbers against axes: bars, means with intervals, curves, dots and histograms.

`limits` are the least extent of an axis. They hold it still while a control moves, and the axis
grows when a value lies beyond them. `wanted` is what logic, or an edit, asks for, in green.
"""

from collections.abc import Collection, Mapping, Sequence
from itertools import cycle
from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike
from plotly.graph_objects import Figure

from lpakit.plot.layout import drawing, named_axis, panel
from lpakit.plot.marks import Spec, curve, labels, line, markers
from lpakit.plot.theme import (
    BLUE,
    FAINT,
    GREEN,
    GREY,
    ORANGE,
    PINK,
    SKY,
    VERMILION,
    counted,
    ink,
    plain,
)

Limits = Sequence[float] | None
Colours = Mapping[Any, str] | None
USUAL = [BLUE, ORANGE, PINK, SKY, VERMILION, GREEN]  # green comes last, as it marks what is wanted
Named = dict[str, tuple[float, str]]  # the place and the colour of each mark that is labelled


@drawing
def bars(
    values: Any,
    *,
    predicted: Any = None,
    wanted: Any = None,
    names: tuple[str, str] | None = None,
    title: str = "",
    x_title: str = "",
    limits: Limits = None,
    digits: int = 2,
    colours: Colours = None,
) -> Figure:
    """A bar for each entry of a dict or a Series, or for each cell of a table, with its value.

    A bar is what happened. `predicted` adds a diamond for what was predicted, and `wanted` adds a
    green stroke for what was asked for. `names` are other words for the bars and for that mark.
    A mark is labelled where it stands, except that a diamond alone, unnamed, gets a legend.
    """
    kinds = [
        (predicted, "◆ ", "predicted", GREY, "diamond", 11),
        (wanted, "", "wanted", GREEN, "line-ns-open", 22),
    ]
    extras = [kind for kind in kinds if kind[0] is not None]
    bar_name, mark_name = names or ("", "")
    several = isinstance(values, pd.DataFrame)
    table = values if several else pd.Series(values).to_frame(bar_name)

    traces = []
    for name, colour in _coloured(table.columns, colours).items():
        x = table[name].to_numpy(float)
        if not several:  # each bar's own colour, or else its sign's
            colour = list(map((colours or {}).get, table.index, np.where(x < 0, VERMILION, BLUE)))
        trace = _bar(x, [f"{value:z.{digits}f}".replace("-", "−") for value in x], colour)
        if extras:
            trace |= {"text": [], "opacity": 0.7}
        traces.append(trace | _legend(name if several else ""))
    named = {}
    for given, sign, name, colour, symbol, size in extras:
        x = _for_each(table.index, given).astype(float)
        traces.append(markers(x.tolist(), range(len(x)), ink(colour), symbol, size))
        if not names and wanted is None:
            traces[-1] |= _legend(name)
        elif np.isfinite(x).any():
            named[sign + (mark_name or name)] = _finite(x)[0], colour

    shown = _finite([0], *(trace["x"] for trace in traces))
    room = (0.08 if extras else 0.3) * (np.ptp(shown) or 1)  # for the number beyond each bar
    if bar_name and extras:
        x_title = f"{x_title} (bars: {bar_name})" if x_title else f"bars: {bar_name}"
    x_axis = _scale(x_title, limits or (0, shown.max() + room), shown, room)
    return _listed(traces, table.index, table.shape[1], title, x_axis, named)


@drawing
def checks(
    errors: Any, holds: Any, *, title: str = "", x_title: str = "error", most: float | None = None
) -> Figure:
    """A bar for each condition's error, with ✓ where `holds` says so and ✗ elsewhere."""
    errors = pd.Series(errors, dtype=float)
    passed = _for_each(errors.index, holds).astype(bool)
    texts = np.where(passed, "✓ holds", errors.map("✗ {:.2g}".format)).tolist()
    colours = np.where(passed, GREEN, VERMILION).tolist()
    trace = _bar(errors.to_numpy(), texts, colours)
    trace["textfont"] = {"color": list(map(ink, colours)), "size": 14}
    longest = max(most or 0, errors.max()) or 1
    return _listed([trace], errors.index, 1, title, _scale(x_title, (0, 1.35 * longest)), {})


@drawing
def intervals(
    table: pd.DataFrame,
    *,
    by: str | None = None,
    guides: Mapping[str, float] | None = None,
    wanted: float | None = None,
    title: str = "",
    x_title: str = "mean and 95% interval",
    limits: Limits = None,
    colours: Colours = None,
) -> Figure:
    """Means with their intervals, from the columns mean, low and high. The index names the rows.

    `by` is a column whose values get a colour each. `guides` are named upright lines.
    """
    names = table.index.unique()
    groups = dict(list(table.groupby(by, sort=False, observed=True))) if by else {"": table}
    looks = zip((guides or {}).items(), cycle([GREY, ORANGE, PINK, SKY]))
    named = {name: (x, colour) for (name, x), colour in looks} | _asked(wanted)
    traces = _upright(named, -0.5, len(names) - 0.5)
    for number, (name, colour) in enumerate(_coloured(groups, colours).items()):
        rows = groups[name]
        mean = rows["mean"]
        y = names.get_indexer(rows.index) + 0.8 * ((number + 0.5) / len(groups) - 0.5)
        trace = markers(mean, y, colour, size=9, hovertemplate="%{x:.3f}<extra></extra>")
        spread = {"array": list(rows.high - mean), "arrayminus": list(mean - rows.low)}
        traces.append(trace | _legend(name) | {"error_x": {**spread, "color": colour, "width": 3}})
    shown = _finite(table[["mean", "low", "high"]], [x for x, _ in named.values()])
    x_axis = _scale(x_title, limits, shown)
    return _listed(traces, names, 0.6 * len(groups), title, x_axis, named)


@drawing
def curves(
    table: Any,
    *,
    dashed: Collection[Any] = (),
    at: float | None = None,
    wanted: float | None = None,
    log: str = "",
    title: str = "",
    x_title: str = "",
    y_title: str = "",
    limits: Limits = None,
    colours: Colours = None,
) -> Figure:
    """A line for each column of a table, against its index.

    `at` marks one x, `log` is "x", "y" or "xy", and `limits` are those of y. In an explorer,
    draw.js writes each name beside its line, if there is room for all.
    """
    table = pd.DataFrame(table)
    x = table.index.to_numpy(float)
    traces = []
    for name, colour in _coloured(table.columns, colours).items():
        y = table[name].to_numpy(float)
        dash, symbol = ("dash", "circle-open") if name in dashed else ("solid", "circle")
        traces.append(
            curve(x.tolist(), y.tolist(), colour, dash, meta="curve")
            | _legend("" if list(table) == [0] else name)
        )
        if at is not None:
            height = np.interp(at, np.sort(x), y[np.argsort(x)])
            traces.append(markers([at], [height], colour, symbol))
    for name, (y, _) in _asked(wanted).items():
        traces.append(curve([x.min(), x.max()], [y, y], GREEN, "dash", meta="curve", name=name))
    x_axis = _scale(x_title or table.index.name or "", log="x" in log)
    y_axis = _scale(y_title, limits, _finite(*(each["y"] for each in traces)), log="y" in log)
    return panel(traces, title, x_axis, y_axis)


@drawing
def dots(
    x: ArrayLike,
    y: ArrayLike,
    *,
    groups: ArrayLike | None = None,
    texts: ArrayLike | None = None,
    diagonal: str = "",
    title: str = "",
    x_title: str = "",
    y_title: str = "",
    limits: Limits = None,
    colours: Colours = None,
) -> Figure:
    """A dot for each x and y, coloured by its group. If y holds names, each gets a strip of dots.

    `texts` show under the pointer. `diagonal` names and draws y = x. `limits` are those of x.
    """
    given = {"x": x, "y": y, "group": groups, "text": texts}
    table = pd.DataFrame(
        {name: "" if each is None else np.asarray(each).tolist() for name, each in given.items()}
    )
    names = None
    if not pd.api.types.is_numeric_dtype(table.y):
        places, names = pd.factorize(table.y, use_na_sentinel=False)
        table["y"] = places + np.random.default_rng(0).uniform(-0.2, 0.2, len(table))
    traces = []
    if diagonal:
        both = _finite(table.x, table.y)
        ends = [both.min(), both.max()]
        traces.append(curve(ends, ends, GREY, "dash", 1, name=plain(diagonal)))
    kinds = table.group.astype(object).fillna("no group")
    for name, colour in _coloured(kinds.unique(), colours).items():
        rows = table[kinds == name]
        trace = markers(
            rows.x,
            rows.y,
            colour,
            size=10 if len(table) < 40 else 6,
            opacity=0.8 if len(table) < 200 else 0.5,
            text=[plain(text, 60) for text in rows.text],
            hovertemplate="%{text} %{x:.3f}<extra></extra>",
        )
        traces.append(trace | _legend(name))
    x_axis = _scale(x_title, limits, table.x)
    if names is None:
        return panel(traces, title, x_axis, _scale(y_title))
    return _listed(traces, names, 1, title, x_axis, {})


@drawing
def histogram(
    values: ArrayLike,
    *,
    edges: Any = 40,
    wanted: float | None = None,
    title: str = "",
    x_title: str = "",
    y_title: str = "count",
) -> Figure:
    """How many values lie between each two `edges`."""
    numbers = np.asarray(values, dtype=float)
    counts, edges = np.histogram(_finite(numbers), edges)
    outside = int(np.count_nonzero(~np.isnan(numbers)) - counts.sum())
    if outside:
        title = f"{title} ({counted(outside, 'value')} outside the bins)".strip()
    bar = {
        "type": "bar",
        "x": (edges[1:] + edges[:-1]) / 2,
        "y": counts,
        "width": 0.92 * np.diff(edges),
        "marker": {"color": BLUE},
        "opacity": 0.85,
    }
    named = _asked(wanted)
    highest = 1.03 * max(counts.max(), 4)
    step = highest / 11
    traces = [bar, *_upright(named, 0, highest)]
    traces += _headed(named, highest, step, _finite(edges, [x for x, _ in named.values()]))
    y_axis = _scale(y_title, (0, highest + step * (len(named) + 0.2)))
    return panel(traces, title, _scale(x_title), y_axis, height=350 + 20 * len(named))


def _for_each(names: pd.Index, values: Any) -> np.ndarray:
    """A value for each name: by name from a dict or a Series, and otherwise in order."""
    if isinstance(values, Mapping | pd.Series) and not names.equals(pd.Series(values).index):
        values = pd.Series(values).loc[names]
    return pd.Series(values, names).to_numpy()


def _finite(*arrays: ArrayLike) -> np.ndarray:
    numbers = np.concatenate(arrays, axis=None).astype(float)
    return numbers[np.isfinite(numbers)]


def _bar(x: np.ndarray, texts: list[str], colour: Any) -> Spec:
    return {
        "type": "bar",
        "orientation": "h",
        "x": x.round(8),
        "y": list(range(len(x))),
        "marker": {"color": colour},
        "text": texts,
        "textposition": "outside",
        "constraintext": "none",
        "cliponaxis": False,
        "hoverinfo": "x",
    }


def _listed(
    traces: list[Spec],
    names: Any,
    thickness: float,
    title: str,
    x: Spec,
    named: Named,
) -> Figure:
    """A panel with a row for each name, as tall as its rows need, under the `named` marks."""
    y: Spec = named_axis(list(names)) | {"range": [len(names) - 0.5, -0.5]}
    if thickness > 1:  # several marks to a row, so lines part the rows
        y["minor"] = {
            "tickvals": np.arange(0.5, len(names) - 1),
            "showgrid": True,
            "gridcolor": FAINT,
        }
    lines = max((text.count("<br>") + 1 for text in y["ticktext"]), default=1)
    each = max(30 if len(names) <= 12 else 20, 18 * lines, 17 * thickness + 6)
    legend = 30 if any("name" in trace for trace in traces) else 0
    if named:
        span = x.get("range") or _finite(*(trace["x"] for trace in traces))
        traces = traces + _headed(named, -0.5, -20 / each, span)
        y["range"][1] -= 20 * len(named) / each
    height = 130 + each * len(names) + legend + 20 * len(named)
    return panel(traces, title, x, y, height=int(height))


def _scale(
    title: object, limits: Limits = None, values: ArrayLike = (), room: float = 0, log: bool = False
) -> Spec:
    """An axis over `limits` at least. On a side that `values` pass, it ends `room` beyond them."""
    axis: Spec = {"title": {"text": plain(title)}}
    if log:
        axis |= {"type": "log", "dtick": 1, "exponentformat": "power"}
    if limits is None:
        return axis
    shown = _finite(limits, values)
    ends = np.array(limits, dtype=float)
    if log:
        shown, ends = np.log10(shown[shown > 0]), np.log10(ends)
    room = room or 0.05 * np.ptp(shown)
    if shown.min() < ends.min():
        ends[ends.argmin()] = shown.min() - room
    if shown.max() > ends.max():
        ends[ends.argmax()] = shown.max() + room
    return axis | {"range": ends.tolist()}


def _asked(wanted: float | None) -> Named:
    if wanted is None:
        return {}
    return {f"logic asks for {wanted:.3g}".replace("-", "−"): (wanted, GREEN)}


def _upright(named: Named, low: float, high: float) -> list[Spec]:
    return [line([(x, low), (x, high)], colour, 2, "dash") for x, colour in named.values()]


def _headed(named: Named, start: float, step: float, span: ArrayLike) -> list[Spec]:
    """Each name above its mark, on a line of its own, and running towards the panel's middle."""
    middle = (np.min(span) + np.max(span)) / 2
    return [
        labels(
            [(x, start + step * (number + 0.5))],
            [plain(name)],
            colour,
            textposition="middle left" if x > middle else "middle right",
        )
        for number, (name, (x, colour)) in enumerate(named.items())
    ]


def _coloured(names: Any, colours: Colours) -> dict[Any, Any]:
    return {name: (colours or {}).get(name, usual) for name, usual in zip(names, cycle(USUAL))}


def _legend(name: object) -> Spec:
    return {} if name == "" else {"name": plain(name)}
