"""Lesson 2: wrong answers, broken formulas and invited changes."""

import numpy as np

BREAKS = [
    ("gram[taught] / gram[taught, taught]", "gram[taught] / np.sqrt(gram[taught, taught])"),
    ("phi_not @ steps", "-phi_not @ steps"),
    ("phi @ step, hill", "phi @ step[::-1], hill"),
    ("scored(1 - 1 / (1 + np.exp(-z[0])))", "-scored(1 / (1 + np.exp(-z[0])))"),
]
INVITED = [
    ('*r.split("_")', "r", 4),
    ("return taught, gram[taught]", "return taught, -gram[taught]", 0),
    ("unit(0), length", "unit(20), 4 * length", 0),
    ("np.tanh(0.8 * a + 0.6 * b) - 0.4 * a * b", "a * b", 0),
    ("np.zeros(2), length", "np.zeros(2), 3 * length", 0),
]


def try_as_a_reader(explorers):
    [table] = [each for each in explorers if "taught" in each.controls]
    table.touch(1, 2)
    assert "Teach child_of(Bo, Ann)" in table.figure.layout.title.text
    [arrows] = [each for each in explorers if each.compute.__name__ == "every_step"]
    for x, words in [(-1.02, "Every step obeys"), (-0.5, "not equally far"), (1, "100% of")]:
        arrows.touch(x, 0.01)
        assert words in arrows.figure.layout.title.text


def gradient__wiggles_one_way(score, theta, wiggle=1e-5):
    return np.array([score(theta + w) - score(theta) for w in wiggle * np.eye(len(theta))]) / wiggle


def gradient__forgets_the_two(score, theta, wiggle=1e-5):
    return (
        np.array([score(theta + w) - score(theta - w) for w in wiggle * np.eye(len(theta))])
        / wiggle
    )


def gradient__wiggles_all_at_once(score, theta, wiggle=1e-5):
    return np.full(len(theta), score(theta + wiggle) - score(theta - wiggle)) / (2 * wiggle)


def gradient__ignores_the_wiggle(score, theta, wiggle=1e-5):
    return np.array([score(theta + w) - score(theta - w) for w in 1e-5 * np.eye(len(theta))]) / 2e-5


def gram_matrix__of_the_parameters(features):
    return features.T @ features


def gram_matrix__of_cosines(features):
    units = features / np.linalg.norm(features, axis=1, keepdims=True)
    return units @ units.T


def gram_matrix__as_a_covariance(features):
    return np.cov(features)
