"""Figures of measured gradients: one angle, many cosines, an edit's ripples and a report card."""

from collections.abc import Mapping
from typing import Any

import numpy as np
import pandas as pd
from plotly.graph_objects import Figure

from lpakit.catalogue import short_name
from lpakit.plot.charts import bars, checks
from lpakit.plot.layout import column, drawing, panel, row, sketch
from lpakit.plot.marks import Spec, arrows, circle, labels, line, markers
from lpakit.plot.tables import grid, message
from lpakit.plot.theme import BLUE, FAINT, GREEN, GREY, ORANGE, counted, ink, plain, signed

BARS = 40  # of a histogram, so that each is 0.05 wide
IDEALS = {"negation": {"logic asks for −1": -1}, "converse": {"logic asks for +1": 1}}
# A query's colour, its label, and the part of the axis in which logic asks its bar to end.
SHOULD = {
    "should rise": (BLUE, "should rise →", 0, 1),
    "should fall": (ORANGE, "← should fall", -1, 0),
    "should stay": (GREY, "should stay", -0.03, 0.03),
}
SYMMETRIES = {
    ("odd", "even"): "SLP: NOT flips it,\nconverse keeps it",
    ("odd", "odd"): "NOT flips it,\nconverse flips it",
    ("even", "even"): "NOT keeps it,\nconverse keeps it",
    ("even", "odd"): "NOT keeps it,\nconverse flips it",
}


def angle(cosine: float, *, title: str = "The two gradients") -> Figure:
    """A fact's and its negation's gradient as unit arrows, and where logic wants the second."""
    if np.isnan(cosine):
        return message("A gradient is zero or not finite, so there is no angle.", title=title)
    turn = np.arccos(np.clip(cosine, -1, 1))
    [tip] = circle(turn)
    wedge = [(0, 0), *0.45 * circle(np.linspace(0, turn, 30))]
    traces = [
        line(wedge, width=0, fill="toself", fillcolor=FAINT),
        arrows([((0, 0), (-1, 0))], GREEN, 2, dash="dash"),
        arrows([((0, 0), (1, 0))], BLUE, 4),
        arrows([((0, 0), tip)], ORANGE, 4),
        labels([(0.85, -0.13)], ["fact"], BLUE),
        labels([tip * (0.85, 1) + (0, 0.14)], ["negation"], ORANGE),
        labels([(-0.55, -0.13)], ["logic asks for this"], GREEN),
    ]
    heading = f"{title} ({np.degrees(turn):.0f}° apart, cosine {signed(cosine)})"
    return sketch(traces, heading, (-1.15, 1.15), (-0.2, max(tip[1], 0.45) + 0.22), square=True)


def cosine_histogram(
    cosines: pd.Series,
    guides: Mapping[str, float],
    *,
    chosen: float | None = None,
    title: str = "",
    x_title: str = "cosine of the two gradients",
    tall: int = 210,
) -> Figure:
    """Figure 2 of the paper, whose highest bar is `tall` pixels high.

    A guide at −1 or +1 is what logic asks, and is a green line. Any other is a pointer above the
    bars, so that it hides none. The bar that holds the cosine `chosen` is orange.
    """
    counts = np.bincount(_bar_of(cosines.dropna()), minlength=BARS)
    highest = max(counts.max(), 1)
    step = highest * 20 / tall  # each guide's name has a line of its own
    top = highest + step * (len(guides) + 0.7)
    middles = (2 * np.arange(BARS) + 1) / BARS - 1
    colours = [ORANGE if chosen is not None and in_bar(x, chosen) else BLUE for x in middles]
    bar = {"type": "bar", "x": middles, "y": counts, "width": 1.85 / BARS, "hoverinfo": "y"}
    traces: list[Spec] = [bar | {"marker": {"color": colours}}]
    ideals_first = sorted(guides.items(), key=lambda guide: abs(guide[1]) != 1)
    for number, (name, x) in enumerate(ideals_first):
        y = top - step * (number + 0.6)
        colour = GREEN if abs(x) == 1 and not name.startswith("mean") else GREY
        if colour == GREEN:
            traces.append(line([(x, 0), (x, top)], GREEN, 4))
        else:
            traces.append(markers([x], [y], GREY, "triangle-down", hoverinfo="x"))
        place, side = (x - 0.035, "middle left") if x > 0 else (x + 0.035, "middle right")
        traces.append(labels([(place, y)], [plain(name)], colour, textposition=side))
    across = {
        "title": {"text": plain(x_title)},
        "range": [-1.1, 1.1],
        "tickvals": [-1, -0.5, 0, 0.5, 1],
        "ticktext": ["−1<br>opposite", "−0.5", "0", "+0.5", "+1<br>aligned"],
        "tickangle": 0,
        "showgrid": False,
        "zeroline": False,
    }
    up = {"title": {"text": "pairs"}, "range": [0, top], "tickvals": [0, highest]}
    return panel(traces, title, across, up, height=tall + 20 * len(guides) + 130)


