import numpy as np
import pytest

BREAKS = [
    ("eta = size / gram[0, 0]", "eta = size / gram[0, 0] ** 0.5"),
    ("solve_edit(gram[:n, :n], wanted)", "wanted / gram.diagonal()[:n]"),
]
INVITED = [("queries = {", 'queries = {"mine": ("Plato wrote in", "Latin")}\n_ = {', 3)]
SWEEP = {"size": [1, 0.1], "requests_given": [1]}


def try_as_a_reader(explorers):
    """What the text says of the last block alone, and a bad line among good ones."""
    moved = step(chooser.probe, 1, False).set_index("query").actual
    assert moved[["two hops", "negation", "other subject"]].min() > 0.3
    both, block = (
        gram_and_scores(chooser.probe, checked(queries), each)[0] for each in (True, False)
    )
    assert block[0, 0] < both[0, 0] / 2
    with pytest.raises(InputError, match="In the line “mine”"):
        checked(queries | {"mine": ("Plato wrote in", "")})


def predict__uses_cosines(gram, size):
    return size * gram[0] / np.sqrt(gram[0, 0] * np.diag(gram))


def predict__takes_the_size_for_eta(gram, size):
    return size * gram[0]


def predict__divides_by_each_querys_own_length(gram, size):
    return size * gram[0] / np.diag(gram)


def predict__forgets_the_size(gram, size):
    return gram[0] / gram[0, 0]
