"""Figures and exercises for the lesson on relation algebra."""

from collections.abc import Iterator
from itertools import product

import numpy as np
import plotly.graph_objects as go

from lpakit.algebra import CAST, Query, Relation, RelationAlgebra, example_algebra
from lpakit.views.exercise import Exercise
from lpakit.views.explorer import Explorer, View, choice, slider, toggle
from lpakit.views.marks import arrows, box, labels, line
from lpakit.views.panels import Panel, arrange, grid, sketch, tables
from lpakit.views.theme import BLUE, FAINT, GREEN, RED, plain

_EDGES = [("Bo", "Ann"), ("Cy", "Bo"), ("Ann", "Bo"), ("Bo", "Cy"), ("Ann", "Ann")]


def _network(relation: Relation) -> Panel:
    angles = np.pi / 2 + np.linspace(0, 2 * np.pi, len(relation.entities), endpoint=False)
    places = dict(zip(relation.entities, np.column_stack([np.cos(angles), np.sin(angles)]), strict=True))
    traces = [labels(list(places.values()), [plain(name) for name in places])]
    for head, tail in sorted(relation.pairs):
        start, end = places[head], places[tail]
        if head == tail:
            turn = np.linspace(-0.3, np.pi + 0.3, 20)
            loop = (start + (0, 0.25) + 0.2 * np.column_stack([np.cos(turn), np.sin(turn)])).tolist()
            traces += [line(loop, BLUE), arrows([(loop[-2], loop[-1])], BLUE)]
        else:
            aside = 0.05 * (end - start)[::-1] * (1, -1)
            traces.append(arrows([(start + aside, end + aside)], BLUE, trim=0.33))
    return sketch("r, as arrows", traces, (-1.2, 1.2), (-0.85, 1.55), square=True, width=1.3)


def _draw_operations(**edges: bool) -> View:
    r = Relation(CAST[:3], [edge for edge, kept in zip(_EDGES, edges.values(), strict=True) if kept])
    four = [r, r.negate(), r.converse(), r.converse().negate()]
    titles = ["r", "its negation", "its converse", "both at once"]
    grids = tables(r.entities, titles, [relation.matrix for relation in four], limit=1)
    symmetric = "r is its own converse" if r == r.converse() else "r differs from its converse"
    caption = f"{symmetric}, so the four grids show {len(set(four))} different relations."
    return arrange([_network(r), *grids], height=245, gap=0.045, margin={"l": 10}), caption


def explore_operations() -> Explorer:
    """Switch pairs on and off, and watch the negation and the converse follow."""
    switches = {f"{h}_{t}": toggle(f"{h} → {t}", h < t) for h, t in _EDGES}
    return Explorer(_draw_operations, button=None, **switches)


def explore_composition(*base: Relation) -> Explorer:
    """Chain any two of the relations, and follow the paths from one head."""
    names = base[0].entities

    def draw(first: Relation, second: Relation, head: str) -> View:
        row = {name: place for place, name in enumerate(names)}
        found = {tail: first.witnesses(second, head, tail) for tail in names}
        traces = [labels([(x, row[name]) for name in names], [*map(plain, names)]) for x in range(3)]
        used = [{(head, b) for links in found.values() for b in links}]
        used.append({(b, tail) for tail, links in found.items() for b in links})
        for x, (relation, colour) in enumerate([(first, BLUE), (second, GREEN)]):
            for pairs, shade, width in [(relation.pairs, FAINT, 2), (used[x], colour, 3)]:
                ends = [((x + 0.13, row[h]), (x + 0.87, row[t])) for h, t in sorted(pairs)]
                traces.append(arrows(ends, shade, width))
            traces.append(labels([(x + 0.5, -0.6)], [plain(relation.name)], colour))
        traces.append(
            labels(
                [(x, len(names) - 0.3) for x in range(3)], ["<i>head</i>", "<i>witness</i>", "<i>tail</i>"]
            )
        )
        paths = sketch(f"Two steps from {plain(head)}", traces, (-0.2, 2.2), (len(names), -1), width=1.4)
        counts = np.array([[len(first.witnesses(second, h, t)) for t in names] for h in names])
        result = grid(
            f"{plain(first.name)} ; {plain(second.name)}",
            counts > 0,
            names,
            names,
            ("head", "tail"),
            limit=1,
            text=np.where(counts, counts.astype(str), ""),
            over=[box(row[head], 0, 1, len(names), GREEN)],
        )
        routes = [f"{tail} through {' or '.join(links)}" for tail, links in found.items() if links]
        return arrange([paths, result], margin={"l": 10}), f"{head} reaches {'; '.join(routes) or 'nobody'}."

    options = [(relation.name, relation) for relation in base]
    return Explorer(
        draw,
        first=choice("first step", options),
        second=choice("second step", options),
        head=choice("head", names),
    )


