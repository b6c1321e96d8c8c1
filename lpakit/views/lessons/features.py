"""Figures and exercises of the lesson on gradients as features."""

from collections.abc import Callable, Iterator
from functools import partial
from itertools import product

import numpy as np
import plotly.graph_objects as go
from scipy.special import expit

from lpakit.views.exercise import Exercise
from lpakit.views.explorer import Explorer, View, choice, slider
from lpakit.views.marks import Spec, curve, dots, line, vector
from lpakit.views.panels import Panel, arrange, two_paths
from lpakit.views.theme import BLUE, FAINT, GREEN, GREY, ORANGE, RED, SIGNED, signed

Score = Callable[[np.ndarray], float]
Feature = Callable[[Score, np.ndarray], np.ndarray]
SENTENCES = (
    ("Ann", "parent_of", "Bo"),
    ("Ann", "not_parent_of", "Bo"),
    ("Bo", "child_of", "Ann"),
    ("Ann", "parent_of", "Cy"),
    ("Cy", "friend_of", "Bo"),
    ("Di", "friend_of", "Ed"),
)
_WORDS = list(dict.fromkeys(word for sentence in SENTENCES for word in enumerate(sentence)))
_HIDDEN_UNITS = 16


def network_score(theta: np.ndarray, query: tuple[str, str, str]) -> float:
    """One hidden layer: add a vector for each word in its slot, squash, and read out a number."""
    readout, *vectors = theta.reshape(-1, _HIDDEN_UNITS)
    return float(readout @ np.tanh(sum(vectors[_WORDS.index(word)] for word in enumerate(query))))


def random_network() -> np.ndarray:
    """Untrained parameters for `network_score`."""
    return np.random.default_rng(0).normal(0, 0.4, (len(_WORDS) + 1) * _HIDDEN_UNITS)


def _unit(degrees: float | np.ndarray) -> np.ndarray:
    return np.stack([np.cos(np.radians(degrees)), np.sin(np.radians(degrees))], axis=-1)


def _plane(title: str, traces: list[Spec], reach: float = 1.9) -> Panel:
    axis = {"range": [-reach, reach], "showgrid": False, "zerolinecolor": FAINT, "dtick": 1}
    return Panel(
        title, traces, {**axis, "title": "parameter a"}, {**axis, "title": "parameter b"}, square=True
    )


def _along(
    score: Score, phi: np.ndarray, direction: float, size: float, colour: str, name: str
) -> list[Spec]:
    """A score's actual and predicted change along a ray from the origin, marked at one step size."""
    sizes = np.append(np.linspace(0, 1.5, 31), size)
    steps = np.outer(sizes, _unit(direction))
    actual, predicted = np.array([score(step) for step in steps]) - score(np.zeros(2)), steps @ phi
    return [
        curve(sizes[:-1], actual[:-1], colour, name=f"{name}, actual"),
        curve(sizes[:-1], predicted[:-1], colour, "dash", name=f"{name}, predicted"),
        dots([size], actual[-1:], colour),
        dots([size], predicted[-1:], colour, "circle-open"),
    ]


def _changes(curves: list[Spec]) -> Panel:
    axes = {"title": "step size"}, {"title": "change in score", "range": [-1.7, 1.7]}
    return Panel("Along the step", curves, *axes)


def _draw_step(score: Score, feature: Feature, direction: float, size: float) -> View:
    """A score over two parameters, its gradient at the origin, and one step."""
    origin, step, grid = np.zeros(2), size * _unit(direction), np.linspace(-1.9, 1.9, 31)
    phi = feature(score, origin)
    heights = np.array([[score(np.array([a, b])) for a in grid] for b in grid]) - score(origin)
    landscape = {"type": "contour", "x": grid, "y": grid, "z": heights, "zmid": 0, "ncontours": 25}
    style = {"colorscale": SIGNED, "showscale": False, "opacity": 0.7, "contours": {"coloring": "heatmap"}}
    plane = [
        {**landscape, **style, "line": {"color": GREY, "width": 0.6}},
        *vector(phi, "φ(q)", BLUE),
        *vector(step, "Δθ", GREEN),
    ]
    picture = arrange(
        [
            _plane("The score: blue is higher, orange lower", plane),
            _changes(_along(score, phi, direction, size, BLUE, "q")),
        ],
        height=420,
        gap=0.1,
    )
    return (
        picture,
        f"Predicted change {signed(phi @ step, 3)}, actual {signed(score(step) - score(origin), 3)}.",
    )


def _step_controls(direction: int, size: float) -> dict:
    return {
        "direction": slider("direction of the step (°)", 0, 360, direction, 5),
        "size": slider("step size", 0, 1.5, size, 0.05),
    }


def explore_step(score: Score, feature: Feature) -> Explorer:
    return Explorer(partial(_draw_step, score, feature), **_step_controls(80, 1.0))


