"""Lesson 7: the cosine of two gradients, and an inner product from token factors."""

from collections.abc import Iterator

import numpy as np
import torch

from lpakit.exercises._cases import whole
from lpakit.views.exercise import Exercise
from lpakit.views.track import TrackExercise


def _factor_cases() -> Iterator[tuple]:
    for first, second in [(2, 2), (1, 1), (3, 4)]:
        yield whole(first, 3), whole(first, 2), whole(second, 3) + 1, whole(second, 2) - 1


def _gradient_cases() -> Iterator[tuple]:
    first = [torch.tensor([[3.0, 0], [1, 2]]), torch.tensor([1.0])]
    second = [torch.tensor([[1.0, 2], [0, 4]]), torch.tensor([-2.0])]
    yield first, second
    yield [-1e30 * piece for piece in first], second  # float32 squares these numbers to infinity


def _cosine(u: list[torch.Tensor], v: list[torch.Tensor]) -> float:
    gram = torch.zeros(2, 2, dtype=torch.float64)
    for pieces in zip(u, v, strict=True):
        rows = torch.stack(pieces).flatten(1).cpu().double()
        gram += rows @ rows.T
    return float(gram[0, 1] / gram.diagonal().prod().sqrt())


cosine = TrackExercise(_gradient_cases, _cosine, name="cosine", lesson=7)
product = Exercise(_factor_cases, lambda g, a, g2, a2: np.vdot(g.T @ a, g2.T @ a2))
