def compose(r, s):
    """Asks for both relations on the same pair, with nobody in between."""
    return r & s


def count_families(n, directed, symmetric):
    """Takes every family to have four members."""
    return n * n * (4 * directed + 2 * symmetric) // 4
