import numpy as np

BREAKS = [
    ('return phi(tail, "parent_of", head)', 'return phi(head, "parent_of", tail)'),
    ("np.array([0, 0, 1, -1])", "np.array([0, 0, 1, 1])"),
    ('"ht,r->hrt"', '"th,r->hrt"'),
    ("np.outer(e[head], e[tail])", "np.outer(e[tail], e[head])"),
]
INVITED = [("[1, 3, 0, 0]", "[0.5, -7, 2, 0]"), ("[1, 3, 0, 0]", "[0, 1, 2, 0]", 6)]


def bind__adds_each_factor_before_multiplying(u, v):
    return np.einsum("htc,r->hrtc", u.sum(axis=0), v.sum(axis=0))


def bind__uses_only_the_first_term(u, v):
    return np.einsum("htc,r->hrtc", u[0], v[0])


def bind__puts_the_relation_first(u, v):
    return np.einsum("khtc,kr->rhtc", u, v)


def bind__exchanges_head_and_tail(u, v):
    return np.einsum("kthc,kr->hrtc", u, v)


def friend_gradient__is_that_of_a_parent(e_head, e_tail):
    return np.outer(e_head, e_tail)


def friend_gradient__forgets_the_half(e_head, e_tail):
    return np.outer(e_head, e_tail) + np.outer(e_tail, e_head)


def friend_gradient__takes_the_odd_half(e_head, e_tail):
    return (np.outer(e_head, e_tail) - np.outer(e_tail, e_head)) / 2


def friend_gradient__takes_an_inner_product(e_head, e_tail):
    return (e_head @ e_tail.T + e_tail @ e_head.T) / 2
