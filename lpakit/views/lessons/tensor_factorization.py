"""Figures and exercises for the lesson on Theorem 1 and the group theory beneath it."""

from collections.abc import Iterator
from itertools import permutations

import numpy as np
import plotly.graph_objects as go
from scipy.linalg import helmert

from lpakit.algebra import CAST, Query, example_algebra, factorize, random_slp_features, rho
from lpakit.views.exercise import Exercise
from lpakit.views.explorer import Explorer, View, choice, slider
from lpakit.views.marks import arrows, box, labels, line, signed_bars
from lpakit.views.panels import Panel, arrange, grid, sketch, tables
from lpakit.views.theme import BLUE, COLOURS, GREEN, GREY, ORANGE, PINK, plain

# Where each renaming sends Ann, Bo and Cy.
_RENAMINGS: dict[str, tuple[int, ...]] = {
    "nothing": (0, 1, 2),
    "Ann↔Bo": (1, 0, 2),
    "Bo↔Cy": (0, 2, 1),
    "Ann↔Cy": (2, 1, 0),
    "forward": (1, 2, 0),
    "back": (2, 0, 1),
}


def _draw_group(first: str, second: str) -> View:
    names, name_of = list(_RENAMINGS), {images: name for name, images in _RENAMINGS.items()}
    table = [[name_of[tuple(b[i] for i in a)] for b in _RENAMINGS.values()] for a in _RENAMINGS.values()]
    row, column = names.index(first), names.index(second)
    traces = [labels([(x, y) for y in range(3)], CAST[:3]) for x in range(3)]
    for start, colour in enumerate(COLOURS[:3]):
        middle = _RENAMINGS[first][start]
        ends = [((0.15, start), (0.85, middle)), ((1.15, middle), (1.85, _RENAMINGS[second][middle]))]
        traces.append(arrows(ends, colour, 3))
    traces.append(labels([(0.5, -0.5), (1.5, -0.5)], [f"first: {first}", f"then: {second}"]))
    wires = sketch("Follow each name", traces, (-0.2, 2.2), (2.5, -0.9))
    chosen = np.outer(np.eye(6)[row], np.eye(6)[column])
    products = grid(
        "Every pair of renamings",
        chosen,
        names,
        names,
        ("first", "then"),
        limit=1,
        text=table,
        square=False,
        width=1.3,
    )
    products.traces[0]["textfont_size"] = 12
    caption = f"{first}, then {second}: {table[row][column]}. In the other order: {table[column][row]}."
    return arrange([wires, products], height=320, gap=0.12, margin={"l": 10}), caption


def explore_group() -> Explorer:
    """Do one renaming after another."""
    options = list(_RENAMINGS)
    return Explorer(
        _draw_group, first=choice("first", options, "Ann↔Bo"), second=choice("then", options, "Bo↔Cy")
    )


def commuting_square(query: Query, renamed: Query, feature: np.ndarray, image: np.ndarray) -> go.Figure:
    """Two queries above their features, with a renaming along the top and its matrix along the bottom."""
    limit = np.abs([feature, image]).max()
    traces = [labels([(0, 1), (1, 1)], [f"<b>{plain(name)}</b>" for name in (query, renamed)], BLUE)]
    for x, vector in enumerate([feature, image]):
        strip = grid("", [vector], limit=limit).traces[0]
        traces.append(strip | {"x": x + np.linspace(-0.3, 0.3, len(vector) + 1), "y": [-0.1, 0.1]})
    across, down = [((0.34, y), (0.66, y)) for y in (0, 1)], [((x, 0.82), (x, 0.2)) for x in (0, 1)]
    words = ["rename by σ", "multiply by ρ(σ)", "feature", "feature"]
    traces += [arrows(across, GREEN), arrows(down, GREY)]
    traces.append(labels([(0.5, 1.15), (0.5, 0.15), (0.09, 0.52), (1.09, 0.52)], words))
    square = sketch("", traces, (-0.4, 1.4), (-0.2, 1.3))
    return arrange([square], height=200, margin=dict.fromkeys("tblr", 5))


