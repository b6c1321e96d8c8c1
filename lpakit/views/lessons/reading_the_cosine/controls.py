"""The negation beside its six controls: stored, for one typed fact, and for a file of facts."""

import numpy as np
import pandas as pd
import plotly.graph_objects as go
from IPython.display import HTML

from lpakit.catalogue import SMALL, short_name
from lpakit.facts import CONTROLS, add_controls, load_pairs
from lpakit.facts.controls import neutral
from lpakit.gradients.probe import GradientProbe
from lpakit.runs.summary import paired_differences, summarize
from lpakit.views.explorer import Explorer, View, choice, textbox
from lpakit.views.lessons.reading_the_cosine.parts import (
    UNRELATED,
    axis,
    dots,
    frame,
    in_words,
    label,
    model_menu,
)
from lpakit.views.live import ModelChooser, name_of
from lpakit.views.marks import Spec, labels, line
from lpakit.views.own_facts import explore_batch
from lpakit.views.panels import Panel, arrange
from lpakit.views.results import table
from lpakit.views.theme import BLUE, COLOURS, FAINT, GREY, ORANGE, figure, plain

SHIFTS = [-0.16, 0.16]  # two series share a row, one above its middle and one below
FEW_RELATIONS = ["P36", "P103", "P1303"]


def second_queries(rows: pd.DataFrame) -> HTML:
    """The second query of each row, in words."""
    shown = {"second query": rows.condition.map(label), "prompt": rows.negated_prompt}
    return table(pd.DataFrame(shown | {"target": rows.negated_target}))


def _rows_axis(conditions: list[str], named: bool = True) -> Spec:
    ticks = {"tickvals": list(range(len(conditions))), "ticktext": [label(name) for name in conditions]}
    between = {
        "tickvals": [row + 0.5 for row in range(len(conditions))],
        "showgrid": True,
        "gridcolor": FAINT,
    }
    lines = {"showgrid": False, "zeroline": False, "minor": between}
    return {**ticks, **lines, "showticklabels": named, "range": [len(conditions) - 0.5, -0.5]}


def _means(summary: pd.DataFrame, conditions: list[str], name: str, series: int, shift: float) -> list[Spec]:
    """A dot and an interval for each row of a summary, and its number beside them. A `name` makes a legend."""
    mean, colour = summary["mean"], COLOURS[series]
    heights = [conditions.index(condition) + shift for condition in summary.condition]
    reach = {"array": list(summary.high - mean), "arrayminus": list(mean - summary.low)}
    marks = {
        "type": "scatter",
        "x": list(mean),
        "y": heights,
        "error_x": {**reach, "color": colour, "width": 3},
        "mode": "markers",
        "marker": {"color": colour, "size": 8, "symbol": ["circle", "diamond"][series]},
        "name": name,
        "showlegend": bool(name),
        "customdata": summary[["low", "high", "pairs"]].to_numpy(float).round(4).tolist(),
        "hovertemplate": "%{x:.3f} (%{customdata[0]:.3f} to %{customdata[1]:.3f}), "
        "%{customdata[2]} pairs<extra></extra>",
    }
    ends = np.c_[summary.high.fillna(mean).clip(lower=0), heights].tolist()
    numbers = [f"  {value:z.2f}".replace("-", "−") for value in mean]
    return [marks, labels(ends, numbers, textposition="middle right", textfont={"size": 12, "color": GREY})]


def _span(*summaries: pd.DataFrame) -> Spec:
    """An axis from zero or below up to 1 or above, with room for the numbers."""
    ends = pd.concat(summaries)[["mean", "low", "high"]]
    return {"range": [min(0, ends.min().min()) - 0.06, max(1, ends.max().max()) + 0.2], "dtick": 0.5}


def gaps(results: pd.DataFrame, title: str) -> go.Figure:
    """Mean cosines on the left and paired differences on the right, for one model or two."""
    conditions, models = list(results.condition.unique()), list(results.model.unique())
    several = len(models) > 1
    measures = [("Cosine with the fact", "mean", summarize(results))]
    if "negation" in conditions and len(conditions) > 1:
        measures.append(("Negation minus this control", "paired difference", paired_differences(results)))
    panels: list[Panel] = []
    for heading, quantity, summary in measures:
        traces = []
        for series, model in enumerate(models):
            name = plain(short_name(model)) if several and not panels else ""
            traces += _means(
                summary[summary.model == model], conditions, name, series, SHIFTS[series] * several
            )
        x = axis(f"{quantity}, 95% interval", **_span(summary))
        panels.append(Panel(heading, traces, x, _rows_axis(conditions, named=not panels)))
    height = 160 + (50 if several else 32) * len(conditions)
    return arrange(panels, height=height, gap=0.04, **frame(title, legend=several))


def compare(title: str, versions: dict[str, pd.DataFrame]) -> go.Figure:
    """Two versions of a measurement, on the rows that both hold, with a panel for each model."""
    keys = ["model", "id", "condition"]
    first, second = versions.values()
    common = first[keys].merge(second[keys])
    conditions = list(common.condition.unique())
    panels: list[Panel] = []
    for model, chosen in common.groupby("model", sort=False):
        summaries, traces = [summarize(chosen.merge(rows)) for rows in versions.values()], []
        for series, name in enumerate(versions):
            traces += _means(summaries[series], conditions, "" if panels else name, series, SHIFTS[series])
        x = axis("mean cosine, 95% interval", **_span(*summaries))
        panels.append(Panel(short_name(model), traces, x, _rows_axis(conditions, named=not panels)))
    heading = f"{title}: stored, {common.id.nunique()} facts"
    return arrange(panels, height=160 + 50 * len(conditions), gap=0.04, **frame(heading))


