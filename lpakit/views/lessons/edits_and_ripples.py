"""Figures and exercises of the lesson on real edits. Its report card is in `real_report_card`."""

from collections.abc import Iterator, Mapping, Sequence
from functools import cache
from textwrap import shorten
from typing import Any

import ipywidgets as widgets
import numpy as np
import pandas as pd
import plotly.graph_objects as go

from lpakit.catalogue import SMALL, short_name
from lpakit.facts import load_pairs
from lpakit.gradients.edits import ripples
from lpakit.gradients.probe import GradientProbe
from lpakit.gradients.spans import Query
from lpakit.runs.reference import stored
from lpakit.runs.summary import interval
from lpakit.views.exercise import Exercise
from lpakit.views.explorer import Explorer, choice
from lpakit.views.live import ModelChooser, name_of
from lpakit.views.marks import Spec
from lpakit.views.own_facts import explore_batch
from lpakit.views.panels import Panel, arrange
from lpakit.views.results import IDEALS, SECOND_QUERIES, by_condition
from lpakit.views.theme import BLUE, FAINT, GREEN, GREY, ORANGE, PINK, RED, SKY, figure, plain

# What logic asks of each wording, when the fact is raised. A name of the reader's own has no entry.
LOGIC = {
    **dict.fromkeys(["fact", "paraphrase", "converse", "two hops"], "should rise"),
    **dict.fromkeys(["negation", "negated paraphrase", "denial"], "should fall"),
    **dict.fromkeys(
        ["other subject", "third subject", "other subject's two hops", "unrelated", "second unrelated"],
        "should stay",
    ),
}
_COLOURS = {"should rise": BLUE, "should fall": ORANGE, "should stay": PINK, "actual": SKY}
_BELOW = {"orientation": "h", "yref": "container", "y": 0, "yanchor": "bottom", "x": 0}
_EXAMPLE = "Eiffel Tower"


def stored_edits(update: str, model: str | None = None) -> pd.DataFrame:
    """The stored ripples of the "gradient" or the "chosen" update. `ripple` is the change per unit of step."""
    table = stored("edits", model)
    table = table[table["update"] == update]
    return table.assign(ripple=table.actual / table["size"])


def _example(update: str, size: float) -> pd.DataFrame:
    table = stored_edits(update, SMALL)
    return table[(table.subject == _EXAMPLE) & (table["size"] == size)]


def _notches(sizes: Sequence[float], value: float) -> widgets.SelectionSlider:
    return widgets.SelectionSlider(
        options=[(f"{size:g}", size) for size in sizes],
        value=value,
        description="step size",
        layout={"width": "340px", "margin": "2px 24px 2px 0"},
    )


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
        for kind, colour in _COLOURS.items()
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
        legend={**_BELOW, "xref": "container", "x": 0.5, "xanchor": "center", "yanchor": "bottom"},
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
    measured: dict[str, pd.DataFrame] = {}

    def draw(probe: GradientProbe, size: float) -> tuple[go.Figure, str]:
        if (key := repr(probe)) not in measured:
            measured[key] = ripples(probe, queries, dict.fromkeys(list(queries)[:1], 1), sizes)
        rows = measured[key][measured[key]["size"] == size]
        return ripple_bars(rows, f"{name_of(probe)}: a gradient step of size {size:g}"), _worst_miss(rows)

    def still() -> go.Figure:
        rows = _example("gradient", 1)
        return ripple_bars(
            rows[rows["query"].isin(queries)], f"{short_name(SMALL)}: a gradient step of size 1"
        )

    return chooser.explore(draw, still, size=_notches(sizes, 1))


def explore_chosen(
    chooser: ModelChooser, queries: Mapping[str, Query], wanted: Mapping[str, float]
) -> Explorer | go.Figure:
    """The shortest update that meets the first few of the `wanted` changes."""
    queries, requests, sizes = dict(queries), list(wanted.items()), [0.1, 0.3, 1, 3]
    measured: dict[tuple[str, int], pd.DataFrame] = {}

    def table(probe: GradientProbe, count: int) -> pd.DataFrame:
        if (key := (repr(probe), count)) not in measured:
            measured[key] = ripples(probe, queries, dict(requests[:count]), sizes)
        return measured[key]

    def draw(probe: GradientProbe, count: int, size: float) -> tuple[go.Figure, str]:
        whole = table(probe, count)
        rows = whole[whole["size"] == size]
        longer = whole.length.max() / table(probe, 1).length.max()
        caption = f"This update is {longer:.1f} times as long as the gradient step. {_worst_miss(rows)}"
        return ripple_bars(rows, f"{name_of(probe)}: a chosen update of size {size:g}", True), caption

    def still() -> go.Figure:
        return ripple_bars(_example("chosen", 0.1), f"{short_name(SMALL)}: a chosen update of size 0.1", True)

    verbs = {1: "raise", -1: "lower", 0: "hold"}
    asks = [
        (f"{'… and ' * (count > 1)}{verbs[np.sign(change)]} “{name}”", count)
        for count, (name, change) in enumerate(requests, 1)
    ]
    return chooser.explore(draw, still, count=choice("ask to", asks, len(asks)), size=_notches(sizes, 0.1))


