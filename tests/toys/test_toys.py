"""The toy models, against closed forms, finite differences and `check_slp`."""

import json
from copy import deepcopy
from functools import cache
from pathlib import Path

import numpy as np
import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st
from torch import nn
from torch.nn.utils import parameters_to_vector, vector_to_parameters

from lpakit.algebra import RelationAlgebra, check_slp, example_algebra
from lpakit.errors import InputError
from lpakit.plot import report_card
from lpakit.toys.networks import MLP, Factorized
from lpakit.toys.updates import edit, gradient_features, logits, train

WORLD = example_algebra(3, friends=True)
FACT = ("Ann", "parent_of", "Cy")
CASES = {"a": (1, 0), "b": (0, 1), "c": (1, 1)}
pairs = st.sets(st.tuples(*[st.sampled_from(WORLD.entities)] * 2))


class Branching(nn.Module):
    """A user's model: float32, dropout, a frozen and an unused parameter, and a branch."""

    def __init__(self):
        super().__init__()
        self.table = nn.Parameter(torch.linspace(-1, 1, 54).reshape(WORLD.shape))
        self.frozen = nn.Parameter(torch.tensor(2.0), requires_grad=False)
        self.unused = nn.Parameter(torch.ones(2))
        self.dropout = nn.Dropout(0.5)

    def forward(self, heads, relations, tails):
        assert heads.min() >= 0
        return self.dropout(self.frozen * self.table[heads, relations, tails].sin())[:, None]


class Returning(nn.Linear):
    def __init__(self, function):
        super().__init__(1, 1)
        self.function = function

    def forward(self, heads, relations, tails):
        return self.function(self.bias * heads)


@cache
def ranks(case):
    algebra = example_algebra(6, *map(bool, CASES[case]))
    return [
        check_slp(algebra, gradient_features(algebra, Factorized(algebra, d))).rank
        for d in range(1, 8)
    ]


def mean_cosine(model):
    features = gradient_features(WORLD, model)
    units = features / np.linalg.norm(features, axis=1, keepdims=True)
    return np.sum(units * units[WORLD.rows(negate=True)], axis=1).mean()


@pytest.mark.parametrize("model", [MLP(WORLD, 2, 3), Factorized(WORLD), Branching()], ids=type)
def test_features_match_finite_differences(model):
    probe = deepcopy(model).double()
    parameters = [parameter for parameter in probe.parameters() if parameter.requires_grad]
    start = parameters_to_vector(parameters).detach()

    def scores(step):
        vector_to_parameters(start + step, parameters)
        return logits(WORLD, probe)

    slopes = [
        (scores(step) - scores(-step)) / 2e-6 for step in 1e-6 * torch.eye(len(start)).double()
    ]
    with torch.no_grad():
        assert gradient_features(WORLD, model) == pytest.approx(np.transpose(slopes), abs=1e-7)


def test_factorized_scores_are_the_bilinear_form_in_the_order_of_the_queries():
    model = Factorized(WORLD, 2)
    vectors = dict(zip(WORLD.entities, model.entities.detach().numpy(), strict=True))
    parent, friend = model.matrices.detach().numpy()
    matrices = {"parent_of": parent, "child_of": parent.T, "friend_of": (friend + friend.T) / 2}
    matrices |= {f"not_{name}": -matrix for name, matrix in matrices.items()}
    assert logits(WORLD, model) == pytest.approx(
        [vectors[h] @ matrices[r] @ vectors[t] for h, r, t in WORLD.queries]
    )


@given(pairs, pairs, st.integers(0, 100))
def test_the_factorized_model_has_slp_for_any_relations(first, second, seed):
    algebra = RelationAlgebra(WORLD.entities, {"r": first, "s": second})
    assert check_slp(algebra, gradient_features(algebra, Factorized(algebra, 4, seed))).holds


