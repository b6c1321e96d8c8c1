"""Figures and exercises for the lesson on Systematic Linear Propagation."""

from collections.abc import Iterator

import numpy as np
import plotly.graph_objects as go

from lpakit.algebra import RelationAlgebra, check_slp, example_algebra, random_slp_features, split_kernel
from lpakit.views.exercise import Exercise
from lpakit.views.explorer import Explorer, View, choice, slider
from lpakit.views.marks import Spec, arrows, box, dots, labels, line
from lpakit.views.panels import Panel, arrange, grid, sketch
from lpakit.views.theme import BLUE, GREEN, GREY, ORANGE, RED


def _features(
    algebra: RelationAlgebra, dimension: int, negation: float = -1, converse: float = 1, noise: float = 0
) -> np.ndarray:
    """A random vector for each family, handed to its members with the given signs, plus noise."""
    random, families = np.random.default_rng(2), algebra.family_rows()
    vectors = random.normal(size=(dimension, len(families))).T
    features = noise * np.random.default_rng(1).normal(size=(dimension, len(algebra.queries))).T
    for rows, vector in zip(families, vectors, strict=True):
        features[rows] += np.outer([1, negation, converse, negation * converse], vector)
    return features / np.sqrt(dimension)


def _by_family(algebra: RelationAlgebra) -> list[int]:
    return [row for rows in algebra.family_rows() for row in rows]


def _draw_updates(negation: float, noise: float) -> View:
    algebra = example_algebra(3)
    features = _features(algebra, 12, negation, noise=noise)
    changes = (
        features @ np.random.default_rng(0).normal(size=(12, 200)) / np.linalg.norm(features, axis=1).max()
    )
    query = ("Ann", "parent_of", "Bo")
    others = [
        ("Its negation", algebra.negate(query), -1),
        ("Its reversal", algebra.reverse(query), 1),
        ("Another family", algebra.queries[algebra.index(("Bo", "parent_of", "Cy"))], 0),
    ]
    panels, mine = [], changes[algebra.index(query)]
    for title, other, slope in others:
        traces = [dots(mine, changes[algebra.index(other)], BLUE, size=5, opacity=0.7, hoverinfo="skip")]
        if slope:
            traces.insert(0, line([(-3, -3 * slope), (3, 3 * slope)], ORANGE, dash="dash"))
        x = {"title": {"text": "Δs of parent_of(Ann, Bo)", "standoff": 6}, "range": [-3, 3], "dtick": 2}
        y = {"title": {"text": f"Δs of {other}", "standoff": 2}, "range": [-3, 3], "dtick": 2}
        panels.append(Panel(title, traces, x, y, square=True))
    wrong = np.mean(mine * changes[algebra.index(others[0][1])] > 0)
    caption = f"{wrong:.0%} of these {len(mine)} updates move the fact and its negation the same way."
    return arrange(panels, height=320, gap=0.09), caption


def explore_updates() -> Explorer:
    """Many random updates at once, and what each does to a query and to three others."""
    return Explorer(
        _draw_updates,
        negation=slider("negation sign", -1, 1, -1, 0.25),
        noise=slider("noise", 0, 1.5, 0, 0.1),
    )


def product_picture(algebra: RelationAlgebra, vectors: np.ndarray) -> go.Figure:
    """Signs times family vectors, with the queries sorted by family."""
    order = _by_family(algebra)
    signs, names = algebra.family_signs()[order], [str(algebra.queries[row]) for row in order]
    count, dimension = vectors.shape
    panels = [
        grid("signs", signs, names, axes=("", "family"), width=count),
        sketch("", [labels([(0, 0.75)], ["×"], textfont={"size": 28})], (-1, 1), (-1, 1), width=3),
        grid("vectors", vectors, axes=("family", "coordinate"), limit=1.5, width=dimension),
        sketch("", [labels([(0, 0.75)], ["="], textfont={"size": 28})], (-1, 1), (-1, 1), width=3),
        grid("features", signs @ vectors, axes=("query", "coordinate"), limit=1.5, width=dimension),
    ]
    return arrange(panels, height=430, gap=0.02)