def _draw_invariants(ann: float, bo: float, cy: float) -> View:
    vector = np.array([ann, bo, cy])
    mean, names = np.full(3, vector.mean()), CAST[:3]
    parts = {"your vector": vector, "= its average": mean, "+ the rest": vector - mean}
    panels = [
        Panel(title, [signed_bars(part, names)], y={"range": [-4.2, 4.2], "showticklabels": part is vector})
        for title, part in parts.items()
    ]
    panels[0].y["title_text"] = "value"
    plane = helmert(3).T  # (entity, 2): orthonormal coordinates on the vectors that add up to zero
    images = vector[list(permutations(range(3)))] @ plane
    traces = [line([(0, 0), 5.5 * axis], GREY, 1, "dot") for axis in plane]
    traces += [
        labels([*(6.4 * plane)], names),
        arrows([((0, 0), image) for image in images[1:]], PINK),
        arrows([((0, 0), images[0])], GREEN, 3),
    ]
    panels.append(
        sketch("the rest, renamed in all six ways", traces, (-6, 6), (-6, 6), square=True, width=2.2)
    )
    rank = np.linalg.matrix_rank(images, tol=1e-9)
    caption = f"Every renaming leaves the average at {vector.mean():.2f}. The arrows span {rank} dimensions."
    return arrange(panels, height=340, gap=0.03, margin={"b": 30}), caption


def explore_invariants() -> Explorer:
    """Split a number for each of three people into the two parts that renaming never mixes."""
    return Explorer(
        _draw_invariants,
        ann=slider("Ann", -3, 3, 3, 0.5),
        bo=slider("Bo", -3, 3, 1.5, 0.5),
        cy=slider("Cy", -3, 3, -2, 0.5),
    )


def _draw_blocks(move: str, count: int, sign: int) -> View:
    algebra = example_algebra(count)
    names = algebra.entities
    images = {
        "swap Ann and Bo": (names[1], names[0], *names[2:]),
        "everyone forward": (*names[1:], names[0]),
        "reverse the order": names[::-1],
        "nothing": names,
    }
    features = random_slp_features(algebra, seed=3)
    matrix = rho(algebra, features, dict(zip(names, images[move], strict=True)), sign)
    blocks = factorize(algebra, features)
    unscrambled = np.linalg.solve(blocks.basis.T, matrix @ blocks.basis.T)
    sizes = np.array([block.dimension for block in blocks])
    starts = sizes.cumsum() - sizes
    outlines = [box(start, start, size, size, GREEN) for start, size in zip(starts, sizes, strict=True)]
    panels = [
        grid(
            "ρ in the model's coordinates", matrix, axes=("output", "input"), limit=np.abs(matrix).max() / 2
        ),
        grid("ρ in block coordinates", unscrambled, axes=("output", "input"), limit=1, over=outlines),
    ]
    shapes = [str(list(block.shape)) for block in blocks]
    # The two averages come first and are one row each, so they share a label.
    centres = [0.5, *(starts + (sizes - 1) / 2)[2:]]
    panels[1].y.update(tickvals=centres, ticktext=shapes[1:], showticklabels=True, side="right")
    panels[1].y["title"]["text"] = "shape"
    caption = f"{len(matrix)} dimensions split into {len(blocks)} blocks: {' + '.join(map(str, sizes))}."
    return arrange(panels, height=420, margin={"r": 80}), caption


def explore_blocks() -> Explorer:
    """One matrix of the representation, before and after the change of basis."""
    return Explorer(
        _draw_blocks,
        move=choice("renaming", ["everyone forward", "swap Ann and Bo", "reverse the order", "nothing"]),
        count=slider("entities", 2, 8, 4),
        sign=slider("sign ε (−1 negates)", -1, 1, 1, 2),
    )


