import numpy as np

BREAKS = [
    ("b[a[name]]", "a[b[name]]"),
    ("phi[algebra.rows(forward)]", "phi"),
    ("vector - vector.mean()", "vector - np.median(vector)"),
    ("np.linalg.inv(basis) @ matrix", "basis.T @ matrix"),
    ("-np.eye(part.dimension)", "np.zeros((part.dimension,) * 2)"),
]
INVITED = [
    ("renamings[first], renamings[then]", "renamings[then], renamings[first]", 0),
    ("algebra = example_algebra(4)", "algebra = example_algebra(3)"),
    ("phi[algebra.rows(forward)]", "phi[algebra.rows(swap)]", 0),
    ("np.array([Ann, Bo, Cy])", "np.array([Ann, Bo, Cy]) ** 2", 0),
    ("seed=3", "seed=4", 0),
]


def find_rho__takes_the_transpose_for_an_inverse(features, renamed):
    return renamed.T @ features


def find_rho__acts_on_rows(features, renamed):
    return np.linalg.pinv(features) @ renamed


def find_rho__undoes_the_renaming(features, renamed):
    return features.T @ np.linalg.pinv(renamed.T)


def eigenspaces(n, on_pairs, neighbours_only=False):
    swaps = [
        np.eye(n)[[{a: b, b: a}.get(name, name) for name in range(n)]]
        for a in range(n)
        for b in range(a)
        if a == b + 1 or not neighbours_only
    ]
    values, vectors = np.linalg.eigh(sum(map(on_pairs, swaps)))
    spans = [vectors[:, values.round() == value] for value in np.unique(values.round())[::-1]]
    return np.array([span @ span.T for span in spans])


def isotypic_projectors__renames_only_the_head(n):
    return eigenspaces(n, lambda swap: np.kron(swap, np.eye(n)))


def isotypic_projectors__swaps_only_neighbours(n):
    return eigenspaces(n, lambda swap: np.kron(swap, swap), neighbours_only=True)


def isotypic_projectors__from_the_smallest_eigenvalue_up(n):
    return eigenspaces(n, lambda swap: -np.kron(swap, swap))


def isotypic_projectors__splits_into_even_and_odd(n):
    flip = np.eye(n * n)[np.arange(n * n).reshape(n, n).T.ravel()]
    return eigenspaces(n, lambda swap: flip)
