import numpy as np


def ripples(features, pushed):
    """A step of length 1, which is not a rise of 1."""
    return features @ features[pushed] / np.linalg.norm(features[pushed])


def worst_step(phi, phi_not):
    """The fact's own gradient is a bad direction, but not the worst."""
    return phi / np.linalg.norm(phi)
