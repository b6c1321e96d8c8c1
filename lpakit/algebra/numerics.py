"""What the tests of feature maps share, so that neither scale nor rounding decides a verdict."""

import numpy as np
from scipy.linalg import svd

TOLERANCE = 1e-6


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
