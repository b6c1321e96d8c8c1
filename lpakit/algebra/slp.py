"""Systematic Linear Propagation: its test (Definitions 2 and 3), and what follows (Lemmas 3 and 5 to 7)."""

from dataclasses import dataclass
from itertools import product

import numpy as np
from numpy.typing import ArrayLike
from scipy.linalg import null_space, svd

from lpakit.algebra.features import as_features
from lpakit.algebra.relations import Query, RelationAlgebra, Renaming
from lpakit.errors import InputError

TOLERANCE = 1e-6
MAX_RHO_DIMENSION = 5_000
_PARITIES = {"odd": -1, "even": 1}


@dataclass(frozen=True)
class Condition:
    """One condition of SLP: whether it holds, by how much it misses, and the worst query if it fails."""

    holds: bool
    error: float
    where: Query | None


@dataclass(frozen=True, repr=False)
class SLPReport:
    """What `check_slp` found.

    The error of `negation` is the largest ‖φ(q) + φ(¬q)‖ / (‖φ(q)‖ + ‖φ(¬q)‖): 0 for opposite vectors and 1
    for aligned ones. That of `converse` is the same with φ(q) − φ(rev q). That of `independence` is the
    share of dimensions that is missing, 1 − rank / families.

    `shares` divides the squared norm of the features by (parity under ¬, parity under rev), each "odd" or
    "even". SLP needs all of it in ("odd", "even"). Unrelated random vectors put about a quarter in each.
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
        return "\n".join([*lines, f"  independence: {found} (rank {self.rank} for {self.families} families)"])


def check_slp(
    algebra: RelationAlgebra,
    features: ArrayLike,
    tolerance: float = TOLERANCE,
    rank_tolerance: float = TOLERANCE,
) -> SLPReport:
    """Test features of shape (query, coordinate) against Definition 3.

    Negation and converse hold if their errors are at most `tolerance`. Independence is tested on the first
    query of each family, scaled to length 1: singular values up to `rank_tolerance` count as zero.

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
    phi = _scaled(as_features(algebra, features))
    if not (0 <= tolerance < 1 and 0 <= rank_tolerance < 1):
        raise InputError("Tolerances are relative. Give each as a number from 0 up to, but not including, 1.")
    negated, turned = algebra.rows(negate=True), algebra.rows(reverse=True)
    lengths = np.linalg.norm(phi, axis=1)

    def equivariance(rows: np.ndarray, sign: int) -> Condition:
        gaps = np.linalg.norm(phi[rows] - sign * phi, axis=1)
        errors = gaps / np.maximum(lengths + lengths[rows], np.finfo(float).tiny)
        holds = bool(errors.max() <= tolerance)
        return Condition(holds, float(errors.max()), None if holds else algebra.queries[_worst(errors)])

    first = [rows[0] for rows in algebra.family_rows()]
    span = _column_space(_unit_rows(phi)[first], rank_tolerance)
    rank = span.shape[1]
    # A row outside every dependency has leverage 1, so the lowest leverage marks a row inside one.
    tangled = None if rank == len(first) else algebra.queries[first[_worst(1 - (span**2).sum(axis=1))]]
    shares = {}
    for (negation, a), (converse, b) in product(_PARITIES.items(), repeat=2):
        part = (phi + a * phi[negated] + b * phi[turned] + a * b * phi[negated[turned]]) / 4
        shares[negation, converse] = float((part**2).sum() / ((lengths**2).sum() or 1))
    independence = Condition(tangled is None, 1 - rank / len(first), tangled)
    return SLPReport(
        equivariance(negated, -1), equivariance(turned, 1), independence, rank, len(first), shares
    )


@dataclass(frozen=True, eq=False, repr=False)
class KernelSplit:
    """Orthonormal bases of the linear dependencies among features. Each row has a weight for each query.

    `within` has the basis for each of `algebra.families()`. `across` spans the rest of the kernel.
    """

    within: list[np.ndarray]
    across: np.ndarray

    @property
    def holds(self) -> bool:
        """The conclusion of Lemma 3: the kernel is the direct sum of the families' kernels."""
        return not len(self.across)

    @property
    def dimension(self) -> int:
        """The dimension of the whole kernel."""
        return sum(map(len, self.within)) + len(self.across)

    def __repr__(self) -> str:
        inside = self.dimension - len(self.across)
        return (
            f"Kernel of dimension {self.dimension}: {inside} within families, {len(self.across)} across them."
        )


