"""The figures of a run's report."""

import pandas as pd
import plotly.graph_objects as go

from lpakit import plot
from lpakit.catalogue import PAPER_MEANS, short_name
from lpakit.facts import condition_label
from lpakit.plot.cosines import IDEALS, cosine_histogram


def histogram(results: pd.DataFrame, title: str, condition: str, paper: bool) -> go.Figure:
    """Figure 2 of the paper for these rows, with the ideal and the paper's own means marked."""
    cosines = results.cosine
    mean = f"mean here {cosines.mean():z.2f} ({plot.counted(cosines.count(), 'pair')})"
    guides = {mean: cosines.mean()} if cosines.count() else {}
    guides |= IDEALS.get(condition, {})
    if condition == "negation" and paper:
        for name, value in PAPER_MEANS.items():
            guides[f"paper: {short_name(name).partition('-Instruct')[0]} {value}"] = value
    x_title = f"cosine of the gradients of fact and {condition_label(condition)}"
    return cosine_histogram(cosines, guides, title=title, x_title=x_title)


def by_relation(
    results: pd.DataFrame, title: str, names: dict[str, str], limits: list[float]
) -> go.Figure:
    """Each pair as a dot, and each relation's mean. `names` has the relations' labels, in order."""
    rows = pd.DataFrame({"relation": list(names)}).merge(results, how="left")
    pairs = plot.dots(
        rows.cosine,
        rows.relation.map(names),
        groups="a pair",
        texts=(rows.prompt + " → " + rows.target).fillna(""),
        title=title,
        x_title="cosine",
        limits=limits,
    )
    means = rows.groupby("relation", sort=False).cosine.mean()
    marks = plot.dots(means, range(len(means)), groups="mean", colours={"mean": plot.ORANGE})
    marks.update_traces(marker={"symbol": "square", "size": 8, "opacity": 1})
    return plot.overlay(pairs, marks)
