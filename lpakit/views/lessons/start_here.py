"""The explorers of the start page."""

import plotly.graph_objects as go

from lpakit.catalogue import SMALL, short_name
from lpakit.runs.reference import stored, stored_negations
from lpakit.views.explorer import Explorer, choice, slider
from lpakit.views.pair import pair_figure
from lpakit.views.results import histogram


def explore_histogram() -> Explorer:
    tables = {short_name(model): stored_negations(model) for model in stored().model.unique()}

    def draw(model: str) -> go.Figure:
        return histogram(tables[model], f"{model}, stored measurements of {len(tables[model])} facts")

    return Explorer(draw, model=choice("model", list(tables)))


def explore_facts() -> Explorer:
    ranked = stored_negations(SMALL).sort_values("cosine")

    def draw(rank: int) -> tuple[go.Figure, str]:
        row = ranked.iloc[rank - 1]
        caption = f"Fact: {row.prompt} {row.target}.\nNegation: {row.negated_prompt} {row.target}."
        return pair_figure(row, f"{short_name(SMALL)}, stored measurement"), caption

    return Explorer(draw, rank=slider("fact, from the lowest cosine up", 1, len(ranked), len(ranked) // 2))
