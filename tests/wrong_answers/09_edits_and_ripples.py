import numpy as np


def predict(gram, size):
    """Cosines, which forget how long each gradient is."""
    return size * gram[0] / np.sqrt(gram[0, 0] * np.diag(gram))


def slp_share(gram):
    """The signs were not scaled to length 1."""
    signs = np.array([1, -1, 1, -1])
    return signs @ gram @ signs / np.trace(gram)