def in_bar(cosines: Any, chosen: float) -> Any:
    """Which cosines lie in the same bar of a histogram as the cosine `chosen`.

    >>> in_bar(np.array([0.84, 0.86, 0.89, np.nan]), 0.875).tolist()
    [False, True, True, False]
    """
    return np.isfinite(cosines) & (_bar_of(np.nan_to_num(cosines)) == _bar_of(chosen))


def _bar_of(cosines: Any) -> Any:
    return np.clip((np.asarray(cosines, float) + 1) * BARS / 2, 0, BARS - 1).astype(int)


@drawing
def alignment(
    results: pd.DataFrame,
    guides: Mapping[str, float] | None = None,
    *,
    chosen: float | None = None,
    title: str = "",
) -> Figure:
    """A histogram of the cosines for each model and condition in a table.

    Negations get the `guides`. A bar is 0.05 wide, and that of the cosine `chosen` is orange.
    """
    rows = pd.DataFrame({"model": "", "condition": "negation", **results})
    rows = rows.fillna({"model": "no model", "condition": "no condition"})
    groups = rows.groupby(["model", "condition"], sort=False).cosine
    panels = []
    for (model, kind), cosines in groups:
        marks = dict(guides or {}) if kind == "negation" else {}
        if -1 not in marks.values():
            marks |= IDEALS.get(kind, {})
        if cosines.count():
            marks[f"mean here: {signed(cosines.mean())}"] = cosines.mean()
        names = [short_name(model)] if rows.model.nunique() > 1 else []
        if set(rows.condition) != {"negation"}:
            names.append(kind)
        heading = ": ".join([*names, _signs(cosines)])
        tall = 210 if len(groups) == 1 else 110
        panels.append(cosine_histogram(cosines, marks, chosen=chosen, title=heading, tall=tall))
    for above in panels[:-1]:
        above.layout.xaxis.title.text = ""
    return panels[0] if len(panels) == 1 and not title else column(*panels, title=title)


def _signs(cosines: pd.Series) -> str:
    """Which sign most of the cosines have, in words."""
    up, down = (cosines > 0).sum(), (cosines < 0).sum()
    sign = "positive" if up >= down else "negative"
    words = f"The cosine is {sign} in {max(up, down):,} of {counted(cosines.count(), 'pair')}"
    return words + (f" ({cosines.isna().sum()} more without a cosine)" if cosines.hasnans else "")


@drawing
def module_map(parts: pd.DataFrame, *, title: str = "") -> Figure:
    """Blocks across and modules down, from the columns layer, module and cosine, less the head."""
    inside = parts.dropna(subset="layer")
    cells = inside.pivot(index="module", columns="layer", values="cosine")
    every = 1 + len(cells.columns) // 8
    return grid(
        cells.loc[inside.module.unique()],
        columns=["" if place % every else layer for place, layer in enumerate(cells.columns)],
        limit=1,
        square=False,
        title=title,
        x_title="block (blue is +1, orange is −1)",
        height=150 + 24 * len(cells),
    )


