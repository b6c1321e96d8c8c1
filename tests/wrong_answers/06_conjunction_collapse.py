import numpy as np


def keeps_dependencies(before, after):
    """Counts the dependencies, without asking whether they are the same ones."""
    return np.linalg.matrix_rank(after) <= np.linalg.matrix_rank(before)


def conjoin(u, v):
    """Right on every formula, but not bilinear."""
    return (u * v + u + v - 1) / 2
