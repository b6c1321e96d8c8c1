"""Figures and exercises for the lesson on Theorem 2."""

from collections.abc import Iterator

import numpy as np
import plotly.graph_objects as go

from lpakit.algebra import (
    CAST,
    Factorization,
    ParitySplit,
    example_algebra,
    factorize,
    random_slp_features,
    split_by_parity,
)
from lpakit.views.exercise import Exercise
from lpakit.views.explorer import Explorer, View, slider, toggle
from lpakit.views.marks import signed_bars
from lpakit.views.panels import Panel, arrange, grid, tables
from lpakit.views.theme import signed


def halves_picture(table: np.ndarray, even: np.ndarray, odd: np.ndarray) -> go.Figure:
    """A (head, tail) table beside its two halves."""
    titles = ["parent_of", "= even: are they parent and child?", "+ odd: which is the parent?"]
    panels = tables(CAST[: len(table)], titles, [table, even, odd], limit=np.abs(table).max())
    return arrange(panels, height=300)


def _draw_term(pair: float, relation: float) -> View:
    parents = example_algebra(4).relations["parent_of"].matrix.astype(float)
    u = np.sqrt(1 - pair) * (parents + parents.T) + np.sqrt(pair) * (parents - parents.T)
    v = np.sqrt(1 - relation) * np.array([1, 1]) + np.sqrt(relation) * np.array([1, -1])
    told, retold = u * v[0], u.T * v[1]
    context = tables(CAST[:4], ["u(h, t)"], [u], limit=1.5)
    y = {"title_text": "v", "range": [-1.6, 1.6], "dtick": 1}
    signs = Panel("v(r)", [signed_bars(v, ["parent_of", "child_of"])], y=y)
    titles = ["u(h, t) × v(parent_of)", "u(t, h) × v(child_of)", "their difference"]
    sides = tables(CAST[:4], titles, [told, retold, told - retold], limit=2)
    gap = np.abs(told - retold).max()
    verdict = "agree on every pair" if gap < 1e-9 else f"differ by up to {gap:.2f}"
    figure = arrange([*context, signs], sides, height=500)
    return figure, f"parent_of(h, t) and child_of(t, h) {verdict}."


def explore_term() -> Explorer:
    """One term u × v, with each factor anywhere from even to odd."""
    return Explorer(
        _draw_term,
        pair=slider("odd share of u", 0, 1, 1, 0.25),
        relation=slider("odd share of v", 0, 1, 0, 0.25),
    )


def _shares(split: ParitySplit, title: str) -> Panel:
    shares = np.reshape(list(split.shares.values()), (2, 2))
    text = [[f"{share:.0%}" for share in row] for row in shares]
    colours = np.sqrt(shares) * [[1, -1], [-1, 1]]
    panel = grid(title, colours, ["even", "odd"], ["even", "odd"], ("pair", "relation"), limit=1, text=text)
    panel.traces[0].update(textfont_size=18, hovertemplate=None, hoverinfo="skip")
    return panel


def _draw_parts(converse: float, noise: float, count: int) -> View:
    algebra = example_algebra(count)
    features = random_slp_features(algebra, 200)
    features[[query.relation.endswith("child_of") for query in algebra.queries]] *= converse
    features += noise * np.random.default_rng(1).normal(size=features.shape) / np.sqrt(200)
    split = split_by_parity(algebra, features)
    first = features[:, 0].reshape(algebra.shape).swapaxes(0, 1)[[0, 2]]
    panels = tables(algebra.entities, ["parent_of", "child_of"], first, limit=np.abs(first).max())
    caption = f"The mismatched parts hold {split.mismatch:.0%} of the squared norm."
    return arrange([*panels, _shares(split, "Share of each part")], gap=0.1, height=310), caption


def explore_parts() -> Explorer:
    """The four parity parts of features that keep or break the converse rule."""
    return Explorer(
        _draw_parts,
        converse=slider("converse sign", -1, 1, 1, 0.25),
        noise=slider("noise", 0, 3, 0, 0.25),
        count=slider("entities", 2, 8, 4),
    )


def _draw_rebuild(odd: bool, even: bool, count: int, **shapes: bool) -> View:
    algebra = example_algebra(count)
    features = random_slp_features(algebra, 2 * count**2)
    truth = np.array([1 if algebra.is_true(query) else -1 for query in algebra.queries])
    parameters = np.linalg.lstsq(features, truth)[0]
    blocks = factorize(algebra, features)
    wanted = dict(zip(blocks.multiplicities, shapes.values(), strict=True))
    kept = Factorization(b for b in blocks if wanted[b.shape] and (even if b.parity > 0 else odd))
    rebuilt = kept.reconstruct() if kept else np.zeros_like(features)
    scores = (rebuilt @ parameters).round(9)
    shown = scores.reshape(algebra.shape).swapaxes(0, 1)[[0, 2]]
    panels = tables(algebra.entities, ["scores of parent_of", "scores of child_of"], shown, limit=1)
    panels.append(_shares(split_by_parity(algebra, rebuilt), "Parts of the rebuilt features"))
    forth, back = (scores[algebra.index((h, "parent_of", t))] for h, t in [CAST[:2], CAST[1::-1]])
    caption = (
        f"{len(kept)} of {len(blocks)} blocks, with {sum(block.dimension for block in kept)} of {count**2} "
        f"dimensions. parent_of(Ann, Bo) scores {signed(forth)}, and parent_of(Bo, Ann) scores {signed(back)}."
    )
    return arrange(panels, gap=0.1, height=310), caption


def explore_rebuild() -> Explorer:
    """Rebuild a model's features from some of their blocks, and see what it still knows."""
    return Explorer(
        _draw_rebuild,
        odd=toggle("odd blocks", True),
        even=toggle("even blocks", True),
        averages=toggle("[n] averages", True),
        entities=toggle("[n−1, 1] entities", True),
        pairs=toggle("[n−2, 2] pairs", True),
        ordered_pairs=toggle("[n−2, 1, 1] ordered pairs", True),
        count=slider("entities", 4, 8, 5),
    )


def _two_tables() -> Iterator[tuple]:
    random = np.random.default_rng(0)
    for count in (2, 3, 4, 5):
        yield tuple(4.0 * random.integers(-2, 3, (2, count, count)))


def _part(parent: np.ndarray, child: np.ndarray, key: tuple[int, int]) -> np.ndarray:
    algebra = example_algebra(len(parent))
    column = np.stack([parent, -parent, child, -child], axis=1).reshape(-1, 1)
    return split_by_parity(algebra, column).parts[key].reshape(algebra.shape)[:, 0]


def _child_table(even: np.ndarray, odd: np.ndarray) -> np.ndarray:
    return (even + odd).T


def _halves() -> Iterator[tuple]:
    for first, second in _two_tables():
        yield first + first.T, second - second.T


completion_exercise = Exercise(_halves, _child_table)
projection_exercise = Exercise(_two_tables, lambda parent, child: _part(parent, child, (-1, 1)))