@drawing
def ripples(
    rows: pd.DataFrame,
    should: Mapping[str, str] | None = None,
    *,
    title: str = "",
    x_title: str = "change in the score",
) -> Figure:
    """A bar for each query's `actual` change, and a diamond for its `predicted` one, if given.

    `should` says of a query, by its name, "should rise", "should fall" or "should stay", and that
    part of its row is green. A row with a number in the column `asked` is marked as given to the
    solver. The columns `low` and `high` draw an interval.
    """
    kinds = [(should or {}).get(name, "") for name in rows["query"]]
    names = rows["query"].astype(str)
    if "asked" in rows:
        names = names.where(rows.asked.isna(), names + " (given)")
    numbers = rows.filter(["actual", "predicted", "low", "high"]).to_numpy(float)
    room = 1.25 if numbers.shape[1] > 1 else 1.7  # a bar that stands alone has its number beside it
    reach = room * np.nanmax(np.abs(numbers), initial=1e-9)
    drawn = bars(
        rows.actual.set_axis(names),
        predicted=list(rows.predicted) if "predicted" in rows else None,
        names=("", "predicted"),
        title=title,
        x_title=x_title,
        limits=(-reach, reach),
        digits=1 if reach > 5 else 2,
    )
    colours = [SHOULD.get(kind, (BLUE,))[0] for kind in kinds]
    drawn.data[0].update(marker_color=colours, opacity=1)
    if "low" in rows:
        spread = {"array": rows.high - rows.actual, "arrayminus": rows.actual - rows.low}
        drawn.data[0].update(error_x={**spread, "thickness": 1.5, "width": 3}, text=[])
    for y, (kind, marks) in enumerate(zip(kinds, numbers / reach, strict=True)):
        if kind in SHOULD:
            drawn.add_traces(
                [each | {"showlegend": False} for each in _zone(kind, y, marks, reach)]
            )
    return drawn


def _zone(kind: str, y: int, marks: np.ndarray, reach: float) -> list[Spec]:
    """A green band where logic asks a row's bar to end, and its name, out of the bar's way."""
    _, words, left, right = SHOULD[kind]
    corners = [(left, -0.44), (right, -0.44), (right, 0.44), (left, 0.44)]
    points = np.array(corners) * (reach, 1) + (0, y)
    x, side = (min(0, *marks) - 0.05, "left") if marks[0] >= 0 else (max(0, *marks) + 0.05, "right")
    small = {"color": ink(GREEN), "size": 12}  # so that it fits on a phone
    return [
        line(points, width=0, fill="toself", fillcolor="rgba(0,158,115,0.17)", zorder=-1),
        labels([(x * reach, y)], [words], textposition=f"middle {side}", textfont=small),
    ]


@drawing
def report_card(report: Any, *, title: str = "") -> Figure:
    """What `check_slp` found: the errors of its three conditions, and each symmetry's share."""
    conditions = {
        "negation\nφ(¬q) = −φ(q)": report.negation,
        "converse\nφ(rev q) = φ(q)": report.converse,
        f"independence\nrank {report.rank} of {report.families}": report.independence,
    }
    errors = checks(
        {name: condition.error for name, condition in conditions.items()},
        [condition.holds for condition in conditions.values()],
        title="SLP holds" if report.holds else "SLP fails",
        x_title="error (0 is exact, 1 is worst)",
        most=1,
    )
    shares = {name: 100 * report.shares[symmetry] for symmetry, name in SYMMETRIES.items()}
    parts = bars(
        shares,
        title="The parts, by symmetry",
        x_title="percent (chance is 25)",
        limits=(0, 135),
        digits=1,
        colours=dict.fromkeys(list(shares)[1:], GREY),
    )
    return row(errors, parts, title=title, height=300)