def _draw_conditions(negation: float, converse: float, noise: float, dimension: int, count: int) -> View:
    algebra = example_algebra(count)
    features = _features(algebra, dimension, negation, converse, noise)
    report = check_slp(algebra, features)
    unit = features[_by_family(algebra)]
    unit /= np.linalg.norm(unit, axis=1, keepdims=True).clip(1e-12)
    cosines = grid(
        "Cosines: blue +1, orange −1",
        unit @ unit.T,
        axes=("query, sorted by family", "query, sorted by family"),
        limit=1,
        over=[box(0, 0, 4, 4, GREEN)],
    )
    rules = {"negation": report.negation, "converse": report.converse, "independence": report.independence}
    bars: Spec = {
        "type": "bar",
        "x": list(rules),
        "y": [round(rule.error, 3) for rule in rules.values()],
        "text": ["✓ holds" if rule.holds else f"✗ {rule.error:.2f}" for rule in rules.values()],
        "textposition": "outside",
        "textfont": {"color": [GREEN if rule.holds else RED for rule in rules.values()], "size": 15},
        "marker_color": RED,
    }
    errors = Panel("How far each condition misses", [bars], y={"title_text": "error", "range": [0, 1.12]})
    verdict = "holds" if report else "fails"
    caption = f"SLP {verdict}. The {report.families} families span {report.rank} of {dimension} dimensions."
    return arrange([cosines, errors], height=370, gap=0.1), caption


def explore_conditions() -> Explorer:
    """Break each condition of SLP by itself."""
    return Explorer(
        _draw_conditions,
        negation=slider("negation sign", -1, 1, -1, 0.25),
        converse=slider("converse sign", -1, 1, 1, 0.25),
        noise=slider("noise", 0, 1, 0, 0.05),
        dimension=slider("dimensions", 1, 40, 12),
        count=slider("entities", 2, 6, 3),
    )


def _draw_kernel(missing: int, count: int) -> View:
    algebra = example_algebra(count)
    dimension = len(algebra.families()) - missing
    kernel, families = split_kernel(algebra, _features(algebra, dimension)), algebra.family_rows()
    # Rewritten so that each row ties one member of a family to its representative.
    within = [
        np.linalg.solve(part[:, rows[1:]], part) for part, rows in zip(kernel.within, families, strict=True)
    ]
    across = kernel.across / np.abs(kernel.across).max(axis=1, keepdims=True)
    basis = np.vstack([*within, across])[:, _by_family(algebra)]
    outlines = [box(3 * place, 4 * place, 3, 4) for place in range(len(families))]
    if len(across):
        outlines.append(box(len(basis) - len(across), 0, len(across), basis.shape[1], GREEN))
    axes = ("dependency", "weight on each query, sorted by family")
    members = ["q", "¬q", "rev", "¬rev"] * len(families) if count == 2 else []
    panel = grid(
        "A basis of the kernel", basis, columns=members, axes=axes, limit=1, over=outlines, square=False
    )
    caption = f"{len(families)} families in {dimension} dimensions. {kernel!r}"
    return arrange([panel], height=380), caption


def explore_kernel() -> Explorer:
    """Every linear dependency among the features, as the dimensions run short."""
    return Explorer(
        _draw_kernel, missing=slider("missing dimensions", 0, 3, 0), count=slider("entities", 2, 4, 2)
    )


