"""Figures and exercises of the lesson on the collapse of linear conjunction."""

from collections.abc import Iterator
from itertools import product

import numpy as np

from lpakit.algebra import Relation
from lpakit.algebra.collapse import HYPOTHESES, soft_collapse, solve, witness
from lpakit.algebra.conjunction import bilinear_operator, encodings, least_idempotent_operator, violations
from lpakit.algebra.formulas import Formula, Language, truth_classes, written_formulas
from lpakit.views.exercise import Exercise
from lpakit.views.explorer import Explorer, View, choice, slider, toggle
from lpakit.views.marks import Spec, arrows, curve, dots, labels, line, vector
from lpakit.views.panels import Panel, arrange, grid, sketch, two_paths
from lpakit.views.theme import BLUE, FAINT, GREEN, GREY, ORANGE, PINK, RED, signed

p, q = Formula("p"), Formula("q")
NAMES = {name: name.replace("_", " ") for name in HYPOTHESES}
ENCODINGS = {
    "zero_one": "0/1 truth table",
    "plus_minus": "±1 truth table",
    "plus_minus_with_constant": "±1 and a constant",
    "softmax_worlds": "gradient of a probability",
    "tautology_indicator": "1 on tautologies",
}
WITNESSES = {
    "negation": "0/1 truth tables, where NOT is 1 − u and AND is the product",
    "kernel_stability": "±1 truth tables, where AND is the minimum, which is not bilinear",
    "symmetry": "±1 truth tables, where AND keeps its left part and forgets its right",
    "idempotence": "±1 truth tables, where AND is the product, which really says “both or neither”",
}


def _coordinates(language: Language, width: int) -> list[str]:
    """A name for each coordinate: its world, or what else it stands for."""
    worlds = ["".join("T" if true else "F" for true in world) for world in language.worlds]
    return [*worlds, "constant"][:width] if width > 1 else ["all"]


def _draw_two_hops(ann_bo: bool, bo_cy: bool, through_di: bool) -> View:
    """Composition as an OR of ANDs, one AND for each possible witness."""
    places = {"Ann": (0, 0), "Bo": (1, 0.8), "Cy": (2, 0), "Di": (1, -0.8)}
    edges = {("Ann", "Bo"): ann_bo, ("Bo", "Cy"): bo_cy, ("Ann", "Di"): through_di, ("Di", "Cy"): through_di}
    parent_of = Relation(places, [edge for edge, on in edges.items() if on])
    witnesses = parent_of.witnesses(parent_of, "Ann", "Cy")

    def link(head: str, tail: str, on: bool, colour: str, words: str, position: str) -> list[Spec]:
        start, end = np.array(places[head]), np.array(places[tail])
        shaft = arrows([(start, end)], colour if on else FAINT, 3, 0.17, "solid" if on else "dot")
        middle = (start + end) / 2 + (0, 0.04)
        return [shaft, labels([middle], [words], colour if on else GREY, textposition=position)]

    traces = [labels(list(places.values()), [f"<b>{name}</b>" for name in places])]
    sides = ["top left", "top right", "bottom left", "bottom right"]
    for (edge, on), words, side in zip(edges.items(), ["p  ", "  q", "", ""], sides, strict=True):
        traces += link(*edge, on, BLUE, words, side)
    traces += link("Ann", "Cy", bool(witnesses), ORANGE, "grandparent_of", "top center")
    picture = arrange(
        [sketch("Blue arrows are parent_of", traces, (-0.3, 2.3), (-1, 1), square=True)],
        height=280,
        margin={"b": 5},
    )
    truth = ["false", "true"]
    return picture, (
        f"p∧q is {truth[ann_bo and bo_cy]}, and grandparent_of(Ann, Cy) is {truth[bool(witnesses)]}. "
        f"Witnesses: {', '.join(witnesses) or 'none'}."
    )


def explore_two_hops() -> Explorer:
    return Explorer(
        _draw_two_hops,
        ann_bo=toggle("p: Ann is a parent of Bo", True),
        bo_cy=toggle("q: Bo is a parent of Cy", True),
        through_di=toggle("a second path, through Di"),
    )


