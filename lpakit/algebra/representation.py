"""Lemmas 5 to 7: the matrix by which a renaming, with or without negation, acts on features."""

import numpy as np
from numpy.typing import ArrayLike

from lpakit.algebra.features import SHORTEN, as_features
from lpakit.algebra.numerics import TOLERANCE, require_size, scaled, worst
from lpakit.algebra.queries import RelationAlgebra, Renaming
from lpakit.arguments import one_of
from lpakit.errors import InputError

MAX_RHO_DIMENSION = 5_000


def rho(
    algebra: RelationAlgebra, features: ArrayLike, renaming: Renaming, sign: int = 1
) -> np.ndarray:
    """Lemmas 6 and 7: the (coordinate, coordinate) matrix that takes every φ(q) to φ((σ, ε)·q).

    `renaming` is σ, and `sign` is ε, where -1 negates the relation. The matrix is zero off the span
    of the features. It is solved for, and refused if no matrix does the job.

    >>> from lpakit.algebra import example_algebra, random_slp_features
    >>> algebra = example_algebra(2)
    >>> np.allclose(rho(algebra, random_slp_features(algebra), {}, sign=-1), -np.eye(4))
    True
    """
    phi = scaled(as_features(algebra, features))
    one_of("sign", sign, [1, -1])
    require_size(phi.shape[1], "Each row of ρ", SHORTEN, MAX_RHO_DIMENSION)
    moved = phi[algebra.rows(renaming, negate=sign == -1)]
    transposed = np.linalg.lstsq(phi, moved, rcond=1e-10)[0]
    errors = np.linalg.norm(phi @ transposed - moved, axis=1)
    if errors.max() > TOLERANCE * np.linalg.norm(phi, axis=1).max():
        raise InputError(
            "No linear map does this to the features: the best one misses most at "
            f"{algebra.queries[worst(errors)]}. SLP guarantees one, so see what check_slp says."
        )
    return transposed.T
