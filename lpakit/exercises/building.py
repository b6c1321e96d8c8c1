"""The exercises of lesson 10."""

from collections.abc import Iterator
from itertools import product

import numpy as np
import torch
from torch import Tensor

from lpakit.exercises._cases import normal, whole
from lpakit.views.exercise import Exercise
from lpakit.views.track import TrackExercise

_FAMILIES = np.array([0, 0, 1, 1])
_UNRELATED = _FAMILIES[:, None] != _FAMILIES


def _crowding_cases() -> Iterator[tuple]:
    """The features require a gradient, so that an answer which leaves torch is caught."""
    for rows in [[[2.0, 0], [-1, 0], [3, 3], [0, -2]], *normal(2, 4, 3)]:
        yield torch.tensor(rows, dtype=torch.float64, requires_grad=True), torch.tensor(_UNRELATED)


def _crowding(features: Tensor, unrelated: Tensor) -> Tensor:
    gram = features @ features.T
    return (gram**2 / gram.diagonal().outer(gram.diagonal()) * unrelated).sum() / unrelated.sum()


def _score_cases() -> Iterator[tuple]:
    for rows, negated, converse in product(whole(2, 5, 3), [False, True], [False, True]):
        yield rows[0], rows[1:4], rows[4], negated, converse


def _score(
    head: np.ndarray, matrix: np.ndarray, tail: np.ndarray, negated: bool, converse: bool
) -> float:
    left, right = (tail, head) if converse else (head, tail)
    return float((-1) ** negated * np.sum(matrix * np.outer(left, right)))


crowding = TrackExercise(_crowding_cases, _crowding, name="crowding", lesson=10)
tied_score = Exercise(_score_cases, _score)
