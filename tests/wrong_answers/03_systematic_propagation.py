import numpy as np


def make_equivariant(family):
    """Trusts the first row, which is equivariant but not the nearest."""
    return np.outer([1, -1, 1, -1], family[0])


def selective_update(vectors, wanted):
    """A gradient step, which leaks unless the vectors are orthonormal."""
    return vectors.T @ wanted
