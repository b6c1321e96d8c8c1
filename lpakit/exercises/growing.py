"""The exercise of lesson 13."""

import numpy as np
from scipy.spatial.distance import cdist

from lpakit.exercises._cases import cases, normal
from lpakit.views.track import TrackExercise

# In the first case, words 0 and 2 are converses, and word 1 is its own.
_word_cases = cases(([[1.0, 0], [0, 5], [2, 0]], [[1.0, 0], [0, 0], [-2, 0]]), *normal(3, 2, 5, 3))


def _find_converses(even: np.ndarray, odd: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    cosines = 1 - cdist(np.hstack([even, -odd]), np.hstack([even, odd]), "cosine")
    return cosines.argmax(axis=1), cosines.max(axis=1)


find_converses = TrackExercise(_word_cases, _find_converses, name="find_converses", lesson=13)