def family_square(algebra: RelationAlgebra, triple: tuple[str, str, str]) -> go.Figure:
    """A query's family at the corners of a square, whose sides are the two operations."""
    query, turned = Query(*triple), algebra.reverse(triple)
    corners = {(0, 1): query, (1, 1): turned, (0, 0): algebra.negate(query), (1, 0): algebra.negate(turned)}
    traces = []
    for place, member in corners.items():
        true = algebra.is_true(member)
        traces.append(
            labels([place], [f"<b>{plain(member)}</b><br>{str(true).lower()}"], BLUE if true else RED)
        )
    sides = [((0.3, y), (0.7, y)) for y in (0, 1)] + [((x, 0.25), (x, 0.75)) for x in (0, 1)]
    traces.append(arrows([*sides, *(side[::-1] for side in sides)], GREEN))
    traces.append(
        labels([(0.5, 1.14), (0.5, 0.14), (0.1, 0.5), (1.1, 0.5)], ["reverse"] * 2 + ["negate"] * 2)
    )
    return arrange(
        [sketch("", traces, (-0.4, 1.4), (-0.2, 1.3))], height=230, margin={"t": 5, "b": 5, "l": 5}
    )


def _draw_families(count: int, relation: str, pair: tuple[str, str]) -> View:
    algebra = example_algebra(count, parents=relation == "parent_of", friends=relation == "friend_of")
    query = Query(pair[0], relation, pair[1])
    signs, families = algebra.family_signs(), algebra.families()
    numbers = np.abs(signs).argmax(axis=1)
    chosen = signs[:, numbers[algebra.index(query)]]
    chosen = (chosen * chosen[algebra.index(query)]).reshape(algebra.shape).swapaxes(0, 1)
    grids = tables(algebra.entities, list(algebra.relations), chosen, limit=1, text=[])
    for panel, texts in zip(grids, (numbers + 1).reshape(algebra.shape).swapaxes(0, 1), strict=True):
        panel.traces[0].update(text=texts.astype(str), textfont_size=min(14, 90 // count))
    small = sum(len(family) == 2 for family in families)
    caption = (
        f"{len(algebra.queries)} queries make {len(families)} families: {len(families) - small} with four "
        f"members and {small} with two.\nThe family of {query}: {', '.join(map(str, algebra.family(query)))}."
    )
    return arrange(grids, height=290, gap=0.03), caption


def explore_families() -> Explorer:
    """Every query, numbered by its family."""
    pairs = [(", ".join(pair), pair) for pair in [("Ann", "Bo"), ("Bo", "Ann"), ("Ann", "Ann")]]
    return Explorer(
        _draw_families,
        count=slider("entities", 2, 8, 3),
        relation=choice("relation", ["parent_of", "friend_of"]),
        pair=choice("pair", pairs),
    )


def _relation(matrix: np.ndarray) -> Relation:
    return Relation(CAST[: len(matrix)], [(CAST[h], CAST[t]) for h, t in np.argwhere(matrix)])


def _pairs_of_grids() -> Iterator[tuple]:
    random = np.random.default_rng(3)
    for count in (3, 3, 4, 4, 5, 6):
        yield tuple(random.random((2, count, count)) < 0.4)


def _families_by_counting(n: int, directed: int, symmetric: int) -> int:
    one_way, both_ways = len(example_algebra(n).families()), len(example_algebra(n, False, True).families())
    return directed * one_way + symmetric * both_ways


composition_exercise = Exercise(_pairs_of_grids, lambda r, s: _relation(r).compose(_relation(s)).matrix)
counting_exercise = Exercise(lambda: product((3, 2, 6), (1, 0, 2), (0, 1, 3)), _families_by_counting)
