"""Theorems 1 and 2, against closed forms and the characters of the symmetric group."""

import json
from collections import Counter
from functools import cache
from itertools import combinations
from math import factorial, prod
from pathlib import Path

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from lpakit import InputError, RelationAlgebra, factorize
from lpakit.algebra import example_algebra, random_slp_features, rho, split_by_parity, split_kernel
from tests.algebras import CASES, algebras, case_algebra, renamings

EXPECTED = Path(__file__).parents[3] / "shared" / "expected" / "theory.json"


def partitions(n, largest=None):
    if n == 0:
        return [()]
    firsts = range(min(n, largest or n), 0, -1)
    return [(first, *rest) for first in firsts for rest in partitions(n - first, first)]


@cache
def character(shape, cycles):
    """The Murnaghan-Nakayama rule. Removing a rim hook slides one bead down to a free place."""

    def slide(beads, cycles):
        if not cycles:
            return 1
        moves = [
            (old, old - cycles[0])
            for old in beads
            if old >= cycles[0] and old - cycles[0] not in beads
        ]
        return sum(
            (-1) ** sum(new < bead < old for bead in beads)
            * slide(beads - {old} | {new}, cycles[1:])
            for old, new in moves
        )

    return slide({row + place for place, row in enumerate(reversed(shape))}, cycles)


def label(shape):
    return ",".join(map(str, shape))