def breakdown(model: str, subject: str) -> go.Figure:
    """One edit's scores against their tangent lines, beside the error of every edit as the step grows."""
    table = stored_edits("gradient", model)
    curves: list[Spec] = []
    own = table[(table.subject == subject) & (table["size"] <= 10)]
    for name in ("fact", "negation", "other subject"):
        rows, colour = own[own["query"] == name], _COLOURS[LOGIC[name]]
        x, before = [0, *rows["size"]], rows.before.iloc[0]
        line = {"type": "scatter", "x": x, "name": name, "hovertemplate": "%{y:.2f}"}
        solid = {"mode": "lines+markers", "line_color": colour, "showlegend": True}
        dashed = {"mode": "lines", "line": {"color": colour, "dash": "dash", "width": 1.5}}
        curves.append({**line, "y": before + np.r_[0, rows.actual], **solid})
        curves.append({**line, "y": before + np.r_[0, rows.predicted], **dashed})
    key = {"type": "scatter", "x": [None], "y": [None], "mode": "lines", "showlegend": True}
    curves.append({**key, "name": "predicted", "line": {"color": GREY, "dash": "dash", "width": 1.5}})
    ceiling = {"x": [0, 10], "y": [0, 0], "line": {"color": GREY, "dash": "dot"}}
    curves.append({**key, "name": "probability 1", **ceiling})
    errors = worst_errors(table)
    lines = [
        {
            "type": "scatter",
            "x": errors.columns,
            "y": errors.loc[name],
            "mode": "lines",
            "name": plain(name),
            "line": {"color": RED, "width": 3} if name == subject else {"color": FAINT, "width": 1.5},
            "hovertemplate": "%{y:.1%}",
        }
        for name in sorted(errors.index, key=lambda name: name == subject)
    ]
    lowest = min(curve["y"][0] or 0 for curve in curves)
    sizes = {"title": "step size", "type": "log", "tickvals": list(errors.columns)}
    shares = {"type": "log", "tickvals": [1e-3, 0.01, 0.1, 1], "ticktext": ["0.1%", "1%", "10%", "100%"]}
    fact = own[own["query"] == "fact"].iloc[0]
    return arrange(
        [
            Panel(
                f"{plain(fact.prompt)} <i>{plain(fact.target)}</i>",
                curves,
                {"title": "step size", "zeroline": False},
                {"title": "log-probability", "range": [lowest - 0.5, 0.25 * -lowest], "zeroline": False},
            ),
            Panel(
                f"All {len(errors)} edits, with this one in colour",
                lines,
                sizes,
                {"title": "worst miss ÷ step size", **shares},
            ),
        ],
        gap=0.13,
        height=430,
        title=f"{short_name(model)}, stored",
        legend=_BELOW,
        margin={"t": 80, "b": 80},
    )


def worst_errors(table: pd.DataFrame) -> pd.DataFrame:
    """(edit, size): the largest miss among an edit's wordings, as a share of the step."""
    misses = table.assign(miss=(table.actual - table.predicted).abs() / table["size"])
    return misses.pivot_table("miss", "subject", "size", aggfunc="max", sort=False)


def explore_breakdown() -> Explorer:
    table = stored("edits")
    models = [(short_name(model), model) for model in table.model.unique()]
    return Explorer(
        breakdown, subject=choice("edit", list(table.subject.unique())), model=choice("model", models)
    )


@cache
def mean_ripples(update: str, size: float) -> go.Figure:
    """The mean change of each wording over the stored edits, for each model, with its 95% interval."""
    table = stored_edits(update)
    table = table[table["size"] == size]
    given = set(table["query"][table.asked.notna()]) if update == "chosen" else set()
    names = [f"<b>{name} (given)</b>" if name in given else name for name in LOGIC]
    summaries = {
        model: pd.DataFrame([interval(rows[rows["query"] == name], "ripple") for name in LOGIC])
        for model, rows in table.groupby("model", sort=False)
    }
    reach = 1.1 * max(1, *(means[["low", "high"]].abs().max(axis=None) for means in summaries.values()))
    panels: list[Panel] = []
    for model, means in summaries.items():
        bars = [
            {
                "type": "bar",
                "orientation": "h",
                "x": part["mean"],
                "y": part.index,
                "name": kind,
                "showlegend": not panels,
                "marker_color": _COLOURS[kind],
                "error_x": {
                    "array": part.high - part["mean"],
                    "arrayminus": part["mean"] - part.low,
                    "color": GREY,
                    "thickness": 1.5,
                },
                "hovertemplate": "%{x:.2f}<extra></extra>",
            }
            for kind, part in means.groupby(np.array(list(LOGIC.values())), sort=False)
        ]
        x = {"title": "actual change ÷ step size", "range": [-reach, reach]}
        y = {"tickvals": list(means.index), "ticktext": names, "showticklabels": not panels}
        y |= {"range": [len(names) - 0.5, -0.5], "showgrid": False, "zeroline": False}
        panels.append(Panel(short_name(model), bars, x, y))
    kind = "gradient step" if update == "gradient" else "chosen update"
    title = f"A {kind} of size {size:g}: means of {table.subject.nunique()} stored edits, with 95% intervals"
    return arrange(
        panels, height=480, title=title, legend=_BELOW, barmode="overlay", margin={"t": 80, "b": 80}
    )


