import numpy as np
from scipy.linalg import null_space

BREAKS = [
    ("(a @ ruler) * (b @ ruler) * u", "(a @ ruler) * u"),
    ('"φ(p) × φ(q)": u * v', '"φ(p) × φ(q)": np.minimum(u, v)'),
    ("language.truth - (language.truth @ softmax(theta))[:, None]", "language.truth"),
    ('"i,j,ijc->c", a, b', '"i,j,ijc->c", a, a'),
]
INVITED = [
    ("return -u, bilinear(-u, -u)", "return u, bilinear(u, u)", 0),
    ("gradients(theta)[language.index(q)]", "gradients(theta)[language.index(p & q)]", 0),
    ("u, v = phi(left, name)", "u, v = 2 * phi(left, name)", 0),
]


def keeps_dependencies__tests_only_the_first(before, after):
    return np.allclose(null_space(before.T).T[:1] @ after, 0)


def keeps_dependencies__tests_only_the_last(before, after):
    return np.allclose(np.linalg.svd(before).U.T[np.linalg.matrix_rank(before) :][-1:] @ after, 0)


def keeps_dependencies__tests_only_their_sum(before, after):
    return np.allclose(null_space(before.T).sum(axis=1) @ after, 0)


def keeps_dependencies__tests_only_the_first_two_rows(before, after):
    return not np.allclose(before[0] + before[1], 0) or np.allclose(after[0] + after[1], 0)


def keeps_dependencies__tests_only_the_first_coordinate(before, after):
    return np.allclose(null_space(before.T).T @ after[:, 0], 0)


def keeps_dependencies__only_counts_them(before, after):
    return np.linalg.matrix_rank(after) <= np.linalg.matrix_rank(before)


def keeps_dependencies__asks_the_other_way_round(before, after):
    return np.allclose(null_space(after.T).T @ before, 0)


def keeps_dependencies__looks_at_columns(before, after):
    return np.allclose(after @ null_space(before), 0)


def nullity(negation, pairs, sign=1):
    unit = np.eye(len(negation))
    rows = [
        np.zeros(len(negation)),
        *(unit[first] + sign * unit[second] for first, second in pairs),
    ]
    return len(negation) - np.linalg.matrix_rank(rows)


def stable(negation, conjunction, partners):
    return [
        (conjunction[a, b], conjunction[c, b]) for a, c in enumerate(negation) for b in partners
    ]


def count_solutions__returns_the_rank(negation, conjunction, partners):
    pairs = [*enumerate(negation), *stable(negation, conjunction, partners)]
    return len(negation) - nullity(negation, pairs)


def count_solutions__subtracts(negation, conjunction, partners):
    return nullity(negation, [*enumerate(negation), *stable(negation, conjunction, partners)], -1)


def count_solutions__negates_the_whole_conjunction(negation, conjunction, partners):
    both = conjunction[:, partners].ravel()
    return nullity(negation, [*enumerate(negation), *zip(both, negation[both], strict=True)])


def count_solutions__forgets_the_sign_flip(negation, conjunction, partners):
    return nullity(negation, stable(negation, conjunction, partners))


def count_solutions__uses_only_the_first_partner(negation, conjunction, partners):
    return nullity(negation, [*enumerate(negation), *stable(negation, conjunction, partners[:1])])
