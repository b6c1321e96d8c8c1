import numpy as np

BREAKS = [
    ("eta = step_size / gram[0, 0]", "eta = step_size / gram[0, 0] ** 0.5", 0),
    ("(actual - predicted).abs()", "(actual + predicted).abs()", 0),
    ("ripple=rows.actual / step_size", "ripple=rows.actual", 0),
    ("solve_edit(gram[:n, :n], wanted)", "wanted / gram.diagonal()[:n]", 0),
]
INVITED = [
    ("queries = {", 'queries = {"mine": ("Plato wrote in", "Latin")}\n_ = {'),
    ("own_edits = 0", "own_edits = 1", 5),
    ("requests = {", 'requests = {"mine": ("Plato wrote in", "Latin", 0),', 2),
]
SWEEP = {"step_size": [3], "requests_given": [1]}


def predict__uses_cosines(gram, size):
    return size * gram[0] / np.sqrt(gram[0, 0] * np.diag(gram))


def predict__takes_the_size_for_eta(gram, size):
    return size * gram[0]


def predict__divides_by_each_querys_own_length(gram, size):
    return size * gram[0] / np.diag(gram)


def predict__forgets_the_size(gram, size):
    return gram[0] / gram[0, 0]


def update_length__of_the_weights(gram, etas):
    return np.linalg.norm(etas)


def update_length__squared(gram, etas):
    return etas @ gram @ etas


def update_length__of_the_changes(gram, etas):
    return np.linalg.norm(gram @ etas)


def update_length__as_if_perpendicular(gram, etas):
    return np.sqrt(etas**2 @ np.diag(gram))