def _draw_stability(encoding: str, context: str, four_terms: bool) -> View:
    """A sum of features, before and after each of its terms is conjoined with one context."""
    language = truth_classes(2)
    features = encodings(language)[encoding]
    terms = [(+1, p), (+1, ~p), (-1, q), (-1, ~q)][: 4 if four_terms else 2]
    other = {str(formula): formula for formula in language.formulas}[context]
    panels, zero = [], []
    for title, formulas in [
        ("Before", [f for _, f in terms]),
        (f"After ∧{context}", [f & other for _, f in terms]),
    ]:
        rows = np.array([a * features[language.index(f)] for (a, _), f in zip(terms, formulas, strict=True)])
        names = [f"{'+' if a > 0 else '−'} φ({f})" for (a, _), f in zip(terms, formulas, strict=True)]
        total = rows.sum(axis=0)
        zero.append(np.allclose(total, 0))
        worlds = _coordinates(language, len(total))
        title += f": the sum is {'zero' if zero[-1] else 'not zero'}"
        axes = ("", "world (truth of p, then q)")
        panel = grid(title, [*rows + 0, total], [*names, "sum"], worlds, axes, limit=12, square=False)
        panel.traces[0].update(texttemplate="%{z}", textfont={"color": GREY, "size": 14})
        panels.append(panel)
    if not zero[0]:
        verdict = "This sum is not zero to begin with, so Assumption 1 asks nothing of it."
    elif zero[1]:
        verdict = "✓ A zero sum stays zero, as Assumption 1 demands."
    else:
        verdict = "✗ A zero sum has become a non-zero one. These features break Assumption 1."
    return arrange(panels, height=300, gap=0.16), verdict


def explore_stability() -> Explorer:
    return Explorer(
        _draw_stability,
        encoding=choice("features", [(ENCODINGS[name], name) for name in list(ENCODINGS)[:3]], "plus_minus"),
        context=choice("context", ["q", "¬q", "p", "¬p"]),
        four_terms=toggle("also subtract φ(q) + φ(¬q)"),
    )


def _draw_two_paths(length: float, sign: float) -> View:
    """Figure 3, along the line through u = φ(p), with φ(¬p) = sign · u."""
    logic, geometry = sign * length, sign**2 * length
    diagram = two_paths(
        "Two ways to the feature of ¬p∧¬p",
        ["(¬p, ¬p)", "¬p", f"({signed(logic)}, {signed(logic)})"],
        ["idempotence", "take the<br>feature", "take the<br>features", "bilinear F̃"],
        [f"logic: <b>{signed(logic)}</b>", f"geometry: <b>{signed(geometry)}</b>"],
        [BLUE, ORANGE],
    )
    signs = np.linspace(-1.2, 1.2, 49)
    curves = [
        curve(signs, signs * length, BLUE, name="logic: sign · u"),
        curve(signs, signs**2 * length, ORANGE, "dash", name="geometry: sign² · u"),
        curve([sign, sign], [logic, geometry], RED, "dot", name="the gap"),
        dots([sign], [logic], BLUE, size=14),
        dots([sign], [geometry], ORANGE, "diamond"),
    ]
    axes = {"title": "negation sign"}, {"title": "feature of ¬p∧¬p, along u", "range": [-1.5, 1.5]}
    if not length:
        verdict = "The paths agree, because u = 0. This is the collapse."
    elif np.isclose(logic, geometry):
        verdict = (
            f"The paths agree, but only because φ(¬p) = {'u' if sign > 0.5 else 0}: NOT is not a sign flip."
        )
    else:
        verdict = f"The paths end {abs(logic - geometry):.2f} apart, so no such features exist."
    return arrange(
        [diagram, Panel("The two answers, for every sign", curves, *axes)], height=400, gap=0.1
    ), verdict


def explore_two_paths() -> Explorer:
    return Explorer(
        _draw_two_paths,
        length=slider("length of u = φ(p)", 0, 1, 1.0, 0.05),
        sign=slider("negation sign", -1, 1, -1.0, 0.05),
    )


