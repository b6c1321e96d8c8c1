"""Lesson 11 and its extra: the dose of a key, and a forecast that knows the ceiling."""

import numpy as np
from scipy.special import log_expit, logit

from lpakit.exercises._cases import cases, normal, some_gram
from lpakit.views.exercise import Exercise
from lpakit.views.track import TrackExercise

_key_cases = cases(
    ([2.0, 1], [4.0, 0], np.diag([4.0, 1])),
    *((*normal(2, width) + 1, some_gram(width)) for width in (2, 3, 5)),
)


def _dose(key: np.ndarray, other: np.ndarray, moment: np.ndarray) -> float:
    direction = np.linalg.solve(moment, key)
    return direction @ other / (direction @ key)


def _bent(before: float, predicted: float) -> float:
    chance = np.exp(before)
    return log_expit(logit(chance) + predicted / (1 - chance)) - before


dose = Exercise(_key_cases, _dose)
bent = TrackExercise(
    lambda: [(np.log(0.5), 1.0), (-8.0, 14.0), (-8.0, 0.1), (-1.0, -2.0), (-3.0, 0.0)],
    _bent,
    name="bent",
    lesson="the extra on forecasting",
)
