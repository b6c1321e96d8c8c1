"""Lemma 3: the linear dependencies among features, within families and across them."""

from dataclasses import dataclass

import numpy as np
from numpy.typing import ArrayLike
from scipy.linalg import null_space

from lpakit.algebra.features import as_features
from lpakit.algebra.numerics import column_space, require_size, scaled
from lpakit.algebra.queries import RelationAlgebra


@dataclass(frozen=True, eq=False, repr=False)
class KernelSplit:
    """Orthonormal bases of the linear dependencies among features, within families and across.

    Each row has a weight for each query. `within` has the basis for each of `algebra.families()`.
    `across` spans the rest of the kernel.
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
            f"Kernel of dimension {self.dimension}: "
            f"{inside} within families, {len(self.across)} across them."
        )


def split_kernel(algebra: RelationAlgebra, features: ArrayLike) -> KernelSplit:
    """Lemma 3: sort the dependencies among any features into those within a family, and others.

    >>> from lpakit.algebra import example_algebra, random_slp_features
    >>> algebra = example_algebra(2)
    >>> split_kernel(algebra, random_slp_features(algebra)[:, :3])
    Kernel of dimension 13: 12 within families, 1 across them.
    """
    phi = scaled(as_features(algebra, features))
    floor = 1e-9 * np.linalg.norm(phi, axis=1).max()
    families = algebra.family_rows()
    spans = [column_space(phi[rows], floor) for rows in families]
    size = sum(span.shape[1] for span in spans) * len(phi)
    require_size(size, "The dependencies across families", "Use fewer entities or relations.")
    within, visible = [], []
    for rows, span in zip(families, spans, strict=True):
        basis = np.zeros((len(rows), len(phi)))
        basis[:, rows] = np.hstack([span, _complement(span)]).T
        visible.append(basis[: span.shape[1]])
        within.append(basis[span.shape[1] :])
    rest = np.vstack(visible)
    return KernelSplit(within, _complement(column_space(rest @ phi, floor)).T @ rest)


def _complement(columns: np.ndarray) -> np.ndarray:
    return null_space(columns.T) if columns.size else np.eye(len(columns))
