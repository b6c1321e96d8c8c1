import numpy as np

BREAKS = [("features - features.mean(axis=0)", "features + features.mean(axis=0)", 0)]
INVITED = [
    ('in ("converse", "two-hop")]', 'in ("converse",)]', 0),
    ("features.mean(axis=0) if", "features[0] if", 0),
]
SWEEP = {"facts_of_each_relation": [2]}
SIGNS = np.array([1, -1, 1, -1])


def slp_share__does_not_scale_the_signs(gram):
    return SIGNS @ gram @ SIGNS / np.trace(gram)


def slp_share__counts_one_vector_of_four(gram):
    return SIGNS @ gram @ SIGNS / 16 / np.trace(gram)


def slp_share__swaps_negation_and_converse(gram):
    swapped = np.array([1, 1, -1, -1])
    return swapped @ gram @ swapped / 4 / np.trace(gram)


def slp_share__divides_by_the_whole_matrix(gram):
    return SIGNS @ gram @ SIGNS / 4 / gram.sum()
