"""What the model believes about a fact, beside the length and the direction of its gradients."""

from collections.abc import Iterator

import numpy as np
import pandas as pd
import plotly.graph_objects as go

from lpakit.catalogue import short_name
from lpakit.views.exercise import Exercise
from lpakit.views.explorer import Explorer, View, slider
from lpakit.views.lessons.reading_the_cosine.parts import axis, dots, frame, in_words, model_menu
from lpakit.views.marks import line
from lpakit.views.panels import Panel, arrange
from lpakit.views.theme import BLUE, GREEN, ORANGE

RATIOS = [0.5, 0.7, 1, 1.4, 2, 3]
LOG_TICKS = {"tickvals": np.log2(RATIOS).tolist(), "ticktext": [str(ratio) for ratio in RATIOS]}


def lengths(negations: pd.DataFrame) -> go.Figure:
    """The histogram of norm ratios, for each model."""
    ratios = np.log2(negations.negated_norm / negations.norm)
    edges = np.linspace(ratios.min(), ratios.max(), 61)
    panels: list[Panel] = []
    for model, own in ratios.groupby(negations.model, sort=False):
        counts, _ = np.histogram(own, edges)
        bars = {"type": "bar", "x": (edges[1:] + edges[:-1]) / 2, "y": counts, "marker_color": BLUE}
        ideal = line([(0, 0), (0, 1.08 * counts.max())], GREEN)
        named = {"name": "equal lengths, as Definition 2 asks", "showlegend": not panels}
        x = axis("norm ratio: negation ÷ fact (log scale)", range=[edges[0], edges[-1]], **LOG_TICKS)
        panels.append(Panel(short_name(model), [bars | {"hoverinfo": "y"}, ideal | named], x, axis("facts")))
    title = f"The lengths of the two gradients: stored, {negations.id.nunique()} facts"
    return arrange(panels, height=340, gap=0.1, bargap=0.08, **frame(title))


def explore_knowledge(negations: pd.DataFrame) -> Explorer:
    """Facts split by the probability that the model gives their target."""

    def draw(least: float, model: str) -> View:
        rows = negations[negations.model == model]
        rows = rows.assign(p=np.exp(rows.logprob), ratio=np.log2(rows.negated_norm / rows.norm))
        groups = [("known", rows[rows.p >= least], BLUE), ("not known", rows[rows.p < least], ORANGE)]
        x = axis("probability of the target after the prompt", range=[-0.03, 1.03])
        cosines = [
            dots(own, own.p, own.cosine, colour) | {"name": name, "showlegend": True}
            for name, own, colour in groups
        ]
        ratios = [
            dots(own, own.p, own.ratio, colour) | {"hovertemplate": "%{text}<extra></extra>"}
            for _, own, colour in groups
        ]
        panels = [
            Panel("Direction", cosines, x, axis("cosine with the negation", range=[-0.05, 1.05])),
            Panel("Length", ratios, x, axis("norm ratio (log scale)", **LOG_TICKS)),
        ]
        caption = "\n".join(
            f"{len(own)} facts {name}: mean cosine {in_words(own)}, median norm ratio {2 ** own.ratio.median():.2f}."
            for name, own, _ in groups
            if len(own)
        )
        return arrange(panels, height=420, gap=0.1, **frame(f"{short_name(model)}, stored")), caption

    least = slider("known from probability", 0.02, 0.5, 0.1, 0.02)
    return Explorer(draw, least=least, model=model_menu(negations))


def _side_effect(cosine: float, norm: float, negated_norm: float) -> float:
    return cosine * negated_norm / norm


def _side_effect_cases() -> Iterator[tuple]:
    yield from [(-1.0, 2.0, 2.0), (-1.0, 1.0, 9.0), (0.9, 4.0, 2.0), (0.0, 3.0, 5.0), (0.5, 0.5, 3.0)]


side_effect_exercise = Exercise(_side_effect_cases, _side_effect)
