"""Theorem 2: the parts of a feature map that are even or odd in the pair, and in the relation."""

from dataclasses import dataclass

import numpy as np
from numpy.typing import ArrayLike

from lpakit.algebra.features import as_features
from lpakit.algebra.queries import RelationAlgebra

PARITIES = {1: "even", -1: "odd"}


@dataclass(frozen=True, eq=False, repr=False)
class ParitySplit:
    """Four orthogonal arrays of shape (query, coordinate) that add up to the features.

    The key of a part is (its sign when h and t change places, its sign when r becomes its
    converse).
    """

    parts: dict[tuple[int, int], np.ndarray]

    @property
    def shares(self) -> dict[tuple[int, int], float]:
        """Each part's share of the squared norm."""
        squares = {key: float((part**2).sum()) for key, part in self.parts.items()}
        return {key: square / (sum(squares.values()) or 1) for key, square in squares.items()}

    @property
    def mismatch(self) -> float:
        """The share of the two parts whose signs differ. It is zero just when φ(rev q) = φ(q)."""
        return self.shares[1, -1] + self.shares[-1, 1]

    def __repr__(self) -> str:
        lines = []
        for (pair, relation), share in self.shares.items():
            label = f"pair {PARITIES[pair]}, relation {PARITIES[relation]}:"
            lines.append(f"{label:26}{share:6.1%}")
        return "\n".join(lines)


def split_by_parity(algebra: RelationAlgebra, features: ArrayLike) -> ParitySplit:
    """Split any features of shape (query, coordinate), or one block's part of them, four ways.

    >>> from lpakit.algebra import example_algebra
    >>> algebra = example_algebra(3)
    >>> split_by_parity(algebra, algebra.family_signs())
    pair even, relation even:  66.7%
    pair even, relation odd:    0.0%
    pair odd, relation even:    0.0%
    pair odd, relation odd:    33.3%
    """
    phi = as_features(algebra, features)
    flipped = flipped_rows(algebra)
    return split_four_ways(phi, flipped, flipped[algebra.rows(reverse=True)])


def flipped_rows(algebra: RelationAlgebra) -> np.ndarray:
    """For each query, the row with its head and tail exchanged and its relation kept."""
    return np.arange(len(algebra.queries)).reshape(algebra.shape).T.ravel()


def split_four_ways(phi: np.ndarray, first: np.ndarray, second: np.ndarray) -> ParitySplit:
    """Halves of halves, under two orders of the rows that commute and each undo themselves."""
    parts = {}
    for outer in (1, -1):
        half = (phi + outer * phi[first]) / 2
        for inner in (1, -1):
            parts[outer, inner] = (half + inner * half[second]) / 2
    return ParitySplit(parts)
