def child_table(even, odd):
    """Negates the whole table, which gives not_parent_of."""
    return -(even + odd)


def odd_pair_even_relation(parent, child):
    """Takes the odd half of one relation, without making it even in the relation first."""
    return (parent - parent.T) / 2
