"""Figures and exercises of the lesson on building models that propagate."""

from collections.abc import Iterator, Mapping
from functools import cache, partial
from itertools import product

import numpy as np
import pandas as pd
from scipy.linalg import orth
from scipy.special import expit, logit
from torch import nn

from lpakit.algebra import Query, RelationAlgebra, check_slp, example_algebra
from lpakit.gradients.toy_updates import edit, gradient_features, logits
from lpakit.gradients.toys import Factorized
from lpakit.views.exercise import Exercise
from lpakit.views.explorer import Explorer, View, choice, slider
from lpakit.views.marks import Spec, curve, dots
from lpakit.views.panels import Panel, arrange
from lpakit.views.report_card import report_card
from lpakit.views.theme import BLUE, FAINT, GREEN, GREY, ORANGE, PINK, RED, SIGNED, UNSIGNED, plain, signed

EDITS = [Query("Ann", "parent_of", "Di"), Query("Ed", "parent_of", "Bo"), Query("Bo", "friend_of", "Ed")]
SECOND_HOPS = {("Ann", "Di"): "Ed", ("Bo", "Ed"): "Flo", ("Ed", "Bo"): "Cy"}
WIDTHS = range(1, 9)
_DOWN = {"autorange": "reversed", "showgrid": False, "ticklabelstandoff": 6}


def _unrelated(algebra: RelationAlgebra) -> np.ndarray:
    """(query, query): whether the two are in different families."""
    signs = algebra.family_signs()
    return signs @ signs.T == 0


def _responses(features: np.ndarray) -> np.ndarray:
    """(edited, other): the first-order change of the other's score, when the edited one's rises by 1."""
    gram = features @ features.T
    return gram / gram.diagonal()[:, None]


def summarize(algebra: RelationAlgebra, models: Mapping) -> pd.DataFrame:
    """For each model, its share of the stated facts known, and its mean first-order response to an edit.

    `likeness` is the mean absolute cosine between features of different families.
    """
    queries = np.arange(len(algebra.queries))
    negated, turned = algebra.rows(negate=True), algebra.rows(reverse=True)
    facts = [algebra.is_true(query) and not query.relation.startswith("not_") for query in algebra.queries]
    rows = {}
    for name, model in models.items():
        responses = _responses(gradient_features(algebra, model))
        rows[name] = {
            "facts known": np.mean(logits(algebra, model)[facts] > 0),
            "negation": responses[queries, negated].mean(),
            "converse": responses[queries, turned][turned != queries].mean(),
            "worst unrelated": np.abs(responses * _unrelated(algebra)).max(axis=1).mean(),
            "likeness": np.sqrt(responses * responses.T)[_unrelated(algebra)].mean(),
        }
    return pd.DataFrame(rows).T


def _bars(names: list[str], values: np.ndarray, colours: list[str]) -> Spec:
    text = {"text": [signed(value) for value in values], "textposition": "outside", "cliponaxis": False}
    return {"type": "bar", "orientation": "h", "x": values, "y": names, "marker": {"color": colours}, **text}


def _grid(title: str, algebra: RelationAlgebra, values: np.ndarray, **scale: object) -> Panel:
    names = list(algebra.entities)
    cells = {"type": "heatmap", "z": values.round(3) + 0, "x": names, "y": names, "xgap": 2, "ygap": 2}
    axis = {"showgrid": False, "dtick": 1}
    heat = {**cells, **scale, "zmax": 1, "colorbar": {"thickness": 12, "nticks": 3}}
    return Panel(title, [heat], {**axis, "title": "tail"}, {**axis, **_DOWN, "title": "head"}, square=True)


def draw_edit(algebra: RelationAlgebra, models: Mapping[str, nn.Module], fact: int, rise: float) -> View:
    """One real gradient step in each model, and how the edited fact's family and the rest respond."""
    query = EDITS[fact]
    family = [algebra.index(member) for member in algebra.family(query)]
    names = ["the fact", "its negation", "its converse", "its negated converse", "worst unrelated fact"]
    panels: list[Panel] = []
    notes = []
    for name, model in models.items():
        change = (logits(algebra, edit(algebra, model, query, rise)) - logits(algebra, model)) / rise
        worst = int(np.abs(np.where(_unrelated(algebra)[family[0]], change, 0)).round(9).argmax())
        values, wanted = change[[*family, worst]], np.array([1, -1, 1, -1, 0])
        first = not panels
        traces = [
            {
                **_bars(names, wanted, [FAINT] * 5),
                "text": None,
                "name": "what logic asks",
                "showlegend": first,
            },
            {**_bars(names, values, [BLUE, ORANGE, BLUE, ORANGE, PINK]), "width": 0.45},
        ]
        reach = 1.75 * max(1, np.abs(values).max())
        x = {"title": "change ÷ intended rise", "range": [-reach, reach], "tickvals": [-1, 0, 1]}
        panels.append(Panel(plain(name), traces, x, {**_DOWN, "showticklabels": first}))
        notes.append(f"{name}: the unrelated fact that moves most is {algebra.queries[worst]}.")
    return arrange(panels, height=360, gap=0.03, barmode="overlay"), "\n".join(notes)


