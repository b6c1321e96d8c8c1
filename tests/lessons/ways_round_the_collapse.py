import numpy as np

BREAKS = [
    ("x[p & partner] + x[~p & partner]", "x[p & partner] - x[~p & partner]"),
    ("(language.truth - probabilities(theta)[:, None])", "language.truth"),
    ("rows[language.negation] + rows", "rows[language.negation] - rows"),
]
INVITED = [
    ("for partner in (p, ~p)", "for partner in [p]", 0),
    ("return softmax(theta) * (", "return 10 * softmax(theta) * (", 0),
    ("rows = encodings[encoding]", "rows = 3 * encodings[encoding] + 1", 0),
]


def conjoin__is_not_bilinear(u, v):
    return (u * v + u + v - 1) / 2


def conjoin__leaves_the_last_term_bare(u, v):
    return (u * v + u * v[-1] + u[-1] * v - 1) / 2


def conjoin__sets_the_constant_to_one(u, v):
    return np.append((u * v + u * v[-1] + u[-1] * v - u[-1] * v[-1])[:-1] / 2, 1)


def conjoin__means_both_or_neither(u, v):
    return u * v
