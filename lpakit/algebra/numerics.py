"""What the tests of feature maps share, so that neither scale nor rounding decides a verdict."""

import numpy as np
from numpy.typing import ArrayLike
from scipy.linalg import svd

from lpakit.errors import InputError, notice

TOLERANCE = 1e-6
MAX_NUMBERS = 50_000_000


def real_matrix(values: ArrayLike, what: str, rows: int | None = None) -> np.ndarray:
    """The values as float64, with one vector in each row. `rows` is how many there must be.

    Nothing is dropped on the way, so an imaginary part is refused.
    """
    try:
        array = np.asarray(values)
        array = array.astype(complex) if array.dtype == object else array
    except (ValueError, TypeError, RuntimeError) as error:
        raise InputError(
            f"The {what} do not make an array ({error}). "
            "Give equal rows of numbers, all of one length."
        ) from None
    if array.dtype.kind not in "biufc" or not np.isfinite(array).all():
        raise InputError(f"The {what} hold NaN, infinity or text. Give finite real numbers.")
    if array.imag.any():
        raise InputError(
            f"The {what} are complex, and the paper's are real numbers. A complex coordinate is "
            "two real ones, so work with np.hstack([features.real, features.imag])."
        )
    if array.dtype == np.float16:
        notice(f"The {what} have 16 bits, whose rounding can raise a rank. Use 32 or 64 bits.")
    if array.ndim != 2 or not array.size or rows not in (None, len(array)):
        raise InputError(
            f"The {what} have shape {array.shape}. Give a matrix with one row for each vector: "
            f"shape ({rows or 'n'}, d), with d at least 1."
        )
    return array.real.astype(float, copy=False)


def require_size(
    count: int, what: str, cure: str, limit: int = MAX_NUMBERS, unit: str = "numbers"
) -> None:
    """Refuse what is too large, before any of it is made."""
    if count > limit:
        raise InputError(f"{what} would take {count:,} {unit}, and the limit is {limit:,}. {cure}")


def scaled(features: np.ndarray) -> np.ndarray:
    """The same features with largest entry 1, so that their squares neither overflow nor vanish."""
    return features / (np.abs(features).max() or 1)


def column_space(matrix: np.ndarray, floor: float) -> np.ndarray:
    """Orthonormal columns for the singular values above an absolute floor."""
    vectors, values, _ = svd(matrix, full_matrices=False)
    return vectors[:, values > floor]


def worst(errors: np.ndarray) -> int:
    """The first of the largest, so that rounding never decides a tie."""
    return int(np.argmax(errors >= errors.max() * (1 - 1e-9)))