def split_kernel(algebra: RelationAlgebra, features: ArrayLike) -> KernelSplit:
    """Lemma 3: divide the dependencies among any features into those within a family and the others.

    >>> from lpakit.algebra import example_algebra, random_slp_features
    >>> algebra = example_algebra(2)
    >>> split_kernel(algebra, random_slp_features(algebra)[:, :3])
    Kernel of dimension 13: 12 within families, 1 across them.
    """
    phi = _scaled(as_features(algebra, features))
    floor = 1e-9 * np.linalg.norm(phi, axis=1).max()
    within, visible = [], []
    for rows in algebra.family_rows():
        seen = _column_space(phi[rows], floor)
        basis = np.zeros((len(rows), len(phi)))
        basis[:, rows] = np.hstack([seen, _complement(seen)]).T
        visible.append(basis[: seen.shape[1]])
        within.append(basis[seen.shape[1] :])
    rest = np.vstack(visible)
    return KernelSplit(within, _complement(_column_space(rest @ phi, floor)).T @ rest)


def rho(algebra: RelationAlgebra, features: ArrayLike, renaming: Renaming, sign: int = 1) -> np.ndarray:
    """Lemmas 6 and 7: the (coordinate, coordinate) matrix that takes every φ(q) to φ((σ, ε)·q).

    `renaming` is σ, and `sign` is ε, where -1 negates the relation. The matrix is zero off the span of the
    features. It is solved for, and refused if no matrix does the job.

    >>> from lpakit.algebra import example_algebra, random_slp_features
    >>> algebra = example_algebra(2)
    >>> np.allclose(rho(algebra, random_slp_features(algebra), {}, sign=-1), -np.eye(4))
    True
    """
    phi = _scaled(as_features(algebra, features))
    if sign not in (1, -1):
        raise InputError(f"The sign is {sign!r}. Give 1 to keep the relation, or -1 to negate it.")
    if phi.shape[1] > MAX_RHO_DIMENSION:
        raise InputError(
            f"ρ would have {phi.shape[1]:,} rows and columns, and the limit is {MAX_RHO_DIMENSION:,}. "
            "Shorten the features first with features_from_gram(features @ features.T)."
        )
    moved = phi[algebra.rows(renaming, negate=sign == -1)]
    transposed = np.linalg.lstsq(phi, moved, rcond=1e-10)[0]
    errors = np.linalg.norm(phi @ transposed - moved, axis=1)
    if errors.max() > TOLERANCE * np.linalg.norm(phi, axis=1).max():
        raise InputError(
            "No linear map does this to the features: the best one misses most at "
            f"{algebra.queries[_worst(errors)]}. SLP guarantees one, so see what check_slp says."
        )
    return transposed.T


def _scaled(features: np.ndarray) -> np.ndarray:
    """The same features with largest entry 1, so that their squares neither overflow nor vanish."""
    return features / (np.abs(features).max() or 1)


def _unit_rows(features: np.ndarray) -> np.ndarray:
    """Each row at length 1, or zero if it is no more than rounding beside the longest."""
    lengths = np.linalg.norm(features, axis=1, keepdims=True)
    return features / np.where(lengths > 1e-13 * lengths.max(), lengths, np.inf)


def _column_space(matrix: np.ndarray, floor: float) -> np.ndarray:
    vectors, values, _ = svd(matrix, full_matrices=False)
    return vectors[:, values > floor]


def _complement(columns: np.ndarray) -> np.ndarray:
    return null_space(columns.T) if columns.size else np.eye(len(columns))


def _worst(errors: np.ndarray) -> int:
    """The first of the largest, so that rounding never decides a tie."""
    return int(np.argmax(errors >= errors.max() * (1 - 1e-9)))
