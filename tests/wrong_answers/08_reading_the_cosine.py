def pooled_cosine(dots, norms, negated_norms):
    """Averages the modules' cosines, as if a short gradient counted as much as a long one."""
    return (dots / (norms * negated_norms)).mean()


def side_effect(cosine, norm, negated_norm):
    """Forgets that the two gradients may differ in length."""
    return cosine
