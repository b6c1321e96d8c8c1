"""One measured pair as a picture: its two scores, and its two gradients as arrows."""

import numpy as np
import pandas as pd
import plotly.graph_objects as go

from lpakit.views.marks import arrows, labels, line
from lpakit.views.panels import Panel, arrange, sketch
from lpakit.views.theme import BLUE, FAINT, GREEN, ORANGE, plain


def angle_panel(cosine: float, title: str = "the two gradients") -> Panel:
    """Two unit arrows at the measured angle, and where the second would ideally point."""
    angle = np.arccos(cosine)
    tip = np.array([np.cos(angle), np.sin(angle)])
    arc = np.linspace(0, np.pi, 40)
    traces = [
        line(np.c_[np.cos(arc), np.sin(arc)].tolist(), FAINT, 1),
        line([(0, 0), (-1, 0)], GREEN, 2, "dash"),
        arrows([((0, 0), (1, 0))], BLUE, 3),
        arrows([((0, 0), tip)], ORANGE, 3),
        labels([(0.6, -0.13)], ["fact"], BLUE),
        labels([tip * (1.25, 1.12) + (0, 0.08)], ["negation"], ORANGE),
        labels([(-0.55, -0.13)], ["ideal negation"], GREEN),
    ]
    heading = f"{title}: cosine {cosine:.3f}, {np.degrees(angle):.0f}° apart"
    return sketch(heading, traces, (-1.4, 1.6), (-0.25, 1.3), square=True, width=1.7)


def pair_figure(row: pd.Series, title: str) -> go.Figure:
    scores = np.array([row.logprob, row.negated_logprob])
    bars = {"type": "bar", "x": ["fact", "negation"], "y": scores, "marker_color": [BLUE, ORANGE]}
    bars |= {"text": [f"probability {p:.2g}" for p in np.exp(scores)], "textposition": "outside"}
    axis = {"title": "log-probability of the target", "range": [1.25 * scores.min() - 0.1, 0]}
    panels = [Panel("the two scores", [bars], y=axis), angle_panel(row.cosine)]
    return arrange(panels, height=340, title=plain(title), margin_t=80)
