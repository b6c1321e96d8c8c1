"""Any update: applying it, and measuring it."""

import copy

import numpy as np
import pandas as pd
import peft
import pytest
import torch

from lpakit import InputError, Notice, difference, editors, forecast, ripples_of
from lpakit.editing import answers, applied, ripples
from tests.editing.test_edits import NAMED, QUERIES, plain_score, probe_of, state
from tests.tiny import KINDS, oracle, tiny_model, tiny_tokenizer

DOWN = "model.layers.1.mlp.down_proj.weight"
pytestmark = pytest.mark.filterwarnings("ignore::UserWarning:peft")


def random_update(model, part="", scale=0.01):
    generator = torch.Generator().manual_seed(1)
    named = [(name, value) for name, value in model.named_parameters() if part in name]
    return {name: scale * torch.randn(value.shape, generator=generator) for name, value in named}


def moved(model, update, size=1.0):
    model = copy.deepcopy(model)
    with torch.no_grad():
        for name, change in update.items():
            model.get_parameter(name).add_(change, alpha=size)
    return model


@torch.no_grad()
def scores(model, queries=QUERIES):
    return np.array([plain_score(model, *query).item() for query in queries])


def assert_right_ripples(model, update, **options):
    """Against a float64 copy whose own parameters are changed, and plain autograd."""
    original, probe = state(model), probe_of(model, **options)
    table = ripples_of(probe, update, NAMED, sizes=[-2])
    assert state(model) == original
    wide = copy.deepcopy(model).double().requires_grad_(True)
    wide.config._experts_implementation = "eager"
    values, predicted = [wide.get_parameter(name) for name in update], []
    for query in QUERIES:
        gradients = torch.autograd.grad(plain_score(wide, *query), values, materialize_grads=True)
        predicted.append(
            -2 * sum((g * d).sum().item() for g, d in zip(gradients, update.values(), strict=True))
        )
    assert list(table["query"]) == list(NAMED) and table.actual.abs().max() > 0.005
    np.testing.assert_allclose(table.before, scores(wide), atol=1e-4)
    np.testing.assert_allclose(table.predicted, predicted, atol=1e-4)
    np.testing.assert_allclose(
        table.actual, scores(moved(wide, update, -2)) - scores(wide), atol=1e-4
    )
    np.testing.assert_allclose(
        table.length, 2 * torch.cat([d.flatten() for d in update.values()]).norm(), 1e-4
    )
    return table


@pytest.mark.parametrize("kind", KINDS)
def test_ripples_of_a_change_in_every_parameter(kind):
    model = tiny_model(kind)
    assert_right_ripples(model, random_update(model))


@pytest.mark.parametrize("part", ["h.1.mlp.c_proj", "h.3.", "wpe", "ln_f", "lm_head"])
def test_ripples_of_parameters_that_the_probe_does_not_measure(part):
    model = tiny_model("gpt2", tied=False)
    assert_right_ripples(model, random_update(model, part), layers=2, modules="attn", head=False)


def test_ripples_of_a_bfloat16_model_has_the_columns_of_ripples():
    model = tiny_model().bfloat16()
    table = assert_right_ripples(model, random_update(model, DOWN))
    assert list(table) == list(ripples(probe_of(model), NAMED, {"q0": 1}))


def test_either_name_of_a_tied_matrix_moves_both_uses_and_both_names_untie_it():
    model = tiny_model()
    [change] = random_update(model, "embed_tokens").values()
    assert_right_ripples(model, {"lm_head.weight": change})
    both = ripples_of(
        probe_of(model), {"lm_head.weight": change, "model.embed_tokens.weight": 0 * change}, NAMED
    )
    model.lm_head.weight = torch.nn.Parameter(model.lm_head.weight.detach().clone())
    np.testing.assert_allclose(
        both.actual, scores(moved(model, {"lm_head.weight": change})) - scores(model), atol=1e-4
    )


