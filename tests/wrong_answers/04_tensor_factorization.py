import numpy as np


def find_rho(features, renamed):
    """Uses the transpose as an inverse, which needs orthonormal features."""
    return renamed.T @ features


def bind(u, v):
    """Adds up each factor before multiplying, which pairs every u with every v."""
    return np.einsum("htc,r->hrtc", u.sum(axis=0), v.sum(axis=0))
