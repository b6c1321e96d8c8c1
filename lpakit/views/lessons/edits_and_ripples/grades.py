"""The SLP report card of a language model."""

from collections.abc import Iterator, Mapping, Sequence
from itertools import combinations
from typing import Any

import numpy as np
import pandas as pd
import plotly.graph_objects as go

from lpakit.algebra import RelationAlgebra, SLPReport, check_slp, features_from_gram
from lpakit.catalogue import SMALL, short_name
from lpakit.gradients.probe import GradientProbe
from lpakit.gradients.spans import Query
from lpakit.runs.reference import stored
from lpakit.views.exercise import Exercise
from lpakit.views.explorer import Explorer, choice, toggle
from lpakit.views.live import ModelChooser, name_of, per_model
from lpakit.views.marks import Spec, box, line
from lpakit.views.panels import Panel, arrange, grid
from lpakit.views.report_card import report_card
from lpakit.views.theme import BLUE, GREY, ORANGE, plain

_CITIES = ["Oslo", "Paris", "Rome"]
# Every stored comparison has its queries in the order of this one's.
_NORTH = RelationAlgebra(_CITIES, {"north_of": set(combinations(_CITIES, 2))}, {"north_of": "south_of"})


def stored_gram(score: str) -> np.ndarray:
    """SmolLM2's (query, query) inner products for "north of", scored as "cloze" or "yes or no"."""
    table = stored("report_cards", SMALL)
    rows = table[(table.relation == "north of") & (table.score == score) & (table.word == "not")]
    return np.stack(list(rows.gram))


def _report(algebra: RelationAlgebra, gram: np.ndarray, centred: bool) -> SLPReport:
    features = features_from_gram(gram)
    return check_slp(algebra, features - centred * features.mean(axis=0))


def stored_shares() -> pd.DataFrame:
    """The SLP share of each stored comparison, as measured and with the mean feature removed."""
    keys = ["model", "score", "word", "relation"]
    return pd.DataFrame(
        dict(zip(keys, key, strict=True))
        | {
            name: _report(_NORTH, np.stack(list(rows.gram)), name == "centred").equivariant_share
            for name in ("share", "centred")
        }
        for key, rows in stored("report_cards").groupby(keys, sort=False)
    )


def cosine_grids() -> go.Figure:
    """The chequerboards that SLP asks for, beside SmolLM2's cosines under both scores."""
    families = _NORTH.family_rows()
    order, signs = np.concatenate(families), _NORTH.family_signs()
    outlines = [box(4 * place, 4 * place, 4, 4) for place in range(len(families))]
    grams = {"What SLP asks, inside the boxes": signs @ signs.T}
    grams |= {f"Measured: {score}": stored_gram(score) for score in ("cloze", "yes or no")}
    panels: list[Panel] = []
    for title, gram in grams.items():
        lengths = np.sqrt(np.diag(gram))
        cosines = (gram / np.outer(lengths, lengths))[np.ix_(order, order)]
        axes = ("" if panels else "query", "query, family by family")
        panels.append(grid(title, cosines, axes=axes, limit=1, over=outlines))
    title = f"{short_name(SMALL)}, stored: cosines of all {len(order)} queries (blue is +1, orange is −1)"
    return arrange(panels, height=370, gap=0.04, title=title, margin={"t": 80, "b": 30})


def explore_card(
    chooser: ModelChooser, algebra: RelationAlgebra, wordings: Mapping[str, Sequence[Query]]
) -> Explorer | go.Figure:
    """The report card for each way to score `algebra.queries`."""
    wordings = {score: list(queries) for score, queries in wordings.items()}

    @per_model
    def gram(probe: GradientProbe, score: str, word: str) -> np.ndarray:
        queries: list[Any] = [(text.replace(" not ", f" {word} "), *rest) for text, *rest in wordings[score]]
        return probe.gram(queries)

    def card(report: SLPReport, title: str) -> go.Figure:
        return report_card(report).update_layout(title_text=plain(title), margin_t=80, height=380)

    def draw(probe: GradientProbe, score: str, centred: bool, also: bool) -> tuple[go.Figure, str]:
        report = _report(algebra, gram(probe, score, "also" if also else "not"), centred)
        caption = f"{report.equivariant_share:.1%} of the squared length has the symmetry that SLP requires."
        return card(report, f"{name_of(probe)}, {score}"), caption

    return chooser.explore(
        draw,
        lambda: card(_report(_NORTH, stored_gram("yes or no"), False), f"{short_name(SMALL)}, yes or no"),
        score=choice("score", list(wordings)),
        centred=toggle("remove the mean feature"),
        also=toggle("“also” in place of “not”"),
    )


def share_dots() -> go.Figure:
    """The SLP share of each stored comparison, under four readings, against chance."""
    readings = {
        "cloze": ("cloze", "not", "share"),
        "<b>yes or no</b>": ("yes or no", "not", "share"),
        "… with the mean removed": ("yes or no", "not", "centred"),
        "… and “also” for “not”": ("yes or no", "also", "centred"),
    }
    panels: list[Panel] = []
    for model, shares in stored_shares().groupby("model", sort=False):
        chance = line([(0.25, -0.5), (0.25, len(readings) - 0.5)], GREY, dash="dot")
        traces: list[Spec] = [{**chance, "name": "chance", "showlegend": not panels}]
        for place, (score, word, column) in enumerate(readings.values()):
            rows = shares[(shares.score == score) & (shares.word == word)]
            dots = {"type": "scatter", "mode": "markers", "showlegend": not panels and not place}
            each = {"x": rows[column], "y": place + np.linspace(-0.2, 0.2, len(rows)), "text": rows.relation}
            each |= {
                "marker": {"color": BLUE, "size": 8},
                "hovertemplate": "%{text}: %{x:.2%}<extra></extra>",
            }
            mean: Spec = {"x": [rows[column].mean()], "y": [place], "hovertemplate": "%{x:.2%}"}
            mean |= {"marker": {"color": ORANGE, "symbol": "line-ns-open", "size": 26, "line_width": 3}}
            traces += [{**dots, **mean, "name": "mean"}, {**dots, **each, "name": "a relation"}]
        x = {"title": "share (SLP needs 100%)", "range": [-0.015, 0.3], "tickformat": ".0%", "dtick": 0.05}
        y = {"tickvals": list(range(len(readings))), "ticktext": list(readings), "showticklabels": not panels}
        y |= {"range": [len(readings) - 0.5, -0.5], "zeroline": False}
        panels.append(Panel(short_name(model), traces, x, y))
    title = "Stored: the share of the gradients that has the symmetry of SLP"
    return arrange(panels, height=380, title=title, margin={"t": 80, "b": 80})


def _family_cases() -> Iterator[tuple[np.ndarray]]:
    yield (np.eye(4),)
    random = np.random.default_rng(0)
    for signs in ([1, -1, 1, -1], [1, 1, 1, 1], [1, -1, -1, 1], [2, 0, 1, -1]):
        features = np.outer(signs, random.normal(size=6)) + 0.3 * random.normal(size=(4, 6))
        yield (features @ features.T,)


def _family_share(gram: np.ndarray) -> float:
    """By `check_slp` itself, on an algebra in which every family has these four features."""
    features = np.zeros((len(_NORTH.queries), len(gram)))
    part = features_from_gram(gram)
    for rows in _NORTH.family_rows():
        features[rows, : part.shape[1]] = part
    return check_slp(_NORTH, features).equivariant_share


share_exercise = Exercise(_family_cases, _family_share)
