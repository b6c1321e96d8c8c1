import numpy as np

BREAKS = [
    ('"not_parent_of": [-1, 0]', '"not_parent_of": [1, 0]'),
    ("np.linalg.inv(basis)", "basis.T"),
    ("-1 * facts", "1 - facts"),
]
INVITED = [
    ("np.array(overlaps) /", "2 * np.array(overlaps) /", 0),
    ("-1 * facts", "-0.5 * facts", 0),
    ("basis = halves @", "basis = np.eye(4) @", 0),
    ("example_algebra(4)", "example_algebra(3)"),
    ("np.outer(e[head], e[tail])", "3 * np.outer(e[head], e[tail])", 0),
]


def bind__adds_each_factor_before_multiplying(u, v):
    return np.einsum("htc,r->hrtc", u.sum(axis=0), v.sum(axis=0))


def bind__uses_only_the_first_term(u, v):
    return np.einsum("htc,r->hrtc", u[0], v[0])


def bind__puts_the_relation_first(u, v):
    return np.einsum("khtc,kr->rhtc", u, v)


def bind__exchanges_head_and_tail(u, v):
    return np.einsum("kthc,kr->hrtc", u, v)