@pytest.mark.parametrize("dtype", [torch.float32, torch.bfloat16])
def test_generate_sees_an_applied_update_and_an_error_leaves_the_model_as_it_was(dtype):
    model = tiny_model().to(dtype).train()
    update, original = random_update(model, "layers.1", 0.3), state(model)
    ids = torch.tensor([tiny_tokenizer()(QUERIES[0][0]).input_ids])
    wanted, unedited = (
        moved(copy.deepcopy(model).float().eval(), update, size).generate(ids, max_new_tokens=6)
        for size in (2, 0)
    )
    with pytest.raises(KeyboardInterrupt), applied(probe_of(model), update, 2):
        assert (
            model.generate(ids, max_new_tokens=6).tolist() == wanted.tolist() != unedited.tolist()
        )
        raise KeyboardInterrupt
    assert state(model) == original


def test_a_probe_that_would_round_the_update_says_so():
    model = tiny_model()
    with (
        pytest.warns(Notice, match="bfloat16"),
        applied(probe_of(model, precision="bfloat16"), random_update(model, DOWN)),
    ):
        pass


@pytest.mark.parametrize(
    ("update", "message"),
    [
        ({}, "Give a dict"),
        ({"layers.1.mlp.down_proj.weight": torch.zeros(32, 48)}, f"nearest name is '{DOWN}'"),
        ({DOWN: torch.zeros(48, 32)}, "Transpose"),
        ({DOWN: torch.zeros(48)}, r"shape \[32, 48\] in the model, and \[48\]"),
        ({"lm_head.weight": torch.zeros(601, 32)}, "resize_token_embeddings"),
        ({DOWN: torch.full((32, 48), torch.nan)}, "NaN"),
        ({DOWN: 1.0}, r"and \[\] in the edit"),
        (dict.fromkeys([DOWN, f"base_model.model.{DOWN}"], torch.zeros(32, 48)), "twice"),
    ],
)
def test_a_bad_update_is_refused(update, message):
    with pytest.raises(InputError, match=message):
        ripples_of(probe_of(tiny_model()), update, NAMED)


def adapted(base, config):
    model = peft.get_peft_model(base, config).eval()
    with torch.no_grad():
        for value in model.parameters():
            value.add_(0.05 * torch.randn_like(value) * value.requires_grad)
    return model


def test_peft_names_and_plain_names_both_reach_a_peft_model():
    base = tiny_model()
    model = adapted(base, peft.LoraConfig(target_modules=["down_proj"], modules_to_save=["o_proj"]))
    update = random_update(model, "layers.1.mlp.down_proj")  # the base matrix, A and B
    table = assert_right_ripples(model, update)
    renamed = {
        name.removeprefix("base_model.model.").replace(".base_layer", ""): d
        for name, d in update.items()
    }
    assert DOWN in renamed and ripples_of(probe_of(model), renamed, NAMED, [-2]).equals(table)
    with pytest.warns(Notice, match="loaded afresh"):
        torch.testing.assert_close(difference(base, model), difference(tiny_model(), model))


def test_other_forms_of_a_change_and_of_sizes_give_the_same_table():
    probe = probe_of(tiny_model())
    change = random_update(probe.model, DOWN)[DOWN]
    expected = ripples_of(probe, {DOWN: change}, NAMED)
    for form in (change.double(), change.numpy()):
        assert ripples_of(
            probe, {DOWN: form}, NAMED, torch.ones(1)
        ).actual.tolist() == pytest.approx(expected.actual.tolist(), abs=1e-5)


def test_a_model_in_place_of_a_probe_and_a_dict_in_place_of_a_query_are_refused():
    model, fact = tiny_model(), ("Rome is in", "Italy")
    update = random_update(model, DOWN)
    calls = {
        ripples_of: (update, NAMED),
        ripples: (NAMED, {}),
        editors.rome: (*fact, "Rome"),
        editors.lora: fact,
    }
    for call, arguments in calls.items():
        with pytest.raises(InputError, match="is no probe"):
            call(model, *arguments)
    with pytest.raises(InputError, match="is not a query"):
        ripples_of(probe_of(model), update, {"fact": {"prompt": fact[0], "target": fact[1]}})


def test_an_update_that_overflows_is_mentioned():
    probe = probe_of(tiny_model())
    update = random_update(probe.model, DOWN, 1e30)
    with pytest.warns(Notice, match="not finite"):
        ripples_of(probe, update, NAMED, [1e9])


