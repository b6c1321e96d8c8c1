"""The exercise of lesson 4, on Theorem 1."""

import numpy as np

from lpakit.exercises._cases import cases, normal, whole
from lpakit.views import TrackExercise

_factors = cases(
    (whole(1, 2, 2, 1), [[1, -2]]),
    (whole(2, 2, 2, 2), [[2, -1], [1, 2]]),
    (normal(3, 3, 3, 2), normal(3, 4)),
)


def _sum_of_products(u: np.ndarray, v: np.ndarray) -> np.ndarray:
    return np.tensordot(v, u, (0, 0)).swapaxes(0, 1)


bind = TrackExercise(_factors, _sum_of_products, name="bind", lesson=4)
