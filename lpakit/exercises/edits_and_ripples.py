"""Lesson 9 and its extra: an edit's ripples, and the share that SLP allows."""

from collections.abc import Iterator

import numpy as np

from lpakit.exercises._cases import cases, some_gram
from lpakit.views.exercise import Exercise
from lpakit.views.track import TrackExercise

_SIGNS = np.array([1, -1, 1, -1])


_GRAMS = [np.array([[4.0, 3, 0], [3, 9, 0], [0, 0, 1]]), *map(some_gram, (2, 4, 6))]


def _family_cases() -> Iterator[tuple]:
    yield (np.eye(4),)
    for signs in (_SIGNS, [1, 1, 1, 1], [1, -1, -1, 1]):
        yield (9 * np.outer(signs, signs) + some_gram(4),)


def _predict(gram: np.ndarray, size: float) -> np.ndarray:
    return size * gram[0] / gram[0, 0]


predict = TrackExercise(
    cases(*zip(_GRAMS, [1.0, 0.5, -2.0, 3.0], strict=True)), _predict, name="predict", lesson=9
)
slp_share = Exercise(_family_cases, lambda gram: _SIGNS @ gram @ _SIGNS / (4 * np.trace(gram)))