def test_the_cosine_with_a_named_query_stands_beside_its_ripples():
    model = tiny_model()
    probe, update = probe_of(model), random_update(model, DOWN)
    table = ripples_of(probe, update, NAMED, [1, 2], cosine_with="q2")
    _, gram = oracle(model, probe.tokenizer, QUERIES)
    cosines = gram[2] / np.sqrt(gram[2, 2] * gram.diagonal())
    np.testing.assert_allclose(table.cosine, [*cosines, *cosines], atol=2e-5)
    with pytest.raises(InputError, match="is not known. Use one of 'q0'"):
        ripples_of(probe, update, NAMED, cosine_with="fact")


def test_a_forecast_ranks_by_the_first_order_change_whatever_form_the_facts_have():
    model = tiny_model()
    probe, update = probe_of(model), random_update(model, DOWN, 0.1)
    wanted = assert_right_ripples(model, update).predicted / -2
    table = pd.DataFrame(QUERIES, list("abcdef"), ["prompt", "target"]).assign(note="mine")
    order = wanted.abs().sort_values(ascending=False).index
    for facts, names in [(table, "abcdef"), (QUERIES, range(6)), (NAMED, list(NAMED))]:
        found = forecast(probe, update, facts)
        assert list(found.index) == [names[number] for number in order] and "actual" not in found
        np.testing.assert_allclose(found.predicted, wanted[order], atol=1e-5)
        ripples = ripples_of(probe, update, facts)
        assert list(ripples["query"]) == list(names)
        np.testing.assert_allclose(ripples.predicted, wanted, atol=1e-5)
    assert set(forecast(probe, update, table).note) == {"mine"}
    for facts in ([], table[:0], table.drop(columns="target"), "facts.csv", None):
        with pytest.raises(InputError, match="a table with prompt and target"):
            forecast(probe, update, facts)


def test_many_batches_give_what_one_does_and_a_table_may_have_foils(monkeypatch):
    probe = probe_of(tiny_model())
    update = random_update(probe.model, DOWN, 0.1)
    queries = [*QUERIES, ("Plato wrote in", "the", "a"), QUERIES[0]]
    wanted = ripples_of(probe, update, queries, [1, 2])
    monkeypatch.setattr(answers, "BATCH", 20)
    table = pd.DataFrame([query[:2] for query in queries], columns=["prompt", "target"])
    table.loc[6, "foil"] = "a"
    pd.testing.assert_frame_equal(ripples_of(probe, update, table, [1, 2]), wanted, atol=1e-4)
    np.testing.assert_allclose(wanted.before[:8], scores(probe.model, queries), atol=1e-4)


def test_a_hook_gets_the_whole_text_of_each_query_alone():
    model = tiny_model()
    model.lm_head.register_forward_hook(lambda _, __, logits: logits * (1 + logits.shape[1] / 9))
    with pytest.warns(Notice, match="depend on what follows"):
        probe_of(model).scores(QUERIES)
    assert_right_ripples(model, random_update(model, DOWN))


def test_a_mixture_is_measured_on_a_card_whose_grouped_product_has_one_derivative(monkeypatch):
    monkeypatch.setattr("transformers.integrations.moe._can_use_grouped_mm", lambda *_: False)
    model = tiny_model("qwen3_moe")
    model.set_experts_implementation("grouped_mm")
    assert_right_ripples(model, random_update(model, "layers.1."))
    assert model.config._experts_implementation == "grouped_mm"


@pytest.mark.parametrize("dtype", [torch.float32, torch.bfloat16])
def test_autograd_works_inside_applied_as_it_does_outside(dtype):
    model = tiny_model().to(dtype)
    update, names = random_update(model, DOWN, 0.1), [DOWN, "model.layers.2.mlp.up_proj.weight"]

    def gradients(model):
        values = [model.get_parameter(name) for name in names]
        return torch.autograd.grad(plain_score(model, *QUERIES[0]), values)

    wanted = gradients(moved(copy.deepcopy(model).float(), update))
    with applied(probe_of(model), update):
        torch.testing.assert_close(gradients(model), wanted)
    with torch.no_grad(), applied(probe_of(model), update):
        assert not plain_score(model, *QUERIES[0]).requires_grad