def multiplicities(n, parity, copies):
    """Of each irreducible in `copies` of the even (+1) or odd (-1) n by n matrices."""
    found = Counter()
    for cycles in partitions(n):
        size = factorial(n) // prod(k**m * factorial(m) for k, m in Counter(cycles).items())
        fixed = cycles.count(1)
        trace = (fixed**2 + parity * (fixed + 2 * cycles.count(2))) // 2
        for shape in partitions(n):
            found[label(shape)] += copies * size * trace * character(shape, cycles)
    return {shape: total // factorial(n) for shape, total in found.items() if total}


def derived_counts(a, s, n):
    families, queries = a * n * n + s * n * (n + 1) // 2, n * n * (4 * a + 2 * s)
    even, odd = multiplicities(n, 1, a + s), multiplicities(n, -1, a)
    return {
        "R": 4 * a + 2 * s,
        "Q": queries,
        "families": families,
        "families_size_2": s * n,
        "families_size_4": families - s * n,
        "dim_W": families,
        "dim_ker": queries - families,
        "dim_even": (a + s) * n * (n + 1) // 2,
        "dim_odd": a * n * (n - 1) // 2,
        "blocks": sum(even.values()) + sum(odd.values()),
        "even": even,
        "odd": odd,
    }


def derived_irreducible(shape):
    n = sum(shape)
    dimension = character(shape, (1,) * n)
    swaps = n * (n - 1) // 2 * character(shape, (2,) + (1,) * (n - 2)) if n > 1 else 0
    return {"dim": dimension, "transposition_sum_eigenvalue": swaps // dimension}


@pytest.mark.parametrize("n", range(1, 9))
@pytest.mark.parametrize("case", CASES)
def test_counts_and_reconstruction(case, n):
    algebra = case_algebra(case, n)
    sizes = Counter(map(len, algebra.families()))
    features = random_slp_features(algebra, sizes.total() + 2, seed=n)
    blocks = factorize(algebra, features)
    even, odd = ([block for block in blocks if block.parity == parity] for parity in (1, -1))
    measured = {
        "R": len(algebra.relations),
        "Q": len(algebra.queries),
        "families": sizes.total(),
        "families_size_2": sizes[2],
        "families_size_4": sizes[4],
        "dim_W": np.linalg.matrix_rank(blocks.basis),
        "dim_ker": split_kernel(algebra, features).dimension,
        "dim_even": sum(block.dimension for block in even),
        "dim_odd": sum(block.dimension for block in odd),
        "blocks": sum(blocks.multiplicities.values()),
        "even": Counter(label(block.shape) for block in even),
        "odd": Counter(label(block.shape) for block in odd),
    }
    # One entity has only two relations, both symmetric, whatever labels they are given.
    assert measured == derived_counts(*CASES["b" if n == 1 else case], n)
    assert np.abs(blocks.reconstruct() - features).max() < 1e-12


@pytest.mark.parametrize("n", range(2, 9))
def test_each_block_has_the_dimension_and_swap_sum_of_its_shape(n):
    algebra = example_algebra(n)
    features = random_slp_features(algebra)
    swaps = sum(rho(algebra, features, {a: b, b: a}) for a, b in combinations(algebra.entities, 2))
    for block in factorize(algebra, features):
        dimension, eigenvalue = derived_irreducible(block.shape).values()
        assert block.dimension == dimension
        np.testing.assert_allclose(block.basis @ swaps.T, eigenvalue * block.basis, atol=1e-8)


@pytest.mark.skipif(
    not EXPECTED.exists(), reason="the independent table of expected values is not here"
)
def test_the_derived_values_equal_the_independent_table():
    table = json.loads(EXPECTED.read_text(encoding="utf-8"))
    for case, (a, s) in CASES.items():
        assert table["cases"][case]["by_n"] == {
            str(n): derived_counts(a, s, n) for n in range(1, 9)
        }
    for n in range(1, 9):
        shapes = multiplicities(n, 1, 1) | multiplicities(n, -1, 1)
        derived = {
            shape: derived_irreducible(tuple(map(int, shape.split(",")))) for shape in shapes
        }
        assert table["irreducibles"][str(n)] == derived


@given(algebras(), st.integers(0, 99), st.data())
def test_factors_obey_both_theorems(algebra, seed, data):
    features = random_slp_features(algebra, len(algebra.families()) + 3, seed)
    blocks, sigma = factorize(algebra, features), data.draw(renamings(algebra))
    closure = list(algebra.relations.values())
    negated = [closure.index(relation.negate()) for relation in closure]
    turned = [closure.index(relation.converse()) for relation in closure]
    images = [algebra.entities.index(sigma[entity]) for entity in algebra.entities]
    matrix = rho(algebra, features, sigma)
    np.testing.assert_allclose(sum(block.features() for block in blocks), features, atol=1e-12)
    for block in blocks:
        np.testing.assert_allclose(block.v[negated], -block.v, atol=1e-12)
        np.testing.assert_allclose(block.v[turned], block.parity * block.v, atol=1e-12)
        np.testing.assert_allclose(block.u.swapaxes(0, 1), block.parity * block.u, atol=1e-12)
        u = block.u @ block.basis
        np.testing.assert_allclose(u @ matrix.T, u[np.ix_(images, images)], atol=1e-9)
        assert block.relation == list(algebra.relations)[np.argmax(np.abs(block.v) > 0.5)]
        assert block.diagonal == bool(np.abs(block.u.diagonal()).max() > 1e-9)


def count_equivariant_maps(sources, targets):
    """The dimension of the space of matrices M with T M = M S, for each S and its T."""
    moves = zip(sources, targets, strict=True)
    equations = np.vstack(
        [np.kron(T, np.eye(len(S))) - np.kron(np.eye(len(T)), S.T) for S, T in moves]
    )
    return equations.shape[1] - np.linalg.matrix_rank(equations, tol=1e-8)


def test_lemma_9_the_equivariant_maps_into_a_block_multiply():
    algebra = case_algebra("c", 4)
    features, names = random_slp_features(algebra), algebra.entities
    orders = [[1, 0, 2, 3], [1, 2, 3, 0]]
    moves = [
        {name: names[image] for name, image in zip(names, order, strict=True)} for order in orders
    ]
    on_pairs = [np.kron(np.eye(4)[:, order], np.eye(4)[:, order]) for order in orders]
    on_queries = [
        np.eye(96)[:, rows] for rows in [*map(algebra.rows, moves), algebra.rows(negate=True)]
    ]
    found = {}
    for block in factorize(algebra, features):
        on_block = [
            np.linalg.pinv(block.basis.T) @ rho(algebra, features, g) @ block.basis.T for g in moves
        ]
        found[block.shape] = count_equivariant_maps(
            on_queries, [*on_block, -np.eye(block.dimension)]
        )
        assert (
            found[block.shape]
            == count_equivariant_maps(on_pairs, on_block) * len(algebra.relations) // 2
        )
    assert found == {(4,): 6, (3, 1): 9, (2, 2): 3, (2, 1, 1): 3}


def test_badly_conditioned_features_are_rebuilt():
    algebra = example_algebra(8, friends=True)
    rotation = np.linalg.qr(np.random.default_rng(0).normal(size=(100, 100)))[0]
    features = algebra.family_signs() @ (rotation * np.logspace(-4, 1, 100))
    assert np.abs(factorize(algebra, features).reconstruct() - features).max() < 1e-12


@given(algebras(), st.integers(0, 99))
def test_parity_parts_have_their_signs_and_measure_the_converse_error(algebra, seed):
    features = np.random.default_rng(seed).normal(size=(len(algebra.queries), 3))
    split = split_by_parity(algebra, features)
    flipped = [algebra.index((t, r, h)) for h, r, t in algebra.queries]
    turned = [algebra.index(algebra.reverse((t, r, h))) for h, r, t in algebra.queries]
    np.testing.assert_allclose(sum(split.parts.values()), features, atol=1e-12)
    for (pair, relation), part in split.parts.items():
        np.testing.assert_allclose(part[flipped], pair * part, atol=1e-12)
        np.testing.assert_allclose(part[turned], relation * part, atol=1e-12)
    gap = features - features[[algebra.index(algebra.reverse(query)) for query in algebra.queries]]
    assert split.mismatch == pytest.approx((gap**2).sum() / (4 * (features**2).sum()))
    assert split_by_parity(algebra, random_slp_features(algebra, seed=seed)).mismatch < 1e-24


def test_bad_input_is_refused():
    algebra, large = example_algebra(3), RelationAlgebra([*"ABCDEFGHI"], {"r": set()})
    with pytest.raises(InputError, match="limit is 8"):
        factorize(large, large.family_signs())
    with pytest.raises(InputError, match="independence: fails"):
        factorize(algebra, random_slp_features(algebra)[:, :8])
    with pytest.raises(InputError, match="negation: +fails"):
        factorize(algebra, np.abs(algebra.family_signs()))
    with pytest.raises(InputError, match=r"shape \(36, d\)"):
        split_by_parity(algebra, np.ones((9, 36)))
