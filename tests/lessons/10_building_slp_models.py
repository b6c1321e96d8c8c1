"""Lesson 10: wrong answers, broken formulas and invited changes."""

BREAKS = [
    ("[parent, -parent, parent.T, -parent.T,", "[parent, -parent, -parent.T, parent.T,", 5),
    ("parent[ann] * parent[:, ed]", "parent[ann] * parent[ed]"),
]
INVITED = [
    ("fact, rise)  #", "fact, rise, steps=3)  #", 0),
    ("in penalties.items()}, steps", "in [*penalties.items()][::-1]}, steps", 0),
    ("rise, steps=30)", "rise, steps=3)", 0),
]
SWEEP = {"head": ["Di"], "tail": ["Ann"]}


def crowding__leaves_the_graph(features, unrelated):
    units = features / features.norm(dim=1, keepdim=True)
    return (units @ units.T)[unrelated].square().mean().item()


def crowding__of_inner_products(features, unrelated):
    return (features @ features.T)[unrelated].square().mean()


def crowding__lets_signs_cancel(features, unrelated):
    units = features / features.norm(dim=1, keepdim=True)
    return (units @ units.T)[unrelated].mean().square()


def crowding__averages_over_all_pairs(features, unrelated):
    units = features / features.norm(dim=1, keepdim=True)
    return (units @ units.T * unrelated).square().mean()


def tied_score__transposes_and_swaps(head, matrix, tail, negated, converse):
    return (-1) ** negated * (tail @ matrix.T @ head if converse else head @ matrix @ tail)


def tied_score__negates_as_a_probability(head, matrix, tail, negated, converse):
    score = head @ (matrix.T if converse else matrix) @ tail
    return 1 - score if negated else score


def tied_score__never_does_both(head, matrix, tail, negated, converse):
    return head @ (-matrix if negated else matrix.T if converse else matrix) @ tail