def explore_edits(algebra: RelationAlgebra, models: Mapping[str, nn.Module]) -> Explorer:
    return Explorer(
        partial(draw_edit, algebra, dict(models)),
        fact=choice("teach it that", [(str(query), index) for index, query in enumerate(EDITS)]),
        rise=slider("intended rise of the logit", 0.1, 10, 0.1, 0.1),
    )


def explore_report_cards(algebra: RelationAlgebra, models: Mapping[str, nn.Module]) -> Explorer:
    reports = {name: check_slp(algebra, gradient_features(algebra, model)) for name, model in models.items()}
    return Explorer(lambda name: report_card(reports[name], name), name=choice("model", list(reports)))


def draw_penalty(summary: pd.DataFrame, cosines: dict[float, np.ndarray], strength: float) -> View:
    """The negation cosines at one strength of the penalty, and what each strength buys and costs."""
    counts, edges = np.histogram(cosines[strength].clip(-1, 1), bins=40, range=(-1, 1))
    histogram = {"type": "bar", "x": (edges[1:] + edges[:-1]) / 2, "y": counts, "marker": {"color": ORANGE}}
    strengths, here = [f"{value:g}" for value in summary.index], summary.loc[strength]
    curves = []
    for column, name, colour, symbol in [
        ("facts known", "share of facts known", BLUE, "circle"),
        ("worst unrelated", "move of the worst unrelated fact", PINK, "x"),
        ("negation", "move of the negation", ORANGE, "diamond"),
    ]:
        sizes = np.where(summary.index == strength, 15, 7)
        marker = {"symbol": symbol, "size": sizes, "opacity": 1, "line": {"width": 0}}
        curves.append(
            curve(
                strengths, summary[column].to_numpy(), colour, name=name, mode="lines+markers", marker=marker
            )
        )
    picture = arrange(
        [
            Panel(
                f"Every query, at λ = {strength:g}",
                [histogram],
                {"title": "cosine of φ(q) and φ(¬q)", "range": [-1.05, 1.05]},
                {"title": "queries"},
            ),
            Panel(
                "What it buys and what it costs",
                curves,
                {"title": "strength λ", "type": "category"},
                {"title": "share, or move when a score rises by 1", "range": [-1.15, 1.15]},
            ),
        ],
        height=400,
        gap=0.12,
    )
    return picture, (
        f"This model knows {here['facts known']:.0%} of the facts. When an edit raises a score by 1, "
        f"on average its negation moves by {signed(here['negation'])}, its converse by "
        f"{signed(here['converse'])}, and the worst unrelated fact by {here['worst unrelated']:.2f}."
    )


def explore_penalty(algebra: RelationAlgebra, models: Mapping[float, nn.Module]) -> Explorer:
    cosines = {}
    for strength, model in models.items():
        features = gradient_features(algebra, model)
        cosines[strength] = _cosines(features, algebra.rows(negate=True))
    return Explorer(
        partial(draw_penalty, summarize(algebra, models), cosines),
        strength=choice("strength λ", [(f"{strength:g}", strength) for strength in models]),
    )


@cache
def _reachable(count: int, width: int) -> np.ndarray:
    """An orthonormal basis (queries, rank) of the score changes open to a factorized model."""
    algebra = example_algebra(count, friends=True)
    return orth(gradient_features(algebra, Factorized(algebra, width)), rcond=1e-9)


def draw_width(width: int, count: int) -> View:
    """The features' rank at each width, and the closest that a step comes to editing one family alone."""
    algebra = example_algebra(count, friends=True)
    signs, basis = algebra.family_signs(), _reachable(count, width)
    wanted = signs @ signs[algebra.index(("Ann", "parent_of", "Bo"))]
    best = (basis @ (basis.T @ wanted)).reshape(algebra.shape)[:, 0]
    rank, families = basis.shape[1], signs.shape[1]
    ranks = [_reachable(count, other).shape[1] for other in WIDTHS]
    curves = [
        curve([0.5, 8.5], [families] * 2, GREY, "dash", name="families"),
        curve(list(WIDTHS), ranks, BLUE, name="rank of the features", mode="lines+markers"),
        dots([width], [rank], BLUE, size=15),
    ]
    axes = {"title": "width d", "dtick": 1}, {"title": "dimensions", "range": [0, 1.1 * families]}
    picture = arrange(
        [
            Panel("Is there room for every family?", curves, *axes),
            _grid(
                "Best try at parent_of(Ann, Bo) alone",
                algebra,
                best / np.abs(best).max(),
                colorscale=SIGNED,
                zmin=-1,
            ),
        ],
        height=400,
        gap=0.12,
    )
    verdict = "each can be edited alone" if rank == families else "some cannot be edited alone"
    return picture, f"{families} families have {rank} dimensions between them, so {verdict}."


