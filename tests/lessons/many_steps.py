"""The extra on many small steps: wrong answers, a broken formula and an invited change."""

import numpy as np

BREAKS = [("row.sum() * ordinary", "ordinary")]
SWEEP = {"steps": [1]}
INVITED = [("start, 0, 5.0", "start, 0, -2.0", 0)]


def trained(scores, theta, taught, rise, steps, fresh=True, split=True, add_up=True, power=1):
    moved, predicted = theta, 0
    for _ in range(steps):
        features = np.array([my_gradient(each, moved if fresh else theta) for each in scores])
        row = features @ features[taught]
        eta = (rise / steps if split else rise) / row[taught] ** power
        predicted = eta * row + (predicted if add_up else 0)
        moved = moved + eta * features[taught]
    return predicted, np.array([each(moved) - each(theta) for each in scores])


def train__keeps_the_first_features(*arguments):
    return trained(*arguments, fresh=False)


def train__takes_the_whole_rise_each_time(*arguments):
    return trained(*arguments, split=False)


def train__predicts_only_the_last_step(*arguments):
    return trained(*arguments, add_up=False)


def train__divides_by_the_length(*arguments):
    return trained(*arguments, power=0.5)


def train__always_teaches_the_first(scores, theta, taught, rise, steps):
    return trained(scores, theta, 0, rise, steps)


def summed_signs(negated, turned, signs):
    unit = np.eye(len(negated))
    members = [unit, unit[negated], unit[turned], unit[negated[turned]]]
    return np.tensordot(signs, members, 1)[:, np.unique(sum(members).astype(bool).argmax(axis=0))]


def family_signs__counts_its_own_reversal_twice(negated, turned):
    return summed_signs(negated, turned, [1, -1, 1, -1])


def family_signs__flips_the_reversal(negated, turned):
    return np.sign(summed_signs(negated, turned, [1, -1, -1, 1]))


def family_signs__forgets_the_fourth_member(negated, turned):
    return np.sign(summed_signs(negated, turned, [1, -1, 1, 0]))


def family_signs__gives_every_query_a_column(negated, turned):
    unit = np.eye(len(negated))
    return np.sign(unit - unit[negated] + unit[turned] - unit[negated[turned]])
