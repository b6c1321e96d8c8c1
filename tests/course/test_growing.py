"""Lesson 13's stored runs are those of its cells, and its comparison is fair."""

from copy import deepcopy
from itertools import product

import pytest
import torch
from torch.nn.utils import parameters_to_vector, vector_to_parameters

from lpakit import studies
from tools import growing, grown_logic
from tools.growing import Run, untrained
from tools.grown_logic import RULES, lesson

MODELS = ["transformer", "product"]


@pytest.fixture(autouse=True)
def on_the_cpu(monkeypatch):
    monkeypatch.setattr(growing, "DEVICE", "cpu")


def alone(run, model):
    optimizer = torch.optim.AdamW(model.parameters(), run.lr, weight_decay=run.weight_decay)
    return lesson.train(model, optimizer, *growing.batches(run))


@pytest.mark.parametrize("name", [*MODELS, "learn a mixture"])
def test_runs_that_are_trained_together_end_as_they_would_alone(name):
    runs = [Run(name, 0.03, 0.1, 0.7, 0, 3), Run(name, 0.01, 3.0, 0.3, 1, 3)]
    for run, history in growing.train_together(runs, every=100).items():
        one, other = untrained(run), untrained(run)
        list(alone(run, one))
        other.load_state_dict(history[3])
        sentences = growing.batches(run)[0][0]
        assert not torch.allclose(one(sentences), untrained(run)(sentences), atol=1e-5)
        assert torch.allclose(one(sentences), other(sentences), atol=1e-5)


@pytest.mark.parametrize(("name", "step"), [("transformer", 0), ("product", 200)])
def test_the_cells_give_a_stored_row_again(name, step):
    """Rounding soon parts two transformers, so only the product is followed into training."""
    rows = studies.stored("growing_steps", name).query(f"in_full == 0.7 and step == {step}")
    row = rows.iloc[-1]
    run = Run(*(row[field] for field in Run.__annotations__))
    model, world = untrained(run), lesson.make_world(run.in_full, run.seed)
    assert step in alone(run, model)  # which trains up to that step
    found = lesson.answers(model, world) | lesson.cosines(model, world)
    assert found == pytest.approx(row[list(found)].to_dict(), abs=0.01)


@pytest.mark.parametrize("name", MODELS)
def test_a_feature_is_the_slope_of_a_logit_and_an_edit_reaches_its_goal(name):
    model = untrained(Run(name, 0, 0, 0, 0, 0)).double()
    sentences = lesson.make_world().sentences[0]
    start = parameters_to_vector(model.parameters()).detach()
    nudge, moved = 1e-8 * torch.randn_like(start), deepcopy(model)
    vector_to_parameters(start + nudge, moved.parameters())
    change = moved(sentences) - model(sentences)
    assert torch.allclose(lesson.features(model, sentences) @ nudge, change, 1e-3, 1e-12)
    assert lesson.edited(model, sentences[0], 1.5)(sentences[0]).item() == pytest.approx(1.5, 0.02)
    assert torch.equal(parameters_to_vector(model.parameters()), start)


def test_the_transformer_is_causal_and_no_hidden_sentence_is_trained_on():
    world, model = lesson.make_world(), untrained(Run("transformer", 0, 0, 0, 0, 0))
    fact, negation = model.read(world.sentences[0, :2])
    assert torch.allclose(fact[0], negation[0], atol=1e-6) and not fact[1].allclose(negation[1])
    drawn = lesson.draw_batches(world, 100, 0)[0].flatten(0, 1)
    assert set(map(tuple, drawn.tolist())) == set(map(tuple, world.sentences[world.shown].tolist()))
    assert len(world.sentences.flatten(0, 1).unique(dim=0)) == world.truth.numel()
    assert not world.shown[-lesson.HIDDEN :].any()


def test_each_model_had_the_same_search_on_other_worlds_than_are_reported():
    search = studies.stored("growing_search")
    grid = set(product(MODELS, growing.RATES, growing.DECAYS, growing.TUNING_SEEDS))
    assert set(zip(search.model, search.lr, search.weight_decay, search.seed, strict=True)) == grid
    best = lesson.best_settings(search)
    for table in ("steps", "ends", "edits", "in_a_row", "unlearning", "and"):
        rows = studies.stored(f"growing_{table}")
        expected = RULES if table == "and" else MODELS
        assert set(rows.model) == set(expected)
        assert set(rows.seed).isdisjoint(search.seed) and set(rows.steps) == set(search.steps)
        seeds = rows.groupby(["model", "in_full"]).seed.nunique()
        assert (seeds == growing.SEEDS).all()
        for (name, lr, decay), _ in rows.groupby(["model", "lr", "weight_decay"]):
            assert best.get(name, best["product"]) == {"lr": lr, "weight_decay": decay}


def test_editing_known_facts_turns_the_sign_of_is_and_a_hidden_fact_does_not():
    """The extra's account of what ruins the product."""
    run = Run("product", 0.03, 0.03, 0.7, 0, 300)
    model, world = untrained(run), lesson.make_world()
    list(alone(run, model))

    def sign_after(rows, only=""):
        changed = model
        for row in rows:
            goal = -4.0 if world.truth[row, 0] else 4.0
            changed = lesson.edited(changed, world.sentences[row, 0], goal, only)
        return changed.sign.weight[lesson.WORDS.index("is")].item()

    assert sign_after(range(4)) / sign_after([]) < 0
    assert sign_after([-1]) == pytest.approx(sign_after([]), rel=0.25)
    kept = grown_logic.in_a_row(model, world, "pair", count=2)[-1]
    assert kept["their whole families"] == kept["all other shown sentences"] == 1
