import numpy as np


def penalty(features, negated):
    """An inner product, where a cosine is wanted."""
    return np.mean(1 + np.sum(features * features[negated], axis=1))


def tied_score(head, matrix, tail, negated, converse):
    """Transposes and swaps, which undo each other."""
    score = tail @ matrix.T @ head if converse else head @ matrix @ tail
    return -score if negated else score


def noisy_or(first, second):
    """Adds the paths' chances, which counts worlds with two paths twice."""
    return first @ second
