import numpy as np

BREAKS = [
    ("labels = np.repeat([1, -1], len(facts))", "labels = np.repeat([-1, 1], len(facts))"),
    (
        "moved, shared = facts - negations, facts + negations",
        "moved, shared = facts + negations, facts - negations",
    ),
    ("return sign * subject * relation", "return subject * relation"),
    ("return sign * subject * relation", "return sign * relation"),
]
INVITED = [("ridge=0.001", "ridge=0.1", 0)]
# Each run of ROME is dear. A prompt without its subject is refused at once.
SWEEP = {"prompt": ["<b>now</b>"], "target": [], "others": []}


def product_gram__without_the_sign(signs, subjects, relations):
    return (subjects @ subjects.T) * (relations @ relations.T)


def product_gram__adds_the_factors(signs, subjects, relations):
    return np.outer(signs, signs) * (subjects @ subjects.T + relations @ relations.T)


def product_gram__signs_one_side(signs, subjects, relations):
    return signs[:, None] * (subjects @ subjects.T) * (relations @ relations.T)


def product_gram__multiplies_the_matrices(signs, subjects, relations):
    return np.outer(signs, signs) * (subjects @ subjects.T @ relations @ relations.T)


def score_change__forgets_the_softmax(p, shift):
    return shift


def score_change__is_first_order(p, shift):
    return (1 - p) * shift


def score_change__gives_the_new_score(p, shift):
    return np.log(p) + shift - np.log(1 - p + p * np.exp(shift))
