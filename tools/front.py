"""The figure on the site's front page: drag a negation's gradient, and see what one step does."""

import numpy as np
import plotly.graph_objects as go

from lpakit import explore, plot
from lpakit.catalogue import SMALL, short_name
from lpakit.plot.layout import sketch
from lpakit.plot.marks import arrows, circle, labels, line, markers
from lpakit.studies import stored_negations
from lpakit.views import Explorer, slider


def draw(degrees: int) -> go.Figure:
    [tip] = circle(np.radians(degrees))
    cosine = tip[0]
    above = 1 if tip[1] >= 0 else -1
    traces = [
        line(circle(np.linspace(0, 2 * np.pi, 73)), plot.FAINT, 1),
        arrows([((0, 0), (1, 0))], plot.BLUE, 4),
        arrows([((0, 0), 0.93 * tip)], plot.ORANGE, 4),
        markers([tip[0]], [tip[1]], plot.ORANGE, size=22, opacity=0.6, hoverinfo="skip"),
        labels([(0.6, -0.15 * above)], ["the fact"], plot.BLUE),
        labels([tip * (0.8, 1) + (0, 0.22 * above)], ["its negation"], plot.ORANGE),
    ]
    dial = sketch(traces, "The two gradients", (-1.3, 1.3), (-1.35, 1.35), square=True)
    effect = plot.bars(
        {"the fact": 1, "its negation": cosine},
        wanted=[np.nan, -1],
        names=("", "logic asks"),
        title="What a step on the fact does",
        x_title="change in the score",
        limits=(-1.2, 1.2),
        colours={"its negation": plot.ORANGE},
    )
    moves = f"{'rises' if cosine > 0 else 'falls'} by {abs(cosine):.2f}"
    if abs(cosine) < 0.005:
        moves = "stays where it was"
    verdict = ", as logic asks" if degrees == 180 else ""
    title = f"The fact rises by 1, and its negation {moves}{verdict}"
    return plot.row(dial, effect, title=title, height=290)


def front_explorer() -> tuple[Explorer, str]:
    """The explorer, which opens at a measured angle, and words that say what was measured."""
    cosines = stored_negations(SMALL).cosine
    measured = round(np.degrees(np.arccos(cosines.mean())))

    def turn(x: float, y: float) -> dict[str, float]:
        return {"degrees": np.degrees(np.arctan2(y, x)) % 360}

    angle = slider("angle in degrees", 0, 360, measured)
    explorer = explore(lambda degrees: degrees, draw, drag=turn, degrees=angle)
    return explorer, f"{len(cosines):,} facts in {short_name(SMALL)}, {plot.signed(cosines.mean())}"
