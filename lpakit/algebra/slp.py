"""The test of Systematic Linear Propagation (Definitions 2 and 3)."""

from dataclasses import dataclass

import numpy as np
from numpy.typing import ArrayLike

from lpakit.algebra.features import as_features
from lpakit.algebra.numerics import TOLERANCE, column_space, scaled, worst
from lpakit.algebra.parity import PARITIES, split_four_ways
from lpakit.algebra.queries import Query, RelationAlgebra
from lpakit.errors import InputError


@dataclass(frozen=True)
class Condition:
    """Whether a condition of SLP holds, by how much it misses, and the worst query if it fails."""

    holds: bool
    error: float
    where: Query | None


@dataclass(frozen=True, repr=False)
class SLPReport:
    """What `check_slp` found: the three conditions of SLP, and whether they all hold.

    The error of `negation` is the largest ‖φ(q) + φ(¬q)‖ / (‖φ(q)‖ + ‖φ(¬q)‖): 0 for opposite
    vectors and 1 for aligned ones. That of `converse` is the same with φ(q) − φ(rev q). That of
    `independence` is the share of dimensions that is missing, 1 − rank / families.

    `shares` divides the squared norm of the features by (parity under ¬, parity under rev), each
    "odd" or "even". SLP needs all of it in ("odd", "even"). Unrelated random vectors put about a
    quarter in each.
    """

    negation: Condition
    converse: Condition
    independence: Condition
    rank: int
    families: int
    shares: dict[tuple[str, str], float]

    @property
    def holds(self) -> bool:
        """Whether the features satisfy Definition 3."""
        return self.negation.holds and self.converse.holds and self.independence.holds

    @property
    def equivariant_share(self) -> float:
        """The share of the squared norm that is in the class SLP requires."""
        return self.shares["odd", "even"]

    def __bool__(self) -> bool:
        return self.holds

    def __repr__(self) -> str:
        lines = ["SLP holds." if self.holds else "SLP fails."]
        for name, rule in [("negation", self.negation), ("converse", self.converse)]:
            found = "holds" if rule.holds else f"fails by {rule.error:.3g}, most at {rule.where}"
            lines.append(f"  {name + ':':14}{found}")
        found = "holds" if self.independence.holds else f"fails, most at {self.independence.where}"
        lines.append(f"  independence: {found} (rank {self.rank} for {self.families} families)")
        return "\n".join(lines)


def check_slp(
    algebra: RelationAlgebra,
    features: ArrayLike,
    tolerance: float = TOLERANCE,
    rank_tolerance: float = TOLERANCE,
) -> SLPReport:
    """Test features of shape (query, coordinate) against Definition 3.

    Negation and converse hold if their errors are at most `tolerance`. Independence is tested on
    the first query of each family, scaled to length 1: singular values up to `rank_tolerance` count
    as zero.

    >>> from lpakit.algebra import example_algebra, random_slp_features
    >>> algebra = example_algebra(2)
    >>> features = random_slp_features(algebra)
    >>> features[algebra.index(("Ann", "parent_of", "Bo"))] *= 3
    >>> check_slp(algebra, features)
    SLP fails.
      negation:     fails by 0.5, most at parent_of(Ann, Bo)
      converse:     fails by 0.5, most at parent_of(Ann, Bo)
      independence: holds (rank 4 for 4 families)
    """
    phi = scaled(as_features(algebra, features))
    if not (0 <= tolerance < 1 and 0 <= rank_tolerance < 1):
        raise InputError(
            "Tolerances are relative. Give each as a number from 0 up to, but not including, 1."
        )
    negated, turned = algebra.rows(negate=True), algebra.rows(reverse=True)
    lengths = np.linalg.norm(phi, axis=1)

    def equivariance(rows: np.ndarray, sign: int) -> Condition:
        gaps = np.linalg.norm(phi[rows] - sign * phi, axis=1)
        errors = gaps / np.maximum(lengths + lengths[rows], np.finfo(float).tiny)
        holds = bool(errors.max() <= tolerance)
        where = None if holds else algebra.queries[worst(errors)]
        return Condition(holds, float(errors.max()), where)

    first = [rows[0] for rows in algebra.family_rows()]
    # Each feature gets length 1, or 0 if it is no more than rounding beside the longest.
    divisors = np.where(lengths > 1e-13 * lengths.max(), lengths, np.inf)
    span = column_space(phi[first] / divisors[first, None], rank_tolerance)
    rank = span.shape[1]
    independence = Condition(True, 0.0, None)
    if rank < len(first):
        # A row outside every dependency has leverage 1, so the lowest leverage marks one inside.
        tangled = first[worst(1 - (span**2).sum(axis=1))]
        independence = Condition(False, 1 - rank / len(first), algebra.queries[tangled])

    by_sign = split_four_ways(phi, negated, turned).shares
    shares = {(PARITIES[a], PARITIES[b]): share for (a, b), share in by_sign.items()}
    return SLPReport(
        equivariance(negated, -1), equivariance(turned, 1), independence, rank, len(first), shares
    )