@pytest.mark.parametrize("case", CASES)
def test_the_rank_reaches_the_families_when_the_width_reaches_the_entities(case):
    a, s = CASES[case]
    expected = [6 * d + (a - 1) * d**2 + s * d * (d + 1) // 2 for d in (1, 2, 3, 4, 5, 6, 6)]
    assert ranks(case) == expected
    assert expected[4] < expected[5] == len(example_algebra(6, bool(a), bool(s)).families())


def test_the_reference_ranks():
    path = Path(__file__).parents[3] / "shared" / "expected" / "theory.json"
    if not path.exists():
        pytest.skip("the reference values are not beside this checkout")
    reference = json.loads(path.read_text(encoding="utf-8"))["factorized_rank_n6_by_width_1_to_7"]
    assert {case: ranks(case) for case in CASES} == reference


@pytest.mark.parametrize(("kind", "holds"), [(MLP, False), (Factorized, True)])
def test_both_models_learn_the_world_but_only_one_has_slp(kind, holds):
    model = train(WORLD, kind(WORLD))
    assert (logits(WORLD, model) > 0).tolist() == [WORLD.is_true(query) for query in WORLD.queries]
    assert check_slp(WORLD, gradient_features(WORLD, model)).holds == holds


def test_the_penalty_opposes_a_fact_and_its_negation():
    plain, aligned = (train(WORLD, MLP(WORLD), alignment, steps=60) for alignment in (0, 1))
    assert mean_cosine(aligned) < -0.7 < -0.3 < mean_cosine(plain)


def test_a_small_edit_follows_the_inner_products():
    model = MLP(WORLD)
    features = gradient_features(WORLD, model)
    phi = features[WORLD.index(FACT)]
    change = logits(WORLD, edit(WORLD, model, FACT, 1e-5)) - logits(WORLD, model)
    assert change / 1e-5 == pytest.approx(features @ phi / (phi @ phi), abs=1e-4)


def test_a_large_edit_lands_in_many_steps_and_carries_the_family_with_it():
    model = Factorized(WORLD)
    change = logits(WORLD, edit(WORLD, model, FACT, 5, steps=200)) - logits(WORLD, model)
    family = change[[WORLD.index(query) for query in WORLD.family(FACT)]]
    assert family[0] == pytest.approx(5, abs=0.1)
    assert family / family[0] == pytest.approx([1, -1, 1, -1])


def test_the_callers_model_and_random_state_are_left_alone():
    model = Branching()
    before, state = parameters_to_vector(model.parameters()).clone(), torch.get_rng_state()
    for changed in (train(WORLD, model, alignment=1, steps=2), edit(WORLD, model, FACT, 1)):
        assert not np.allclose(logits(WORLD, changed), logits(WORLD, model))
    assert logits(WORLD, MLP(WORLD)).tolist() == logits(WORLD, MLP(WORLD)).tolist()
    assert torch.equal(parameters_to_vector(model.parameters()), before)
    assert model.training and model.table.dtype == torch.float32
    assert torch.equal(torch.get_rng_state(), state)


def test_the_report_card_draws_the_report():
    report = check_slp(WORLD, gradient_features(WORLD, Factorized(WORLD, 1)))
    card = report_card(report, title="<b>mine</b>")
    errors, shares = card.data[:2]
    assert errors.x == pytest.approx([0, 0, 1 - 4 / 15])
    assert [text[0] for text in errors.text] == ["✓", "✓", "✗"]
    assert shares.x == pytest.approx([100, 0, 0, 0])
    assert "&lt;b&gt;mine&lt;/b&gt;" in card.layout.title.text
    assert "SLP fails" in card.layout.annotations[0].text


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda: Factorized(WORLD, 0), "width=0 must be"),
        (lambda: MLP(WORLD, hidden=2.5), "hidden=2.5 must be"),
        (lambda: logits(WORLD, MLP), "instance"),
        (lambda: logits(WORLD, nn.Linear(3, 1)), "heads, relations, tails"),
        (lambda: gradient_features(example_algebra(4), MLP(WORLD)), "this algebra's indices"),
        (lambda: logits(WORLD, Returning(torch.sum)), "one logit a query"),
        (lambda: gradient_features(WORLD, Returning(torch.detach)), "no gradient"),
        (lambda: train(WORLD, Returning(torch.detach)), "no gradient"),
        (lambda: gradient_features(WORLD, MLP(WORLD).requires_grad_(False)), "no trainable"),
        (lambda: gradient_features(WORLD, MLP(WORLD, hidden=40_000)), "Freeze some"),
        (lambda: train(WORLD, MLP(WORLD), alignment=-1), "0 or more"),
        (lambda: train(WORLD, MLP(WORLD), steps=0), "steps=0 must be"),
        (lambda: edit(WORLD, MLP(WORLD), ("Ann", "parent_of", "Zed"), 1), "Zed"),
        (lambda: edit(WORLD, MLP(WORLD), FACT, np.inf), "finite"),
        (lambda: edit(WORLD, Returning(torch.sin), FACT, 1), "is zero"),
    ],
)
def test_bad_input_is_refused(call, message):
    with pytest.raises(InputError, match=message):
        call()


@pytest.mark.parametrize("toy", [MLP, Factorized])
def test_a_toy_too_large_for_memory_is_refused_at_once(toy):
    with pytest.raises(InputError, match="smaller width"):
        toy(example_algebra(3), width=10**12)