def _draw_switchboard(atoms: int, **switches: bool) -> View:
    """The solutions of the ticked hypotheses, and a truth-table encoding projected onto them."""
    language = written_formulas(atoms)
    dropped = [name for name in HYPOTHESES if not switches[name]]
    solutions = solve(language, [name for name in HYPOTHESES if switches[name]])
    candidate = witness(language, dropped[0] if dropped else "kernel_stability")
    shown = language.conjunction.max() + 1
    features = (solutions.basis @ solutions.basis.T @ candidate)[:shown]
    names = [str(formula).replace("∧", "<br>∧<br>") for formula in language.formulas[:shown]]
    title = (
        f"Independent solutions: {solutions.nullity}" if solutions.nullity else "Collapse: only zero is left"
    )
    axes = f"world ({', '.join(language.atoms)})", "formula (negated conjunctions not shown)"
    worlds = _coordinates(language, features.shape[1])
    panel = grid(title, features.T, worlds, names, axes, limit=1, square=False)
    panel.x.update(ticktext=names, tickangle=0, tickfont_size=13 if atoms < 3 else 10)
    first, *rounds = solutions.nullities
    story = f"One solution is shown: {WITNESSES[dropped[0]]}." if dropped else "Every feature is zero."
    equations = "the equations other than kernel stability" if rounds else "the equations"
    caption = f"Of {len(language.formulas)} unknowns, {equations} leave {first} free."
    if rounds:
        caption += f" Kernel stability leaves {', and applied again leaves '.join(map(str, rounds))}."
    return arrange([panel], height=330), f"{caption}\n{story}"


def explore_switchboard() -> Explorer:
    switches = {name: toggle(words, True) for name, words in NAMES.items()}
    return Explorer(_draw_switchboard, button=None, **switches, atoms=slider("atoms", 1, 3, 2))


def _draw_springs(**weights: float) -> View:
    """The best compromise along the cycle of six equations, and as all the weights grow together."""
    language = written_formulas(1)
    x, loss = soft_collapse(language, weights)
    cycle = [(1, p), (1, p & p), (-1, ~p & p), (-1, p & ~p), (1, ~p & ~p), (1, ~p), (-1, p)]
    links = ["idempotence", "kernel_stability", "symmetry", "kernel_stability", "idempotence", "negation"]
    colours = {"negation": RED, "kernel_stability": ORANGE, "symmetry": GREEN, "idempotence": PINK}
    names = [f"{'−' * (sign < 0)}x({formula})" for sign, formula in cycle]
    values = [sign * x[language.index(formula)] for sign, formula in cycle]
    chain = [
        curve(
            names[i : i + 2],
            values[i : i + 2],
            colours[link],
            name=NAMES[link],
            showlegend=i == links.index(link),
        )
        for i, link in enumerate(links)
    ]
    chain.append(dots(names, values, BLUE))
    scales = np.geomspace(0.01, 100, 33)
    kept = [soft_collapse(language, {n: scale * w for n, w in weights.items()})[0][0] for scale in scales]
    picture = arrange(
        [
            Panel(
                "Six equations say that all these are equal",
                chain,
                {"tickangle": -35},
                {"title": "value", "range": [-1.1, 1.1]},
                width=1.4,
            ),
            Panel(
                "Tighten all four together",
                [curve(scales, kept, BLUE), dots([1], [x[0]], BLUE)],
                {"title": "factor on every weight", "type": "log", "dtick": 1},
                {"title": "x(p)", "range": [0, 1.05]},
            ),
        ],
        height=400,
        gap=0.1,
    )
    return picture, f"x(p) = {x[0]:.2f} where 1 is wanted, and the loss is {loss:.2f}."


def explore_springs() -> Explorer:
    weights = {name: slider(f"weight of {words}", 0, 10, 1.0, 0.25) for name, words in NAMES.items()}
    return Explorer(_draw_springs, button=None, **weights)


