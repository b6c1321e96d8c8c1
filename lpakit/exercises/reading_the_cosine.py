"""Lesson 8 and its extras: a side effect, a paired interval and a pooled cosine."""

from collections.abc import Iterator

import numpy as np

from lpakit.exercises._cases import normal
from lpakit.views.exercise import Exercise
from lpakit.views.track import TrackExercise


def _pooling_cases() -> Iterator[tuple]:
    yield tuple(np.array([[9.0, -1], [3, 1], [3, 1]]))
    for count in (1, 3, 9):
        angles, *norms = np.exp(normal(3, count))
        yield np.cos(angles) * np.prod(norms, 0), *norms


def _interval_cases() -> Iterator[tuple]:
    for relations in ([0, 0, 0, 1, 2, 2], [2, 0, 1, 2, 1, 1, 0, 1]):
        draws = np.random.default_rng(0).integers(3, size=(12, 3))
        yield *normal(2, len(relations)).round(2), np.array(relations), draws
    # With so many relations, the draws' means all differ, and so does each percentile.
    draws = np.random.default_rng(0).integers(12, size=(200, 12))
    yield *normal(2, 30).round(2), np.arange(30) % 12, draws


def _paired_interval(
    first: np.ndarray, second: np.ndarray, relations: np.ndarray, draws: np.ndarray
) -> tuple[float, ...]:
    totals = np.bincount(relations, first - second)[draws].sum(axis=1)
    counts = np.bincount(relations)[draws].sum(axis=1)
    return np.mean(first - second), *np.percentile(totals / counts, [2.5, 97.5])


paired_interval = TrackExercise(_interval_cases, _paired_interval, name="paired_interval", lesson=8)
side_effect = Exercise(
    lambda: [(-1.0, 2.0, 2.0), (-1.0, 1.0, 9.0), (0.9, 4.0, 2.0), (0.0, 3.0, 5.0), (0.5, 0.5, 3.0)],
    lambda cosine, norm, negated_norm: cosine * negated_norm / norm,
)
pooled_cosine = Exercise(
    _pooling_cases,
    lambda dots, norms, others: dots.sum() / (np.linalg.norm(norms) * np.linalg.norm(others)),
)