def explore_width() -> Explorer:
    return Explorer(
        draw_width, width=slider("width d", WIDTHS[0], WIDTHS[-1], 4), count=slider("people n", 3, 7, 6)
    )


def beliefs(algebra: RelationAlgebra, model: nn.Module, relation: str) -> np.ndarray:
    """(head, tail): the model's probability for each pair."""
    return expit(logits(algebra, model)).reshape(algebra.shape)[:, list(algebra.relations).index(relation)]


def two_hops(first: np.ndarray, second: np.ndarray) -> np.ndarray:
    """The chance that some path leads from each head to each tail, if the paths were independent."""
    return 1 - np.prod(1 - first[:, :, None] * second[None, :, :], axis=1)


def draw_two_hops(algebra: RelationAlgebra, model: nn.Module, target: float, path: int) -> View:
    """What teaching a first hop does to a stored two-hop relation, and to one computed from the hops."""
    (head, middle), tail = list(SECOND_HOPS.items())[path]
    query, before = Query(head, "parent_of", middle), logits(algebra, model)
    edited = edit(algebra, model, query, logit(target) - before[algebra.index(query)], steps=30)
    h, m, t = map(algebra.entities.index, (head, middle, tail))
    parent, stored = beliefs(algebra, edited, "parent_of"), beliefs(algebra, edited, "grandparent_of")
    values = {
        f"{query}<br><b>taught</b>": parent[h, m],
        f"parent_of({middle}, {tail})<br><b>known before</b>": parent[m, t],
        f"grandparent_of({head}, {tail})<br><b>stored</b>": stored[h, t],
        f"grandparent_of({head}, {tail})<br><b>computed</b>": two_hops(parent, parent)[h, t],
    }
    bars = _bars(list(values), np.array(list(values.values())), [BLUE, BLUE, RED, GREEN])
    bars["text"] = [f"{value:.2f}" for value in values.values()]
    picture = arrange(
        [
            Panel("After the edit", [bars], {"title": "probability", "range": [0, 1.19]}, _DOWN),
            _grid("Its belief in parent_of", algebra, parent, colorscale=UNSIGNED, zmin=0),
        ],
        height=340,
        gap=0.12,
    )
    flipped = (logits(algebra, edited) > 0) != (before > 0)
    others = sum(flipped[rows[0]] for rows in algebra.family_rows() if algebra.index(query) not in rows)
    return picture, f"Other families whose truth the edit has flipped: {others}."


def explore_two_hops(algebra: RelationAlgebra, model: nn.Module) -> Explorer:
    paths = [(f"parent_of({head}, {middle})", index) for index, (head, middle) in enumerate(SECOND_HOPS)]
    return Explorer(
        partial(draw_two_hops, algebra, model),
        target=slider("teach up to probability", 0.05, 0.95, 0.95, 0.05),
        path=choice("first hop", paths),
    )


def _cosines(features: np.ndarray, negated: np.ndarray) -> np.ndarray:
    units = features / np.linalg.norm(features, axis=1, keepdims=True)
    return np.sum(units * units[negated], axis=1)


def _penalty_cases() -> Iterator[tuple[np.ndarray, np.ndarray]]:
    yield np.array([[2.0, 0.0], [-3.0, 0.0]]), np.array([1, 0])
    for features in np.random.default_rng(0).normal(size=(3, 4, 3)):
        yield features, np.array([2, 3, 0, 1])


def _score_cases() -> Iterator[tuple]:
    rng = np.random.default_rng(0)
    for negated, converse in [*product([False, True], repeat=2)] * 2:
        yield rng.integers(1, 4, 2), rng.integers(-5, 6, (2, 2)), rng.integers(-3, 4, 2), negated, converse


def _score(head: np.ndarray, matrix: np.ndarray, tail: np.ndarray, negated: bool, converse: bool) -> float:
    left, right = (tail, head) if converse else (head, tail)
    return float((-1) ** negated * np.sum(matrix * np.outer(left, right)))


def _hop_cases() -> Iterator[tuple[np.ndarray, np.ndarray]]:
    yield np.full((2, 2), 0.5), np.ones((2, 2))
    yield from map(tuple, np.random.default_rng(0).uniform(size=(3, 2, 3, 3)))


penalty_exercise = Exercise(_penalty_cases, lambda *arguments: np.mean(1 + _cosines(*arguments)))
score_exercise = Exercise(_score_cases, _score)
two_hop_exercise = Exercise(_hop_cases, two_hops)