def _draw_escape(encoding: str, atoms: int) -> View:
    """An encoding's features, and which demands of Section 4 it meets."""
    language = truth_classes(atoms)
    features = encodings(language)[encoding]
    errors = violations(language, features)
    twins = (features[:, None] == features).all(axis=2).argmax(axis=1)
    conjoined = features[language.conjunction]
    checks = {
        "negation is −I": errors["negation"],
        "substitution (Lemma 1)": np.abs(conjoined - conjoined[twins]).max() / np.abs(features).max(),
        "kernel stability": errors["kernel_stability"],
        "a bilinear F̃ (Lemma 2)": bilinear_operator(language, features).error,
    }
    bars = {
        "type": "bar",
        "orientation": "h",
        "y": list(checks),
        "x": list(checks.values()),
        "text": ["✗ fails" if error else "✓ holds" for error in checks.values()],
        "textposition": "outside",
        "textfont": {"color": [RED if error else GREEN for error in checks.values()], "size": 14},
        "marker": {"color": RED},
    }
    x = {"title": "error, relative to the largest entry", "range": [0, 2.8]}
    y = {"autorange": "reversed", "showgrid": False, "ticklabelstandoff": 6}
    count, width = features.shape
    names = [str(formula) for formula in language.formulas] if atoms < 3 else []
    axes = "" if names else f"{count} formulas", "world"
    table = grid(
        "Its features: blue +, orange −", features, names, _coordinates(language, width), axes, square=False
    )
    picture = arrange([Panel("What it gives up", [bars], x, y), table], height=420, gap=0.24)
    return picture, f"{count} formulas span {np.linalg.matrix_rank(features)} dimensions."


def explore_escapes() -> Explorer:
    options = [(words, name) for name, words in ENCODINGS.items()]
    return Explorer(_draw_escape, encoding=choice("features", options), atoms=slider("atoms", 1, 3, 2))


def _draw_near_negation(cosine: float) -> View:
    """The least bilinear map that is idempotent on two unit vectors, as they become opposite."""

    def pair(c: float) -> np.ndarray:
        across, up = np.sqrt((1 - c) / 2), np.sqrt((1 + c) / 2)
        return np.array([[across, up], [-across, up]])

    angles = np.linspace(0, 2 * np.pi, 241)
    circle = np.column_stack([np.cos(angles), np.sin(angles)])
    tensor = least_idempotent_operator(pair(cosine))
    images = np.einsum("na,nb,abc->nc", circle, circle, tensor)
    plane = [
        line(circle, GREY, dash="dot", name="unit vectors w"),
        line(images, GREEN, name="F̃(w, w)"),
        *vector(pair(cosine)[0], "φ(p)", BLUE),
        *vector(pair(cosine)[1], "φ(¬p)", ORANGE),
    ]
    cosines = np.geomspace(0.005, 1.9, 60) - 1
    norms = [np.sum(least_idempotent_operator(pair(c)) ** 2) for c in cosines]
    norm = np.sum(tensor**2)
    picture = arrange(
        [
            Panel(
                "F̃(w, w) must reach both tips",
                plane,
                {"title": "first coordinate", "range": [-2.6, 2.6]},
                {"title": "second coordinate", "range": [-1.5, 1.5]},
                width=1.6,
                square=True,
            ),
            Panel(
                "The smallest F̃ that does",
                [curve(cosines, norms, GREEN), dots([cosine], [norm], GREEN)],
                {"title": "cosine of φ(p) and φ(¬p)", "range": [-1.05, 1]},
                {"title": "sum of its squared entries", "type": "log", "dtick": 1},
            ),
        ],
        height=380,
        gap=0.1,
    )
    return picture, f"At cosine {signed(cosine)} the squared norm is {norm:.1f}."


def explore_near_negation() -> Explorer:
    return Explorer(_draw_near_negation, cosine=slider("cosine", -0.99, 0.9, -0.5, 0.01))


def _stability_cases() -> Iterator[tuple[np.ndarray, np.ndarray]]:
    for language in map(truth_classes, (1, 2)):
        for features, context in product(encodings(language).values(), language.conjunction.T[:4]):
            yield features, features[context]


def _keeps_dependencies(before: np.ndarray, after: np.ndarray) -> bool:
    return np.allclose(before @ np.linalg.lstsq(before, after)[0], after)


def _conjoin_cases() -> Iterator[tuple[np.ndarray, np.ndarray]]:
    features = encodings(truth_classes(2))["plus_minus_with_constant"]
    yield from product(features[:4], repeat=2)
    yield from [(2 * features[0], features[2]), (-features[0], -features[0])]
    yield from map(tuple, np.random.default_rng(0).integers(-3, 4, (3, 2, 5)).astype(float))


def _conjoin(u: np.ndarray, v: np.ndarray) -> np.ndarray:
    language = truth_classes(2)
    return bilinear_operator(language, encodings(language)["plus_minus_with_constant"])(u, v).round(9) + 0


stability_exercise = Exercise(_stability_cases, _keeps_dependencies)
conjoin_exercise = Exercise(_conjoin_cases, _conjoin)
