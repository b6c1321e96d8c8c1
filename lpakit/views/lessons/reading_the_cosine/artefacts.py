"""Two ways in which a cosine is positive whatever the logic: a shared prior, and the softmax."""

from collections.abc import Callable
from typing import TypeAlias

import numpy as np
import pandas as pd
import plotly.graph_objects as go
import torch
from torch import Tensor

from lpakit.catalogue import short_name
from lpakit.views.explorer import Explorer, View, slider
from lpakit.views.lessons.reading_the_cosine.parts import axis, frame, label
from lpakit.views.marks import Spec, arrows, labels, line
from lpakit.views.panels import Panel, arrange
from lpakit.views.theme import BLUE, GREEN, GREY, ORANGE, SKY

# From the parameters, [prior or truth, answer], and β, to the scores of a prompt and of its negation.
Toy: TypeAlias = Callable[[Tensor, float], Tensor]
SHOWN = ["negation", "neutral_word", "other_target", "unrelated_fact"]
RISE = 0.01  # the first-order rise of the fact's score in the step that is shown


def explore_prior(toy: Toy) -> Explorer:
    """The gradients of `toy` by autograd, their cosine beside the closed form, and one real step."""

    def draw(beta: float, rival: float) -> View:
        theta = torch.tensor([[0, 0, 0, 0], [1, rival, 0, 0]], dtype=torch.float64)

        def gradients(weight: float) -> Tensor:
            return torch.autograd.functional.jacobian(lambda values: toy(values, weight), theta)

        def cosine(weight: float) -> float:
            fact, negation = gradients(weight).flatten(1)
            return float(torch.cosine_similarity(fact, negation, dim=0))

        both = gradients(beta)
        tips = both[:, :, 0].numpy() / both[:, :, 0].norm(dim=1).max().item()
        plane = [arrows([((0, 0), tip)], colour, 3) for tip, colour in zip(tips, [BLUE, ORANGE], strict=True)]
        plane.append(labels(tips + [(0, 0.12), (0, -0.12)], ["fact", "negation"]))

        smooth, sampled = np.linspace(0, 5, 101), np.linspace(0, 5, 11)
        formula = line(np.c_[smooth, (smooth**2 - 1) / (smooth**2 + 1)].tolist(), GREEN)
        measured = {"type": "scatter", "x": sampled, "y": [cosine(float(weight)) for weight in sampled]}
        ring = {"symbol": "circle-open", "size": 16, "color": GREY, "line_width": 2}
        curve: list[Spec] = [
            formula | {"name": "(β² − 1) / (β² + 1)", "showlegend": True},
            measured | {"mode": "markers", "marker_color": GREY, "name": "autograd", "showlegend": True},
            {"type": "scatter", "x": [beta], "y": [cosine(beta)], "mode": "markers", "marker": ring},
        ]

        step = RISE * both[0] / both[0].square().sum()
        scores = ((toy(theta + step, beta) - toy(theta, beta)) / RISE).tolist()
        truth = float(step[1, 0] / RISE)
        bars: list[Spec] = [
            {"type": "bar", "x": ["truth logit", "score"], "y": heights, "marker_color": colour}
            | {"name": name, "showlegend": True, "hovertemplate": "%{y:.2f}"}
            for name, heights, colour in [
                ("fact", [truth, scores[0]], BLUE),
                ("negation", [-truth, scores[1]], ORANGE),
            ]
        ]
        across, up = (
            axis("along the prior b", range=[-0.4, 1.25]),
            axis("along the truth z", range=[-1.25, 1.25]),
        )
        panels = [
            Panel("The two gradients, for Paris", plane, across | {"dtick": 0.5}, up, square=True),
            Panel("Their cosine", curve, axis("weight β of the prior"), axis("cosine", range=[-1.12, 1.12])),
            Panel("One real step on the fact", bars, {}, axis(f"change, in units of {RISE}", range=[-2, 2])),
        ]
        caption = (
            f"The cosine is {cosine(beta):+.2f}. The step raises the fact's score by {RISE * scores[0]:.4f} "
            f"and changes the negation's by {RISE * scores[1]:+.4f}."
        )
        picture = arrange(panels, height=380, gap=0.1, margin={"b": 85, "t": 35})
        return picture, caption.replace("-", "−")

    return Explorer(
        draw,
        beta=slider("weight β of the prior", 0.0, 5.0, 3.0, 0.25),
        rival=slider("truth logit of Lyon", 0.0, 3.0, 0.0, 0.25),
    )


def head_factors(rows: pd.DataFrame) -> go.Figure:
    """The mean cosine in the head, beside the means of its two factors, with a row for each model."""
    columns = {
        "cosine_states": ("hidden states", SKY),
        "cosine_errors": ("errors", ORANGE),
        "cosine_head": ("the head's gradients: their product, pair by pair", BLUE),
    }
    style = {"type": "bar", "texttemplate": "%{y:.2f}", "textposition": "outside", "textfont_color": GREY}
    panels: list[list[Panel]] = []
    for model, own in rows.groupby("model", sort=False):
        means = own.groupby("condition")[list(columns)].mean().loc[SHOWN]
        bars = [
            style
            | {"x": [label(condition) for condition in SHOWN], "y": list(means[column]), "hoverinfo": "skip"}
            | {"name": name, "marker_color": colour, "showlegend": not panels}
            for column, (name, colour) in columns.items()
        ]
        panels.append([Panel(short_name(model), bars, {}, axis("mean cosine", range=[0, 1.2], dtick=0.5))])
    return arrange(*panels, height=500, **frame("The head's two factors: stored, targets of one token"))