def _draw_ripples(theta: np.ndarray, features: np.ndarray, pushed: int, size: float) -> View:
    """What a gradient step on one query does to all of them."""
    step = size * features[pushed] / (features[pushed] @ features[pushed])
    names = [f"{relation}({head}, {tail})" for head, relation, tail in SENTENCES]
    actual = [network_score(theta + step, query) - network_score(theta, query) for query in SENTENCES]
    colours = [BLUE if index == pushed else ORANGE for index in range(len(names))]
    bars = {"type": "bar", "orientation": "h", "x": features @ step, "y": names, "marker": {"color": colours}}
    panel = Panel(
        f"One gradient step on {names[pushed]}",
        [{**bars, "name": "predicted", "opacity": 0.7}, dots(actual, names, GREY, "diamond", name="actual")],
        {"title": "change in score"},
        {"autorange": "reversed"},
    )
    miss = np.abs(features @ step - actual).max()
    return arrange([panel], height=340), f"The prediction is off by at most {miss:.3f}."


def explore_ripples(theta: np.ndarray, features: np.ndarray) -> Explorer:
    options = [(f"{r}({head}, {tail})", index) for index, (head, r, tail) in enumerate(SENTENCES)]
    return Explorer(
        partial(_draw_ripples, theta.copy(), features.copy()),
        pushed=choice("query to raise", options),
        size=slider("intended rise", 0.25, 10, 0.5, 0.25),
    )


def _pair(angle: float, length: float = 1) -> tuple[np.ndarray, np.ndarray]:
    """The features of a fact and of its negation, an angle apart."""
    return _unit(20), length * _unit(20 + angle)


def _arrows(phi: np.ndarray, phi_not: np.ndarray) -> list[Spec]:
    return [*vector(phi, "φ(q)", BLUE), *vector(phi_not, "φ(¬q)", ORANGE)]


def _draw_equivariance(angle: float, direction: float) -> View:
    """Figure 1: a step's projection on each feature, and the square that commutes when they are opposite."""
    phi, phi_not = _pair(angle)
    step = 0.85 * _unit(direction)
    shadows = []
    for feature, colour in [(phi, BLUE), (phi_not, ORANGE)]:
        foot = (feature @ step) * feature
        shadows += [
            line([-feature, feature], FAINT),
            line([step, foot], colour, dash="dot"),
            dots(foot[:1], foot[1:], colour, size=8, hoverinfo="skip"),
        ]

    def written(feature: np.ndarray) -> str:
        return f"({signed(feature[0], 1)}, {signed(feature[1], 1)})"

    commutes = np.allclose(phi_not, -phi)
    diagram = two_paths(
        "✓ The two paths agree" if commutes else "✗ The two paths disagree",
        ["q", "¬q", f"φ(q)<br>{written(phi)}"],
        ["negate", "take the<br>gradient", "take the<br>gradient", "multiply by −1"],
        [f"φ(¬q) = {written(phi_not)}", f"−φ(q) = {written(-phi)}"],
        [ORANGE, BLUE],
    )
    plane = _plane(
        "Features and a step", [*shadows, *_arrows(phi, phi_not), *vector(step, "Δθ", GREEN)], 1.45
    )
    return arrange([plane, diagram], height=420, gap=0.04), (
        f"The cosine of the two features is {signed(phi @ phi_not)}. This step changes the score of q by "
        f"{signed(phi @ step)} and that of ¬q by {signed(phi_not @ step)}."
    )


def explore_equivariance() -> Explorer:
    return Explorer(
        _draw_equivariance,
        angle=slider("angle from φ(q) to φ(¬q) (°)", 0, 180, 32, 2),
        direction=slider("direction of the step (°)", 0, 360, 345, 5),
    )


def _draw_every_direction(angle: float, length: float) -> View:
    """The two score changes and their sum, for a unit step in each direction."""
    phi, phi_not = _pair(angle, length)
    degrees, total = np.arange(0, 361, 3), phi + phi_not
    curves = [
        curve(degrees, _unit(degrees) @ feature, colour, dash, name=name)
        for feature, colour, dash, name in [
            (phi, BLUE, "solid", "Δs(q)"),
            (phi_not, ORANGE, "dash", "Δs(¬q)"),
            (total, RED, "dot", "their sum, which should be 0"),
        ]
    ]
    plane, verdict = _arrows(phi, phi_not), "The sum is zero in every direction."
    if not np.allclose(total, 0):
        safe = (np.degrees(np.arctan2(*total[::-1])) + np.array([90, 270])) % 360
        curves.append(dots(safe, [0, 0], GREEN, name="safe directions"))
        plane = [line(2 * _unit(safe), GREEN), *vector(total, "sum", RED, 2), *plane]
        verdict = f"Two directions here are safe. In the worst, the sum is {np.linalg.norm(total):.2f}."
    axes = {"title": "direction of a unit step (°)", "dtick": 90}, {"title": "change", "range": [-2.3, 2.3]}
    panels = _plane("Features", plane, 2.3), Panel("Every direction at once", curves, *axes, width=1.1)
    return arrange(panels, height=410, gap=0.1), verdict


