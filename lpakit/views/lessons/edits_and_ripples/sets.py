"""The cosines of converse and two-hop pairs: stored, live, or from a file."""

import numpy as np
import pandas as pd
import plotly.graph_objects as go

from lpakit.catalogue import SMALL, short_name
from lpakit.facts import load_pairs
from lpakit.runs.reference import stored
from lpakit.views.explorer import Explorer
from lpakit.views.lessons.edits_and_ripples.parts import LEGEND
from lpakit.views.live import ModelChooser
from lpakit.views.own_facts import explore_batch
from lpakit.views.results import IDEALS, by_condition, second_query
from lpakit.views.theme import BLUE, GREEN, figure, plain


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
        marker={"color": BLUE, "opacity": 0.85, "size": 8},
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
        legend=LEGEND,
        margin={"b": 80},
        xaxis={"title": "cosine of the two gradients", "range": [-1.05, 1.05], "dtick": 0.25},
        yaxis={
            "tickvals": list(place.values()),
            "ticktext": [plain(second_query(kind)) for kind in place],
            "range": [len(place) - 0.5, -0.5],
            "zeroline": False,
        },
    )


def explore_sets(chooser: ModelChooser) -> Explorer | go.Figure:
    """The converse and two-hop sets on the live model, or the reader's own file."""
    both = pd.concat([load_pairs("converse"), load_pairs("two-hop")]).drop(columns="id")

    def still() -> go.Figure:
        table = stored("pairs", SMALL)
        return pair_dots(table[table.condition.isin(both.condition)], short_name(SMALL))

    return explore_batch(chooser, pair_dots, still, both, most=int(both.relation.value_counts().min()))
