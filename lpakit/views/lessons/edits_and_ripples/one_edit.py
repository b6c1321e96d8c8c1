"""One real edit of the live model: a gradient step, or a chosen update."""

from collections.abc import Collection, Iterator, Mapping
from textwrap import shorten

import numpy as np
import pandas as pd
import plotly.graph_objects as go

from lpakit.catalogue import SMALL, short_name
from lpakit.gradients.edits import ripples
from lpakit.gradients.probe import GradientProbe
from lpakit.gradients.spans import Query
from lpakit.views.exercise import Exercise
from lpakit.views.explorer import Explorer, choice
from lpakit.views.lessons.edits_and_ripples.parts import COLOURS, LEGEND, LOGIC, notches, stored_edits
from lpakit.views.live import ModelChooser, name_of, per_model
from lpakit.views.theme import FAINT, GREEN, GREY, figure, plain

_EXAMPLE = "Eiffel Tower"


def _example(update: str, size: float, names: Collection[str]) -> pd.DataFrame:
    """The stored edit of the lesson's text: the named wordings, or all if it has none of them."""
    table = stored_edits(update, SMALL)
    rows = table[(table.subject == _EXAMPLE) & (table["size"] == size)]
    named = rows[rows["query"].isin(list(names))]
    return named if len(named) else rows


def _percent(score: float) -> str:
    share = 100 * np.exp(score)
    return "<0.01%" if share < 0.01 else f"{share:.0f}%" if share >= 10 else f"{share:.2g}%"


def ripple_bars(rows: pd.DataFrame, title: str, mark_given: bool = False) -> go.Figure:
    """A bar for each query's actual change, and a diamond for its predicted one."""
    rows = rows.sort_values("asked", key=pd.isna, kind="stable").reset_index(drop=True)
    kinds = rows["query"].map(LOGIC).fillna("actual")
    bars = [
        go.Bar(
            x=part.actual,
            y=part.index,
            orientation="h",
            width=0.6,
            name=kind,
            marker_color=colour,
            hovertemplate="actual %{x:.3f}<extra></extra>",
        )
        for kind, colour in COLOURS.items()
        if len(part := rows[kinds == kind])
    ]
    diamonds = go.Scatter(
        x=rows.predicted,
        y=rows.index,
        mode="markers",
        name="predicted",
        marker={"symbol": "diamond", "size": 11, "color": GREEN, "line": {"color": GREY, "width": 1}},
        hovertemplate="predicted %{x:.3f}<extra></extra>",
    )
    names = [
        f"<b>{plain(row.query)}</b><br>{plain(shorten(row.prompt, 64))} <i>{plain(shorten(row.target, 24))}</i>"
        for row in rows.itertuples()
    ]
    edge = {"xref": "paper", "x": 1, "xanchor": "left", "xshift": 8, "showarrow": False, "font_size": 12}
    notes = [{"text": "<b>probability</b>", "y": -0.85, **edge}] + [
        {"text": plain(f"{_percent(row.before)} → {_percent(row.before + row.actual)}"), "y": place, **edge}
        for place, row in enumerate(rows.itertuples())
        if pd.isna(getattr(row, "foil", None))  # a logit difference is no log-probability
    ]
    shapes = []
    if mark_given:
        bottom = rows.asked.count() - 0.5
        band = {"type": "rect", "xref": "paper", "x0": 0, "x1": 1, "y0": -1.1, "y1": bottom}
        shapes = [{**band, "fillcolor": FAINT, "opacity": 0.6, "line_width": 0, "layer": "below"}]
        notes.append({**edge, "text": "<b>given to the solver</b>", "x": 0, "y": -0.8})
    ends = np.array([*rows.actual, *rows.predicted])
    reach = 1.08 * max(np.abs(ends).max(), 1e-9)
    return figure(
        *bars,
        diamonds,
        height=170 + 38 * len(rows),
        title=plain(title),
        barmode="overlay",
        legend=LEGEND,
        annotations=notes,
        shapes=shapes,
        margin={"r": 140, "t": 40, "b": 80},
        xaxis={"title": "change in log-probability", "range": [-reach, reach]},
        yaxis={
            "tickvals": list(rows.index),
            "ticktext": names,
            "tickfont_size": 12,
            "ticklabelstandoff": 8,
            "range": [len(rows) - 0.5, -1.1],
            "showgrid": False,
            "zeroline": False,
        },
    )


def _worst_miss(rows: pd.DataFrame) -> str:
    misses = (rows.actual - rows.predicted).abs()
    return f"The prediction misses most for “{rows['query'][misses.idxmax()]}”, by {misses.max():.2g}."


def explore_step(chooser: ModelChooser, queries: Mapping[str, Query]) -> Explorer | go.Figure:
    """A gradient step on the first of the queries. Every notch is measured at once, so the slider is instant."""
    queries, sizes = dict(queries), [0.1, 0.3, 1, 2, 3, 5, 10, 30]
    table = per_model(lambda probe: ripples(probe, queries, dict.fromkeys(list(queries)[:1], 1), sizes))

    def draw(probe: GradientProbe, size: float) -> tuple[go.Figure, str]:
        whole = table(probe)
        rows = whole[whole["size"] == size]
        return ripple_bars(rows, f"{name_of(probe)}: a gradient step of size {size:g}"), _worst_miss(rows)

    def still() -> go.Figure:
        return ripple_bars(
            _example("gradient", 1, queries), f"{short_name(SMALL)}: a gradient step of size 1"
        )

    return chooser.explore(draw, still, size=notches(sizes, 1))


def explore_chosen(
    chooser: ModelChooser, queries: Mapping[str, Query], wanted: Mapping[str, float]
) -> Explorer | go.Figure:
    """The shortest update that meets the first few of the `wanted` changes."""
    queries, requests, sizes = dict(queries), list(wanted.items()), [0.1, 0.3, 1, 3]
    table = per_model(lambda probe, count: ripples(probe, queries, dict(requests[:count]), sizes))

    def draw(probe: GradientProbe, count: int, size: float) -> tuple[go.Figure, str]:
        whole = table(probe, count)
        rows = whole[whole["size"] == size]
        longer = whole.length.max() / table(probe, 1).length.max()
        caption = f"This update is {longer:.1f} times as long as the gradient step. {_worst_miss(rows)}"
        return ripple_bars(rows, f"{name_of(probe)}: a chosen update of size {size:g}", True), caption

    def still() -> go.Figure:
        rows = _example("chosen", 0.1, queries)
        return ripple_bars(rows, f"{short_name(SMALL)}: a chosen update of size 0.1", True)

    verbs = {1: "raise", -1: "lower", 0: "hold"}
    asks = [
        (f"{'… and ' * (count > 1)}{verbs[np.sign(change)]} “{name}”", count)
        for count, (name, change) in enumerate(requests, 1)
    ]
    return chooser.explore(draw, still, count=choice("ask to", asks, len(asks)), size=notches(sizes, 0.1))


def _edit_cases() -> Iterator[tuple[np.ndarray, float]]:
    yield np.array([[4.0, 3.0, 0.0], [3.0, 9.0, 0.0], [0.0, 0.0, 1.0]]), 1.0
    random = np.random.default_rng(0)
    for count in (2, 4, 6):
        features = random.normal(0.5, size=(count, 8))
        yield features @ features.T, round(random.uniform(-2, 2), 1)


prediction_exercise = Exercise(_edit_cases, lambda gram, size: size * gram[0] / gram[0, 0])
