BREAKS = [
    ("else (tail, head)", "else (head, tail)"),
    ("u.T * v_child", "u * v_child"),
    ("[1, -1, -1, 1]])", "[1, -1, 1, 1]])"),
    ("{+1: even_blocks, -1: odd_blocks}", "{-1: even_blocks, +1: odd_blocks}"),
]


def child_table__negates_the_whole_table(even, odd):
    return -(even + odd)


def child_table__flips_the_even_half(even, odd):
    return odd - even


def child_table__drops_the_odd_half(even, odd):
    return even


def odd_pair_even_relation__ignores_the_child_table(parent, child):
    return (parent - parent.T) / 2


def odd_pair_even_relation__takes_the_other_mismatch(parent, child):
    return (parent + parent.T - child - child.T) / 4


def odd_pair_even_relation__halves_only_once(parent, child):
    return (parent - parent.T + child - child.T) / 2


def odd_pair_even_relation__takes_both_mismatches(parent, child):
    return (parent - child.T) / 2
