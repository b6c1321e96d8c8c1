"""Lesson 10: wrong answers, broken formulas and invited changes."""

import numpy as np

BREAKS = [
    ("(1 + (units * units[negated])", "(1 - (units * units[negated])"),
    ("[parent, -parent, parent.T, -parent.T,", "[parent, -parent, -parent.T, parent.T,"),
    ("(self.stored[1] + self.stored[1].T) / 2", "self.stored[1]"),
    ("my_or(parent, parent)[h, t]", "my_or(parent, parent.T)[h, t]"),
]
INVITED = [
    (
        "opposition(features) + 5 * my_crowding(features, torch.tensor(unrelated))",
        "features[0].square().mean()",
        1,
    ),
    (
        "self.relations(relations)\n",
        "self.relations(relations // 2) * (1 - 2 * (relations % 2))[:, None]\n",
        0,
    ),
]
SWEEP = {"strength": [0, 1]}


def crowding__of_inner_products(features, unrelated):
    return (features @ features.T)[unrelated].square().mean()


def crowding__lets_signs_cancel(features, unrelated):
    units = features / features.norm(dim=1, keepdim=True)
    return (units @ units.T)[unrelated].mean().square()


def crowding__averages_over_all_pairs(features, unrelated):
    units = features / features.norm(dim=1, keepdim=True)
    return (units @ units.T * unrelated).square().mean()


def tied_score__transposes_and_swaps(head, matrix, tail, negated, converse):
    return (-1) ** negated * (tail @ matrix.T @ head if converse else head @ matrix @ tail)


def tied_score__negates_as_a_probability(head, matrix, tail, negated, converse):
    score = head @ (matrix.T if converse else matrix) @ tail
    return 1 - score if negated else score


def tied_score__never_does_both(head, matrix, tail, negated, converse):
    return head @ (-matrix if negated else matrix.T if converse else matrix) @ tail


def noisy_or__adds_the_paths(first, second):
    return np.minimum(first @ second, 1)


def noisy_or__takes_the_best_path(first, second):
    return (first[:, :, None] * second).max(axis=1)


def noisy_or__over_the_wrong_axis(first, second):
    return 1 - np.prod(1 - first[:, :, None] * second, axis=0)
