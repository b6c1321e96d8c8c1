"""The exercise of lesson 5, on Theorem 2."""

from collections.abc import Iterator

from lpakit.exercises._cases import whole
from lpakit.views import Exercise


def _halves() -> Iterator[tuple]:
    for count in (2, 3, 4, 5):
        first, second = whole(2, count, count)
        yield first + first.T, second - second.T


child_table = Exercise(_halves, lambda even, odd: (even + odd).T)