def _draw_edit(selective: bool, overlap: float, count: int) -> View:
    algebra = example_algebra(count)
    families, target = algebra.families(), 1
    vectors = np.random.default_rng(4).normal(size=(len(families), 2 * len(families)))
    vectors /= np.linalg.norm(vectors, axis=1, keepdims=True)
    vectors = np.column_stack([np.sqrt(1 - overlap) * vectors, np.full(len(families), np.sqrt(overlap))])
    update = np.linalg.pinv(vectors)[:, target] if selective else vectors[target]
    features = algebra.family_signs() @ vectors
    changes = (features @ update)[_by_family(algebra)].round(6)
    inside = np.arange(len(changes)) // 4 == target
    bars = [
        {"type": "bar", "x": 1 + (np.flatnonzero(mask) - 1.5) / 4, "y": changes[mask], "width": 0.2}
        | {"name": name, "marker_color": colour}
        for name, mask, colour in [("the edited family", inside, BLUE), ("other families", ~inside, ORANGE)]
    ]
    x = {"title": {"text": "family (four queries each)", "standoff": 6}, "dtick": 1 if count < 5 else 5}
    scores = Panel("Every query's change", bars, x, {"title_text": "Δs", "range": [-1.1, 1.1]}, width=1.7)
    cosines = vectors @ vectors[target]
    nearest = np.argsort(np.abs(cosines))[-2]
    plane, triangle = np.linalg.qr(vectors[[target, nearest]].T)
    mine, other, step = np.array([*vectors[[target, nearest]], update]) @ plane * np.sign(triangle.diagonal())
    step *= 0.7 / np.linalg.norm(step)
    traces = [
        arrows([((0, 0), end)], colour, 3) for end, colour in [(mine, BLUE), (other, ORANGE), (step, GREEN)]
    ]
    traces += [
        line([-1.2 * other[::-1] * (1, -1), 1.2 * other[::-1] * (1, -1)], GREY, 1, "dot"),
        labels([mine + (0.05, 0)], ["edited family"], BLUE, textposition="middle right"),
        labels([other + (0, 0.05)], ["the family most like it"], ORANGE, textposition="top center"),
        labels([step - (0, 0.08)], ["Δθ"], GREEN, textposition="bottom center"),
    ]
    picture = sketch("Two of the features", traces, (-0.6, 1.9), (-1, 1.2), square=True)
    caption = (
        f"SLP {'holds' if check_slp(algebra, features) else 'fails'}. {families[target][0]} rises by "
        f"{changes[inside][0]:.2f}, and the largest change in another family is "
        f"{np.abs(changes[~inside]).max():.2f}. The update has length {np.linalg.norm(update):.2f}."
    )
    return arrange([picture, scores], height=360, margin={"l": 10}), caption


def explore_edit() -> Explorer:
    """Raise one fact, by its own gradient or by its dual vector."""
    return Explorer(
        _draw_edit,
        selective=choice("update along", [("the gradient", False), ("the dual vector", True)]),
        overlap=slider("shared direction", 0, 0.95, 0.3, 0.05),
        count=slider("entities", 2, 6, 3),
    )


def _spoilt_families() -> Iterator[tuple]:
    yield (np.array([[4.0, 0], [0, 0], [0, 4], [0, 0]]),)
    for dimension in (2, 3, 5):
        yield (np.random.default_rng(dimension).normal(size=(4, dimension)),)


def _nearest_family(family: np.ndarray) -> np.ndarray:
    signs = np.array([[1], [-1], [1], [-1]])
    return signs @ np.linalg.lstsq(signs, family)[0]


def _edits() -> Iterator[tuple]:
    yield np.array([[1.0, 0], [1, 1]]), np.array([1.0, 0])
    for count in (2, 3):
        algebra = example_algebra(count)
        vectors = random_slp_features(algebra, 12)[[rows[0] for rows in algebra.family_rows()]]
        yield vectors, np.eye(len(vectors))[1]
        yield vectors, np.linspace(-1, 1, len(vectors))


repair_exercise = Exercise(_spoilt_families, _nearest_family)
editing_exercise = Exercise(_edits, lambda vectors, wanted: np.linalg.lstsq(vectors, wanted)[0])
