"""The exercises of lesson 3 that are not on the track."""

from collections.abc import Iterator

import numpy as np

from lpakit.views.exercise import Exercise


def _spoilt_families() -> Iterator[tuple]:
    yield (np.array([[4.0, 0], [0, 0], [0, 4], [0, 0]]),)
    for dimension in (2, 3, 5):
        yield (np.random.default_rng(dimension).normal(size=(4, dimension)),)


def _nearest_family(family: np.ndarray) -> np.ndarray:
    signs = np.array([[1], [-1], [1], [-1]])
    return signs @ np.linalg.lstsq(signs, family)[0]


def _edits() -> Iterator[tuple]:
    yield np.array([[1.0, 0], [1, 1]]), np.array([1.0, 0])
    for count in (4, 9):
        yield np.random.default_rng(0).normal(size=(count, 12)), np.linspace(-1, 1, count)


make_equivariant = Exercise(_spoilt_families, _nearest_family)
selective_update = Exercise(_edits, lambda vectors, wanted: np.linalg.lstsq(vectors, wanted)[0])
