import numpy as np

BREAKS = [
    ("facts.negation - facts.control", "facts.control - facts.negation", 0),
    ("[-1, 3]]) / scales", "[-1, 3]]) * scales", 0),
]
INVITED = [("own_facts = 0", "own_facts = 1", 3)]
SWEEP = {
    "negation": ["It would be wrong to say that France is governed from"],
    "prompt": ["The capital of France is"],
    "factor": [0.1],
}


def side_effect__forgets_the_lengths(cosine, norm, negated_norm):
    return cosine


def side_effect__turns_the_ratio_over(cosine, norm, negated_norm):
    return cosine * norm / negated_norm


def side_effect__takes_a_step_of_one_gradient(cosine, norm, negated_norm):
    return cosine * norm * negated_norm


def side_effect__takes_a_step_of_length_one(cosine, norm, negated_norm):
    return cosine * negated_norm


def _cosine(h, h2, matrix):
    return h @ matrix @ h2 / np.sqrt((h @ matrix @ h) * (h2 @ matrix @ h2))


def whitened_cosine__does_not_invert(h, h2, moment):
    return _cosine(h, h2, moment)


def whitened_cosine__takes_the_diagonal_only(h, h2, moment):
    return _cosine(h, h2, np.diag(1 / np.diag(moment)))


def whitened_cosine__whitens_twice(h, h2, moment):
    return _cosine(h, h2, np.linalg.inv(moment @ moment))


def whitened_cosine__keeps_the_plain_lengths(h, h2, moment):
    return h @ np.linalg.solve(moment, h2) / (np.linalg.norm(h) * np.linalg.norm(h2))
