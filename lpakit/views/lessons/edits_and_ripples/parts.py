"""What the figures of edits share: what logic asks of each wording, the stored edits and a slider."""

from collections.abc import Sequence

import ipywidgets as widgets
import pandas as pd

from lpakit.runs.reference import stored
from lpakit.views.theme import BLUE, ORANGE, PINK, SKY

# What logic asks of each wording, when the fact is raised. A name of the reader's own has no entry.
LOGIC = {
    **dict.fromkeys(["fact", "paraphrase", "converse", "two hops"], "should rise"),
    **dict.fromkeys(["negation", "negated paraphrase", "denial"], "should fall"),
    **dict.fromkeys(
        ["other subject", "third subject", "other subject's two hops", "unrelated", "second unrelated"],
        "should stay",
    ),
}
COLOURS = {"should rise": BLUE, "should fall": ORANGE, "should stay": PINK, "actual": SKY}
LEGEND = {"orientation": "h", "xref": "container", "x": 0.5, "xanchor": "center", "yref": "container", "y": 0}


def stored_edits(update: str, model: str | None = None) -> pd.DataFrame:
    """The stored ripples of the "gradient" or the "chosen" update. `ripple` is the change per unit of step."""
    table = stored("edits", model)
    table = table[table["update"] == update]
    return table.assign(ripple=table.actual / table["size"])


def notches(sizes: Sequence[float], value: float) -> widgets.SelectionSlider:
    return widgets.SelectionSlider(
        options=[(f"{size:g}", size) for size in sizes],
        value=value,
        description="step size",
        layout={"width": "340px", "margin": "2px 24px 2px 0"},
    )
