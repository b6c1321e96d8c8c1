"""Lesson 3: wrong answers, broken formulas and invited changes."""

import numpy as np

BREAKS = [
    ("(1, -1, 1, -1)", "(1, -1, 1, 1)"),
    ("np.linalg.pinv(features) @ [1, 0]", "features[0] - features[1]"),
    ("my_edit(gram, wanted)", "(wanted / gram.diagonal())"),
    ("len(features) - np.linalg.matrix_rank(features)", "len(features) - features.shape[1]"),
]
INVITED = [
    ("np.ones((6, 1))", "np.eye(6)", 0),
    ("@ [1, 0]", "@ [1, -1]", 0),
    ("features = random_design(parameters)", "features = random_design(parameters) + 1", 0),
]


def try_as_a_reader(explorers):
    [tables] = [each for each in explorers if "parameters" in each.controls]
    tables.set(parameters=6)
    tables.touch(1, 3)
    assert "not_child_of(Bo, Ann)" in tables.figure.layout.title.text
    assert "The solved edit: the family follows, and nothing else" in tables.canvas.figure


def errors(a, b, c, d, rank, second_half=1):
    total = 2 * np.sum(a**2 + b**2 + c**2 + d**2) / (2 - second_half)
    negation = np.sum((a + b) ** 2 + second_half * (c + d) ** 2) / total
    return negation, np.sum((a - c) ** 2 + second_half * (b - d) ** 2) / total, 1 - rank / len(a)


def slp_errors__rank_of_all_the_rows(features, families):
    return errors(*features[families.T], np.linalg.matrix_rank(features))


def slp_errors__counts_dimensions(features, families):
    return errors(*features[families.T], min(len(families), features.shape[1]))


def slp_errors__assumes_sorted_rows(features, families):
    return errors(*(features[start::4] for start in range(4)), np.linalg.matrix_rank(features[::4]))


def slp_errors__never_reads_the_fourth_member(features, families):
    return errors(
        *features[families.T], np.linalg.matrix_rank(features[families[:, 0]]), second_half=0
    )


def solve_edit__a_gradient_step_for_each(gram, wanted):
    return wanted / gram.diagonal()


def solve_edit__multiplies(gram, wanted):
    return gram @ wanted


def solve_edit__damps_the_inverse(gram, wanted):
    return np.linalg.solve(gram + 1e-9 * np.eye(len(gram)), wanted)


def rank_at(place, features, families):
    return errors(*features[families.T], np.linalg.matrix_rank(features[families[:, place]]))


def slp_errors__rank_of_the_negations(features, families):
    return rank_at(1, features, families)


def slp_errors__rank_of_the_reversals(features, families):
    return rank_at(2, features, families)


def slp_errors__rank_of_the_fourth_members(features, families):
    return rank_at(3, features, families)
