"""The exercises of lesson 6, on Theorem 3."""

from collections.abc import Iterator
from itertools import product

import numpy as np
from scipy.linalg import null_space

from lpakit.algebra import encodings, truth_classes
from lpakit.views import TrackExercise


def _stability_cases() -> Iterator[tuple]:
    """Small cases first. Then each dependency fails alone, however an answer may list them."""
    before = np.array([[1.0, 0], [-1, 0], [0, 1], [0, -1], [1, 1]])
    kept = before @ [[2, 1], [0, 3]]
    yield from [
        (before, kept),
        (before, before * [1, 0]),
        (before, 0 * before),
        (np.eye(2), np.ones((2, 2))),
    ]
    for spoilt in np.eye(len(before)):
        yield before, kept + np.outer(spoilt, [1, -1])
    for dependencies in (null_space(before.T).T, np.linalg.svd(before).U.T[2:]):
        for broken in [*dependencies, dependencies[0] - dependencies[1]]:
            yield before, kept + np.outer(broken, [0, 1])
    for language in map(truth_classes, (1, 2)):
        for features, partner in product(encodings(language).values(), language.conjunction.T[:4]):
            yield features, features[partner]


def _keeps_dependencies(before: np.ndarray, after: np.ndarray) -> bool:
    return np.allclose(before @ np.linalg.lstsq(before, after)[0], after)


def _languages() -> Iterator[tuple]:
    for atoms, partners in [(1, []), (1, [0]), (2, []), (2, [0]), (2, [0, 1]), (2, [0, 2, 4])]:
        language = truth_classes(atoms)
        yield language.negation, language.conjunction, partners


def _count_solutions(negation: np.ndarray, conjunction: np.ndarray, partners: list[int]) -> int:
    unit = np.eye(len(negation))
    flips = unit + unit[negation]
    equations = [flips, *(flips @ unit[conjunction[:, partner]] for partner in partners)]
    return null_space(np.vstack(equations)).shape[1]


keeps_dependencies = TrackExercise(
    _stability_cases, _keeps_dependencies, name="keeps_dependencies", lesson=6
)
count_solutions = TrackExercise(_languages, _count_solutions, name="count_solutions", lesson=6)