def explore_every_direction() -> Explorer:
    return Explorer(
        _draw_every_direction,
        angle=slider("angle from φ(q) to φ(¬q) (°)", 0, 180, 110, 5),
        length=slider("length of φ(¬q)", 0.25, 1.25, 1.0, 0.05),
    )


def _draw_finite_step(score: Score, feature: Feature, direction: float, size: float, sign: float) -> View:
    """A negation whose gradient is `sign` times the fact's, but whose score curves in its own way."""

    def negation(theta: np.ndarray) -> float:
        return sign * score(theta) + 0.35 * theta @ theta

    origin, step = np.zeros(2), size * _unit(direction)
    phi, phi_not = feature(score, origin), feature(negation, origin)
    curves = [
        *_along(score, phi, direction, size, BLUE, "q"),
        *_along(negation, phi_not, direction, size, ORANGE, "¬q"),
    ]
    plane = _plane("Features and a step", [*_arrows(phi, phi_not), *vector(step, "Δθ", GREEN)])
    actual = score(step) - score(origin) + negation(step) - negation(origin)
    return arrange([plane, _changes(curves)], height=420, gap=0.1), (
        f"Δs(q) + Δs(¬q) should be 0. It is predicted to be {signed((phi + phi_not) @ step)}, "
        f"and is actually {signed(actual)}."
    )


def explore_finite_step(score: Score, feature: Feature) -> Explorer:
    return Explorer(
        partial(_draw_finite_step, score, feature),
        **_step_controls(5, 0.7),
        sign=slider("negation sign", -1, 1, -1.0, 0.05),
    )


_SCORES: dict[str, Callable[[np.ndarray], np.ndarray]] = {
    "log-probability": lambda z: np.log(expit(z)),
    "probability": expit,
    "logit": lambda z: z,
}


def _draw_score_choice(belief: float, kind: str) -> View:
    """One coherent model, with P(q) = sigmoid(z) and P(¬q) = sigmoid(−z), under three choices of score."""
    score, z = _SCORES[kind], np.log(belief / (1 - belief))
    logits, near = np.linspace(-4, 4, 81), z + np.array([-1e-5, 1e-5])
    traces, slopes = [], []
    for side, colour, name in [(1, BLUE, "q"), (-1, ORANGE, "¬q")]:
        height, slope = score(side * z), np.diff(score(side * near))[0] / np.diff(near)[0]
        slopes.append(slope)
        traces += [
            curve(logits, score(side * logits), colour, name=name),
            curve([z - 1, z + 1], [height - slope, height + slope], GREY, "dash"),
            dots([z], [height], colour),
        ]
    bars = {
        "type": "bar",
        "x": ["φ(q)", "φ(¬q)", "their sum"],
        "y": [*slopes, round(sum(slopes), 6)],
        "text": [signed(value) for value in (*slopes, sum(slopes))],
        "textposition": "outside",
        "marker": {"color": [BLUE, ORANGE, RED]},
    }
    picture = arrange(
        [
            Panel("The scores and their tangents", traces, {"title": "logit z"}, {"title": kind}, width=1.4),
            Panel(
                "The slopes", [bars], {}, {"title": "feature, as a multiple of ∇z", "range": [-1.25, 1.25]}
            ),
        ],
        height=380,
        gap=0.1,
    )
    cosine, ratio = np.sign(slopes[0] * slopes[1]), abs(slopes[1] / slopes[0])
    return picture, f"The cosine is {signed(cosine, 0)}, and φ(¬q) is {ratio:.2f} times as long as φ(q)."


def explore_score_choice() -> Explorer:
    return Explorer(
        _draw_score_choice,
        belief=slider("the model's P(q)", 0.05, 0.95, 0.9, 0.05),
        kind=choice("score", list(_SCORES)),
    )


def _ripple_cases() -> Iterator[tuple[np.ndarray, int]]:
    yield np.array([[2.0, 0.0], [1.0, 1.0], [0.0, 3.0]]), 0
    yield from product(np.random.default_rng(0).normal(size=(2, 4, 6)), range(3))


def _ripples(features: np.ndarray, pushed: int) -> np.ndarray:
    return features @ np.linalg.pinv(features[[pushed]])[:, 0]


def _direction_cases() -> Iterator[tuple[np.ndarray, np.ndarray]]:
    yield from (_pair(90), _pair(140, 0.5), _pair(180, 0.25))
    yield from map(tuple, np.random.default_rng(0).normal(size=(3, 2, 2)))


def _worst_step(phi: np.ndarray, phi_not: np.ndarray) -> np.ndarray:
    return (phi + phi_not) / np.linalg.norm(phi + phi_not)


def _draw_worst_step(features: tuple, got: np.ndarray, want: np.ndarray) -> go.Figure:
    traces = [*_arrows(*features), *vector(got, "yours", RED), *vector(want, "the worst", GREEN)]
    return arrange([_plane("Your step and the worst one", traces)], height=340)


ripple_exercise = Exercise(_ripple_cases, _ripples)
worst_step_exercise = Exercise(_direction_cases, _worst_step, _draw_worst_step)