def explore_mean_ripples() -> Explorer:
    sizes = list(stored_edits("gradient")["size"].unique())
    return Explorer(lambda size: mean_ripples("gradient", size), size=_notches(sizes, sizes[0]))


def chosen_record() -> pd.DataFrame:
    """For each model: the chosen update's median length in gradient steps, and counts of edits that rose."""
    table = stored("edits")
    lengths = table[table["size"] == 1].pivot_table("length", ["model", "subject"], "update")
    chosen = table[table["update"] == "chosen"]
    rose = chosen.assign(rose=chosen.actual > 0).pivot_table(
        "rose", "model", ["query", "size"], aggfunc="sum"
    )
    columns = {
        "times as long": (lengths.chosen / lengths.gradient).groupby("model").median().round().astype(int),
        "paraphrase rose (size 0.1)": rose["paraphrase", 0.1],
        "fact rose (size 1)": rose["fact", 1],
    }
    return pd.DataFrame(columns).rename(index=short_name).rename_axis(None)


def stored_cosines() -> go.Figure:
    """Converse and two-hop pairs between the controls that frame them."""
    table = stored("pairs")
    order = ["negation", "paraphrase", "converse", "two_hop", "unrelated_fact"]
    rows = pd.concat([table[table.condition == name] for name in order])
    return by_condition(rows, "Stored: how well each second query lines up with its fact")


def pair_dots(results: pd.DataFrame, model: str) -> go.Figure:
    """Each pair's cosine, with a row for each kind of second query."""
    kinds = results.get("condition", pd.Series("negation", results.index))
    place = {kind: number for number, kind in enumerate(kinds.unique())}
    targets = results.get("negated_target", results.target)
    first, second = results.prompt + " " + results.target, results.negated_prompt + " " + targets
    dots = go.Scatter(
        x=results.cosine,
        y=kinds.map(place) + np.random.default_rng(0).uniform(-0.25, 0.25, len(results)),
        text=first.map(plain) + "<br>" + second.map(plain),
        mode="markers",
        name="a pair (hover to read it)",
        marker={"color": BLUE, "opacity": 0.6, "size": 8},
        hovertemplate="%{text}<br>%{x:.2f}<extra></extra>",
    )
    known = [kind for kind in place if kind in IDEALS]
    ideals = go.Scatter(
        x=[IDEALS[kind] for kind in known],
        y=[place[kind] for kind in known],
        mode="markers",
        name="what SLP asks",
        marker={"symbol": "line-ns-open", "size": 30, "color": GREEN, "line_width": 3},
    )
    return figure(
        dots,
        ideals,
        height=170 + 60 * len(place),
        title=plain(model),
        legend=_BELOW,
        margin={"b": 80},
        xaxis={"title": "cosine of the two gradients", "range": [-1.05, 1.05], "dtick": 0.25},
        yaxis={
            "tickvals": list(place.values()),
            "ticktext": [plain(SECOND_QUERIES.get(kind, kind)) for kind in place],
            "range": [len(place) - 0.5, -0.5],
            "zeroline": False,
        },
    )


def explore_sets(chooser: ModelChooser) -> Explorer | go.Figure:
    """The converse and two-hop sets on the live model, or the reader's own file."""
    both: Any = pd.concat([load_pairs("converse"), load_pairs("two-hop")]).drop(columns="id")

    def still() -> go.Figure:
        table = stored("pairs", SMALL)
        return pair_dots(table[table.condition.isin(both.condition)], short_name(SMALL))

    return explore_batch(chooser, pair_dots, still, both, most=int(both.relation.value_counts().min()))


def _edit_cases() -> Iterator[tuple[np.ndarray, float]]:
    yield np.array([[4.0, 3.0, 0.0], [3.0, 9.0, 0.0], [0.0, 0.0, 1.0]]), 1.0
    random = np.random.default_rng(0)
    for count in (2, 4, 6):
        features = random.normal(0.5, size=(count, 8))
        yield features @ features.T, round(random.uniform(-2, 2), 1)


predicting = Exercise(_edit_cases, lambda gram, size: size * gram[0] / gram[0, 0])
