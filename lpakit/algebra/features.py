"""Feature maps: (query, coordinate) arrays, whose rows are in the order of `algebra.queries`."""

import numpy as np
from numpy.typing import ArrayLike

from lpakit.algebra.numerics import real_matrix, require_size
from lpakit.algebra.queries import MAX_QUERIES, RelationAlgebra
from lpakit.arguments import whole_number
from lpakit.errors import InputError

SHORTEN = "Shorten the features first with features_from_gram(features @ features.T)."


def as_features(algebra: RelationAlgebra, features: ArrayLike) -> np.ndarray:
    """The features as float64, once they are known to fit the algebra."""
    if not isinstance(algebra, RelationAlgebra):
        raise InputError(
            f"Give a RelationAlgebra first and its features second, not {type(algebra).__name__}."
        )
    return real_matrix(features, "features of algebra.queries", len(algebra.queries))


def random_slp_features(
    algebra: RelationAlgebra, dimension: int | None = None, seed: int = 0
) -> np.ndarray:
    """Random (query, dimension) features with SLP: a Gaussian vector for each family, with signs.

    SLP needs a dimension for each family, which is the default.
    """
    families = algebra.family_rows()
    dimension = len(families) if dimension is None else dimension
    whole_number("dimension", dimension)
    if dimension < len(families):
        raise InputError(
            f"{len(families)} families cannot be independent in {dimension} dimensions. Give more."
        )
    require_size(len(algebra.queries) * int(dimension), "These features", "Give fewer dimensions.")
    random = np.random.default_rng(seed)
    vectors = random.normal(size=(len(families), dimension)) / np.sqrt(dimension)
    return algebra.family_signs() @ vectors


def features_from_gram(gram: ArrayLike) -> np.ndarray:
    """(query, rank) features that have the given inner products: the true features, rotated.

    Directions at the level of rounding are dropped, since a square root would magnify them.

    >>> features = features_from_gram([[4, -4], [-4, 4]])
    >>> features.shape, (features @ features.T).round(9).tolist()
    ((2, 1), [[4.0, -4.0], [-4.0, 4.0]])
    """
    array = real_matrix(gram, "inner products")
    if array.shape != array.T.shape:
        raise InputError(
            f"The Gram matrix has shape {array.shape}. Give all inner products, a square array."
        )
    require_size(array.size, "The eigenvectors", "Give fewer queries.", MAX_QUERIES**2)
    values, vectors = np.linalg.eigh((array + array.T) / 2)
    if max(np.abs(array - array.T).max(), -values[0]) > 1e-3 * np.abs(values).max():
        raise InputError(
            "A Gram matrix is symmetric and has no negative eigenvalue. Give features @ features.T."
        )
    # A negative eigenvalue can only be rounding, so it shows how large the rounding is.
    floor = max(len(array) * np.finfo(float).eps * values[-1], -4 * values[0])
    kept = max(1, int((values > floor).sum()))
    return (vectors * np.sqrt(values.clip(0)))[:, ::-1][:, :kept]
