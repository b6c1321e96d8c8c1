"""Figures and tables of measured pairs, for the report and the lessons alike."""

import numpy as np
import pandas as pd
import plotly.graph_objects as go
from IPython.display import HTML

from lpakit.catalogue import PAPER_MEANS, short_name
from lpakit.runs.summary import summarize
from lpakit.views.theme import BLUE, COLOURS, GREEN, GREY, figure, plain

EDGES = np.linspace(-1, 1, 81)
SECOND_QUERIES = {
    "negation": "negation",
    "paraphrase": "paraphrase",
    "neutral_word": "“also” in place of “not”",
    "other_subject": "other subject, same target",
    "unrelated_prompt": "unrelated prompt, same target",
    "other_target": "same prompt, other target",
    "unrelated_fact": "unrelated fact",
    "two_hop": "two-hop consequence",
    "multi_hop": "multi-hop consequence",
}
# The cosine that logical equivariance asks for. It says nothing about the other conditions.
IDEALS = {"negation": -1, "converse": 1}
_BELOW = {"orientation": "h", "yref": "container", "y": 0, "yanchor": "bottom", "x": 0}


def second_query(condition: str) -> str:
    return SECOND_QUERIES.get(condition, condition)


def model_labels(models: list[str]) -> dict[str, str]:
    """Short names, unless two models would share one."""
    short = {model: short_name(model) for model in models}
    return short if len(set(short.values())) == len(short) else {model: model for model in models}


def histogram(results: pd.DataFrame, title: str, condition: str = "negation") -> go.Figure:
    """Figure 2 of the paper for these rows, with the ideal and the paper's own means marked."""
    values = results.cosine.dropna()
    counts, _ = np.histogram(values, EDGES)
    top = 1.12 * max(counts.max(), 4)

    def mark(x: float, name: str, colour: str, dash: str) -> go.Scatter:
        line = {"color": colour, "dash": dash, "width": 2}
        return go.Scatter(x=[x, x], y=[0, top], mode="lines", line=line, name=name, hoverinfo="name")

    centres = (EDGES[1:] + EDGES[:-1]) / 2
    traces = [go.Bar(x=centres, y=counts, marker_color=BLUE, showlegend=False, name="pairs", opacity=0.85)]
    if len(values):
        traces.append(
            mark(values.mean(), f"mean here {values.mean():z.2f} ({len(values)} pairs)", GREY, "solid")
        )
    if condition in IDEALS:
        traces.append(
            mark(IDEALS[condition], f"ideal {IDEALS[condition]:+}".replace("-", "−"), GREEN, "solid")
        )
    if condition == "negation":
        for (name, mean), colour, dash in zip(
            PAPER_MEANS.items(), COLOURS[1::2], ["dash", "dot", "dashdot"], strict=True
        ):
            label = short_name(name).partition("-Instruct")[0]
            traces.append(mark(mean, f"paper: {label} {mean}", colour, dash))
    second = plain(second_query(condition))
    return figure(
        *traces,
        height=400,
        title=plain(title),
        bargap=0.08,
        legend=_BELOW,
        xaxis={
            "title": f"cosine of the two gradients: fact and {second}",
            "range": [-1.05, 1.05],
            "dtick": 0.25,
        },
        yaxis={"title": "pairs", "range": [0, top]},
    )


def by_relation(results: pd.DataFrame, title: str, labels: dict[str, str], most: int = 60) -> go.Figure:
    """Each pair as a dot and each relation's mean as a diamond. Past `most` relations, only both ends show."""
    means = results.groupby("relation").cosine.mean().sort_values()
    if len(means) > most:
        title += f" (the {most // 2} lowest and highest of {len(means)})"
        means = pd.concat([means.head(most // 2), means.tail(most // 2)])
    rows = results[results.relation.isin(means.index)]
    place = {name: number for number, name in enumerate(means.index)}
    names = [plain(f"{labels[name]} ({name})" if name in labels else name or "no relation") for name in place]
    dots = go.Scatter(
        x=rows.cosine,
        y=rows.relation.map(place),
        text=(rows.prompt + " → " + rows.target).map(plain),
        mode="markers",
        name="a pair",
        marker={"color": BLUE, "opacity": 0.45},
        hovertemplate="%{text}<br>%{x:.3f}<extra></extra>",
    )
    diamond = {"color": COLOURS[1], "symbol": "diamond", "size": 9}
    return figure(
        dots,
        go.Scatter(x=means, y=list(place.values()), mode="markers", name="mean", marker=diamond),
        height=170 + 18 * len(means),
        title=plain(title),
        legend=_BELOW,
        xaxis_title="cosine",
        yaxis={
            "tickvals": list(place.values()),
            "ticktext": names,
            "range": [-1, len(means)],
            "zeroline": False,
        },
    )


def by_condition(results: pd.DataFrame, title: str) -> go.Figure:
    """The mean and its 95% interval for each kind of second query, with one colour for each model."""
    summary = summarize(results if "model" in results else results.assign(model=""))
    labels = model_labels(list(summary.model.unique()))
    bars = [
        go.Bar(
            y=[plain(second_query(name)) for name in rows.condition],
            x=rows["mean"],
            orientation="h",
            name=plain(labels[model]),
            error_x={"array": rows.high - rows["mean"], "arrayminus": rows["mean"] - rows.low, "color": GREY},
            hovertemplate="%{y}: %{x:.3f}",
        )
        for model, rows in summary.groupby("model", sort=False)
    ]
    return figure(
        *bars,
        height=160 + 22 * len(summary) + 10 * summary.condition.nunique(),
        title=plain(title),
        legend=_BELOW,
        xaxis={
            "title": "mean cosine with the fact, and its 95% interval",
            "range": [min(0, summary[["mean", "low"]].min().min()) - 0.02, 1.02],
        },
        yaxis={"autorange": "reversed", "type": "category"},
    )


def table(rows: pd.DataFrame) -> HTML:
    """A table in which text is never markup or mathematics."""
    with pd.option_context("display.max_colwidth", None):
        html = rows.to_html(index=False, float_format="{:z.3f}".format, border=0, na_rep="")
    return HTML(f'<div class="tex2jax_ignore mathjax_ignore">{html}</div>')


def extremes(results: pd.DataFrame, count: int = 5) -> HTML:
    """The pairs with the lowest cosines and those with the highest."""
    ranked = results.dropna(subset="cosine").sort_values("cosine")
    ends = ranked if len(ranked) <= 2 * count else pd.concat([ranked.head(count), ranked.tail(count)])
    columns = ["prompt", "target", "negated_prompt", "cosine", "logprob", "negated_logprob"]
    if (
        "negated_target" in ends
        and ((ends.negated_target != ends.target) & (ends.negated_target != "")).any()
    ):
        columns.insert(3, "negated_target")
    names = {"logprob": "score", "negated_logprob": "second score"}
    names |= {"negated_prompt": "second prompt", "negated_target": "second target"}
    return table(ends[columns].rename(columns=names))