def shape_gallery(table: np.ndarray) -> go.Figure:
    """A (head, tail) table of scores for parent_of, as the sum of its parts in the blocks of each shape."""
    algebra = example_algebra(len(table))
    blocks = factorize(algebra, algebra.family_signs())
    parts = dict.fromkeys(blocks.multiplicities, np.zeros(table.shape))
    for block in blocks:
        scores = (block.features() @ table.ravel()).reshape(algebra.shape)
        parts[block.shape] = parts[block.shape] + scores[:, 0]
    titles = ["a table", *(f"{'+' if place else '='} {list(shape)}" for place, shape in enumerate(parts))]
    panels = tables(algebra.entities, titles, [table, *parts.values()], limit=0.6 * np.abs(table).max())
    return arrange(panels, height=230, gap=0.025)


def _draw_factors(number: int, count: int, coordinate: str) -> View:
    algebra = example_algebra(count)
    block = factorize(algebra, random_slp_features(algebra))[number - 1]
    place = 0 if coordinate == "first" else -1
    u = block.u[:, :, place] / np.abs(block.u[:, :, place]).max()
    product = block.coordinates()[:, place].reshape(algebra.shape).swapaxes(0, 1)
    relations = list(algebra.relations)
    context = tables(algebra.entities, ["u(h, t): knows only the pair"], [u], limit=1)[0]
    y = {"title_text": "v", "range": [-1.2, 1.2], "dtick": 1}
    signs = Panel("v(r): knows only the relation", [signed_bars(block.v, relations)], y=y, width=1.6)
    products = tables(algebra.entities, [f"u × v({name})" for name in relations], product)
    figure = arrange([context, signs], products, height=540, gap=0.04)
    return figure, f"{block!r}."


def explore_factors() -> Explorer:
    """The two factors of one block, and their product."""
    return Explorer(
        _draw_factors,
        number=slider("block", 1, 7, 4),
        count=slider("entities", 4, 8, 4),
        coordinate=choice("coordinate of the block", ["first", "last"]),
    )


def proof_map() -> go.Figure:
    """The chain of reasons from SLP to Theorem 1."""
    steps = [
        ("SLP", "dependencies are<br>only logical", "Lemma 3", BLUE),
        ("renaming", "keeps every<br>dependency", "Lemmas 4, 5", GREEN),
        ("matrices", "so it acts linearly<br>on features", "Lemmas 6, 7", GREEN),
        ("blocks", "one basis splits<br>all those matrices", "Maschke, Lemma 8", PINK),
        ("factors", "pair × relation<br>in each block", "Lemma 9", ORANGE),
    ]
    traces = [arrows([((x + 0.3, 1), (x + 0.7, 1)) for x in range(len(steps) - 1)], GREY)]
    for x, (name, reason, source, colour) in enumerate(steps):
        traces += [
            labels([(x, 1)], [f"<b>{name}</b>"], colour),
            labels([(x, 0.3), (x, -0.4)], [reason, f"<i>{source}</i>"]),
        ]
    return arrange(
        [sketch("", traces, (-0.5, 4.5), (-0.7, 1.3))], height=140, margin=dict.fromkeys("tblr", 5)
    )


def _renamed_features() -> Iterator[tuple]:
    for count in (2, 3, 4):
        algebra = example_algebra(count)
        features, names = random_slp_features(algebra), algebra.entities
        yield features, features[algebra.rows(dict(zip(names, (*names[1:], names[0]), strict=True)))]


def _factors() -> Iterator[tuple]:
    random = np.random.default_rng(0)
    for terms, count, relations, dimension in [(1, 2, 2, 1), (2, 2, 2, 2), (3, 3, 4, 2)]:
        yield (
            random.integers(-3, 4, (terms, count, count, dimension)),
            random.integers(-2, 3, (terms, relations)),
        )


def _sum_of_products(u: np.ndarray, v: np.ndarray) -> np.ndarray:
    return np.tensordot(v, u, (0, 0)).swapaxes(0, 1)


recovery_exercise = Exercise(
    _renamed_features, lambda features, renamed: np.linalg.lstsq(features, renamed)[0].T
)
binding_exercise = Exercise(_factors, _sum_of_products)
