BREAKS = [
    ("else (t, h)", "else (h, t)"),
    ("(parents - parents.T) / 2", "(parents.T - parents) / 2"),
    ("np.vdot(table, each) / 4", "np.vdot(table, each) / 2"),
]
INVITED = [
    ("slot(*q) == slot(*taught)", "slot(*q) != slot(*taught)", 0),
    ("[[first, second],", "[[3 * first, second],", 0),
    ("random_slp_features(world)", "random_slp_features(world, 120, seed=5)", 0),
]


def child_table__negates_the_whole_table(even, odd):
    return -(even + odd)


def child_table__flips_the_even_half(even, odd):
    return odd - even


def child_table__drops_the_odd_half(even, odd):
    return even
