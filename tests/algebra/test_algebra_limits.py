"""Large input is worked through or refused, and no imaginary part is dropped."""

from functools import reduce
from itertools import pairwise, product
from operator import and_

import numpy as np
import pytest

from lpakit import InputError
from lpakit import algebra as kit

NAMES = [f"e{number}" for number in range(20_000)]
CHAIN = kit.Relation(NAMES, pairwise(NAMES), "next")
SMALL, CLASSES = kit.example_algebra(2), kit.truth_classes(2)
p, q = kit.Formula("p"), kit.Formula("q")


def chain_algebra(count):
    return kit.RelationAlgebra(NAMES[:count], {"next": pairwise(NAMES[:count])})


def through_a_hub():
    inwards = kit.Relation(NAMES, product(NAMES, NAMES[:1]))
    return inwards.compose(inwards.converse())


def test_a_sparse_relation_on_many_entities_composes_and_prints():
    twice = CHAIN.compose(CHAIN)
    assert twice.pairs == set(zip(NAMES, NAMES[2:], strict=False))
    assert CHAIN.witnesses(CHAIN, "e7", "e9") == ["e8"] and ("e9", "e8") in CHAIN.converse()
    assert repr(twice).startswith("next;next = {(e0, e2), (e1, e3),") and "19,798 more" in repr(
        twice
    )


def test_many_paths_to_few_tails_are_not_refused():
    inwards = kit.Relation(NAMES[:2000], product(NAMES[:2000], NAMES[:1]))
    assert inwards.converse().compose(inwards).pairs == {("e0", "e0")}


def test_random_features_are_the_family_signs_times_gaussian_vectors():
    algebra = kit.example_algebra(3, friends=True)
    vectors = np.random.default_rng(4).normal(size=(15, 20)) / np.sqrt(20)
    assert np.array_equal(kit.random_slp_features(algebra, 20, 4), algebra.family_signs() @ vectors)


def test_a_formula_may_be_deeper_than_pythons_stack():
    deep, again = (reduce(and_, [p, ~q] * 2_000) for _ in range(2))
    assert CLASSES.index(deep) == CLASSES.index(p & ~q)
    assert deep == again and hash(deep) == hash(again) and deep != ~again and deep & p != p & again
    assert repr(deep).count("∧") == 3_999


@pytest.mark.parametrize("scale", [1e-200, 1e200])
def test_the_least_operator_takes_vectors_of_any_length(scale):
    vectors = np.array([[1, 0], [0.6, 0.8]])
    tensor = kit.least_idempotent_operator(scale * vectors)
    assert scale * tensor == pytest.approx(kit.least_idempotent_operator(vectors))


@pytest.mark.parametrize(
    "call",
    [
        CHAIN.negate,
        through_a_hub,
        lambda: CHAIN.matrix,
        lambda: kit.Relation(NAMES, product(NAMES, NAMES)),
        lambda: kit.RelationAlgebra(
            NAMES[:40], {f"{h}_{t}": [(h, t)] for h, t in product(NAMES[:40], repeat=2)}
        ),
        lambda: kit.RelationAlgebra(NAMES[:40], dict.fromkeys(NAMES[:2000], ())),
        lambda: kit.random_slp_features(SMALL, 10**9),
        lambda: kit.split_kernel(
            chain_algebra(50), np.random.default_rng(0).normal(size=(10_000, 3))
        ),
        lambda: kit.least_idempotent_operator(np.ones((2, 5_000))),
        lambda: kit.least_idempotent_operator(np.ones((5_000, 100))),
        lambda: kit.violations(kit.truth_classes(3), np.ones((256, 5_000))),
        lambda: kit.bilinear_operator(kit.truth_classes(3), np.ones((256, 5_000))),
        lambda: reduce(lambda formula, _: formula & formula, range(100), p),
        lambda: kit.soft_collapse(CLASSES, {"negation": 1e40}),
        lambda: ("e0", "Zed") in CHAIN,
        lambda: kit.Relation([*NAMES, "e5"], []),
    ],
)
def test_what_is_too_large_is_refused_in_a_few_words(call):
    with pytest.raises(
        InputError, match="limit|atoms long|at most|19,980 more|'e5' is listed"
    ) as refusal:
        call()
    assert len(str(refusal.value)) < 300


@pytest.mark.parametrize("kind", [np.complex64, np.complex128, object])
@pytest.mark.parametrize(
    "call",
    [
        lambda values: kit.check_slp(SMALL, values),
        lambda values: kit.split_by_parity(SMALL, values),
        lambda values: kit.violations(CLASSES, values),
        lambda values: kit.bilinear_operator(CLASSES, values),
        kit.least_idempotent_operator,
        kit.features_from_gram,
    ],
)
def test_an_imaginary_part_is_never_dropped(call, kind):
    with pytest.raises(InputError, match="complex.*features.imag"):
        call((np.eye(16) * (1 + 1j)).astype(kind))


def test_the_cure_for_complex_features_gives_the_right_verdict():
    features = SMALL.family_signs() @ np.array([[1, 0], [1j, 0], [0, 1], [0, 1j]])
    assert kit.check_slp(SMALL, features.real).rank == 2
    assert kit.check_slp(SMALL, np.hstack([features.real, features.imag])).holds