def explore_gap(results: pd.DataFrame) -> Explorer:
    """The negation against one control, fact by fact."""

    def draw(control: str, model: str, part: str) -> View:
        own = results[results.model == model].set_index("id")
        rows = own[own.condition == "negation"].assign(control=own.loc[own.condition == control, part])
        rows = rows.assign(difference=rows[part] - rows.control).dropna(subset="difference")
        ends = [min(rows[part].min(), rows.control.min()) - 0.03, 1.02]
        cloud = [
            line([(-1, -1), (1.1, 1.1)], dash="dash", width=1),
            dots(rows, rows.control, rows[part], BLUE),
        ]
        reach = rows.difference.abs().max()
        counts, edges = np.histogram(rows.difference, 40, (-reach, reach))
        bars = {"type": "bar", "x": (edges[1:] + edges[:-1]) / 2, "y": counts, "marker_color": BLUE}
        mean, top = rows.difference.mean(), 1.08 * counts.max()
        marks = [line([(0, 0), (0, top)], dash="dash", width=1), line([(mean, 0), (mean, top)], ORANGE)]
        x, y = axis(f"cosine: {label(control)}", range=ends), axis("cosine: negation", range=ends)
        panels = [
            Panel("One dot for each fact", cloud, x, y),
            Panel(
                "Their differences, with the mean in orange",
                [bars | {"hoverinfo": "x+y"}, *marks],
                axis("negation minus control"),
                axis("facts", range=[0, top]),
            ),
        ]
        caption = (
            f"Mean difference {in_words(rows, 'difference', '+')}. "
            f"The negation has the higher cosine for {(rows.difference > 0).sum()} of {len(rows)} facts."
        )
        title = frame(f"{short_name(model)}, stored", legend=False)
        return arrange(panels, height=400, gap=0.1, bargap=0.08, **title), caption

    parts = [("last block and head", "cosine"), ("last block", "cosine_block"), ("head", "cosine_head")]
    return Explorer(
        draw,
        control=choice("control", [(label(name), name) for name in CONTROLS], "neutral_word"),
        model=model_menu(results),
        part=choice("parameters", parts),
    )


def _fact_bars(rows: pd.DataFrame, model: str) -> go.Figure:
    """One fact's cosine with each of its second queries."""
    queries = (rows.negated_prompt + " → " + rows.negated_target).map(
        lambda text: plain(text if len(text) <= 60 else "…" + text[-59:])
    )
    names = [f"<b>{label(name)}</b><br>{query}" for name, query in zip(rows.condition, queries, strict=True)]
    bars = go.Bar(
        x=list(rows.cosine),
        y=list(range(len(rows))),
        orientation="h",
        marker_color=[ORANGE if name == "negation" else BLUE for name in rows.condition],
        texttemplate="%{x:.2f}",
        textposition="outside",
        textfont_color=GREY,
        hoverinfo="skip",
    )
    fact = rows.iloc[0]
    return figure(
        bars,
        height=110 + 44 * len(rows),
        title=plain(f"{model}: {fact.prompt} → {fact.target}"),
        bargap=0.4,
        xaxis=axis("cosine with the fact", range=[min(0, 1.2 * rows.cosine.min() - 0.1), 1.1]),
        yaxis=_rows_axis(list(rows.condition)) | {"ticktext": names},
    )


def _draw_fact(
    probe: GradientProbe, prompt: str, target: str, negation: str, paraphrase: str, subject: str, rival: str
) -> View:
    seconds = {
        "negation": (negation, target),
        "paraphrase": (paraphrase, target),
        "neutral_word": (neutral(prompt, negation) or "", target),
        "other_subject": (subject, target),
        "unrelated_prompt": (UNRELATED[0], target),
        "other_target": (prompt, rival),
        "unrelated_fact": UNRELATED,
    }
    rows = pd.DataFrame(
        [(name, *query) for name, query in seconds.items() if query[0].strip() and query[1].strip()],
        columns=["condition", "negated_prompt", "negated_target"],
    ).assign(prompt=prompt, target=target)
    missing = [label(name) for name in seconds if name not in set(rows.condition)]
    caption = f"Left out: {'; '.join(missing)}. Fill each box, and negate with “not” or “never”."
    return _fact_bars(probe.measure(rows), name_of(probe)), caption if missing else ""


def explore_fact(chooser: ModelChooser, fact: pd.DataFrame) -> Explorer | go.Figure:
    """The controls of a fact that the reader types. The stored rows of `fact` fill the boxes at first."""
    given = fact.set_index("condition")
    return chooser.explore(
        _draw_fact,
        lambda: _fact_bars(fact, short_name(SMALL)),
        button="Measure",
        prompt=textbox("prompt", given.prompt["negation"]),
        target=textbox("target", given.target["negation"]),
        negation=textbox("negation", given.negated_prompt["negation"]),
        paraphrase=textbox("paraphrase", given.negated_prompt["paraphrase"]),
        subject=textbox("other subject", given.negated_prompt["other_subject"]),
        rival=textbox("other target", given.negated_target["other_target"]),
    )


def explore_file(chooser: ModelChooser, results: pd.DataFrame) -> Explorer | go.Figure:
    """The controls of a few built-in facts, or of an uploaded file. `results` stands in for a missing model."""
    pairs = add_controls(load_pairs())
    few = pairs[pairs.relation.isin(FEW_RELATIONS) & pairs.id.isin(load_pairs(per_relation=2).id)]

    def draw(rows: pd.DataFrame, model: str) -> go.Figure:
        return gaps(rows.assign(model=model), f"{model}: {rows.id.nunique()} facts")

    def stored() -> go.Figure:
        return draw(results[(results.model == SMALL) & results.id.isin(few.id)], short_name(SMALL))

    return explore_batch(chooser, draw, stored, few, controls=True, most=2)
