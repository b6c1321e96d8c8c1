"""What the figures of this lesson share: labels, a frame, a menu of models and a mean in words."""

import ipywidgets as widgets
import pandas as pd

from lpakit.catalogue import short_name
from lpakit.runs.summary import interval
from lpakit.views.explorer import choice
from lpakit.views.marks import Spec
from lpakit.views.results import second_query
from lpakit.views.theme import plain

UNRELATED = ("Kofi Annan was a citizen of", "Ghana")


def label(condition: str) -> str:
    return plain(second_query(condition))


def axis(title: str, **more: object) -> Spec:
    return {"title": {"text": title, "standoff": 8}, **more}


def frame(title: str, legend: bool = True) -> Spec:
    """The layout of a row of titled panels, with room for a title above and a legend below."""
    return {
        "title": {"text": plain(title), "y": 1, "yanchor": "top", "pad": {"t": 12}},
        "margin": {"t": 70, "b": 85 if legend else 50},
    }


def model_menu(results: pd.DataFrame) -> widgets.Dropdown:
    return choice("stored model", [(short_name(model), model) for model in results.model.unique()])


def dots(rows: pd.DataFrame, x: pd.Series, y: pd.Series, colour: str) -> Spec:
    """A dot for each fact, which names itself under the pointer."""
    return {
        "type": "scatter",
        "x": x.to_numpy("float32"),
        "y": y.to_numpy("float32"),
        "text": [plain(text) for text in rows.prompt + " → " + rows.target],
        "mode": "markers",
        "marker": {"color": colour, "size": 6, "opacity": 0.75},
        "hovertemplate": "%{text}<br>%{x:.2f}, %{y:.2f}<extra></extra>",
    }


def in_words(rows: pd.DataFrame, column: str = "cosine", sign: str = "") -> str:
    found = interval(rows, column)
    mean, low, high = (f"{found[key]:{sign}.3f}".replace("-", "−") for key in ("mean", "low", "high"))
    return f"{mean} (95% interval {low} to {high})"
