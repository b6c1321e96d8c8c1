"""The table of signs of the extra "Many small steps"."""

from collections.abc import Iterator

import numpy as np

from lpakit.algebra import example_algebra
from lpakit.views import TrackExercise


def _numbered_queries() -> Iterator[tuple]:
    for count, parents, friends in [(2, True, False), (2, False, True), (3, True, True)]:
        algebra = example_algebra(count, parents, friends)
        yield algebra.rows(negate=True), algebra.rows(reverse=True)


def _family_signs(negated: np.ndarray, turned: np.ndarray) -> np.ndarray:
    unit = np.eye(len(negated))
    signs = np.sign(unit + unit[turned] - unit[negated] - unit[negated[turned]])
    firsts = np.unique(np.abs(signs).argmax(axis=0))
    return signs[:, firsts]


family_signs = TrackExercise(
    _numbered_queries, _family_signs, name="family_signs", lesson="the extra on many small steps"
)
