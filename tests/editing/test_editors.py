"""The editors, against plain loops that share no code with them, and edits by ROME's authors."""

import copy

import numpy as np
import pandas as pd
import peft
import pytest
import torch

import lpakit
from benchmarks.editors import plain_rome
from lpakit import GradientProbe, InputError, Notice, difference, ripples_of, studies
from lpakit.editing import applied, mlp_output
from lpakit.editors import finetune, lora, rome
from lpakit.errors import TooLarge
from lpakit.gradients import metric
from lpakit.models import memory
from tests.editing.test_edits import plain_score, probe_of, state
from tests.editing.test_updates import moved, random_update
from tests.shared_data import shared
from tests.tiny import GATED, tiny_model, tiny_tokenizer
from tools import reference

FAMILIES = ["gpt2", "gpt_neox", "llama", "qwen3"]
FACT, SUBJECT = ("The capital city of New Zealand is", "Buenos Aires"), "New Zealand"
pytestmark = pytest.mark.filterwarnings("ignore:The edit fell short", "ignore::UserWarning:peft")


def test_the_editors_are_found_at_the_top():
    assert lpakit.editors.rome is lpakit.editing.editors.rome is rome


@pytest.mark.parametrize(
    ("kind", "layer"), [*((kind, 1) for kind in FAMILIES), ("olmo2", 2), ("llama", 0)]
)
def test_rome_is_the_plain_loop_with_prefixes_and_whitening(kind, layer):
    model, prefixes = tiny_model(kind), ["It was late.", "So"]
    probe, original = probe_of(model), state(model)
    [(name, change)] = rome(probe, *FACT, subject=SUBJECT, layer=layer, prefixes=prefixes).items()
    assert state(model) == original and f".{layer}.mlp." in name
    projection = model.get_submodule(name.removesuffix(".weight"))
    moment = probe.second_moment(projection)
    plain = plain_rome(model, tiny_tokenizer(), projection, *FACT, SUBJECT, prefixes, moment)
    assert ((change.T if kind == "gpt2" else change) - plain).norm() < 0.01 * plain.norm()


OTHERS = {
    "gptj": ("mlp.fc_out.weight", {"rotary_dim": 4}),
    "opt": ("fc2.weight", {"ffn_dim": 48, "word_embed_proj_dim": 32}),
    "phi": ("mlp.fc2.weight", {"intermediate_size": 32}),
    "mixtral": ("mlp.experts.down_proj", GATED | {"num_local_experts": 4}),
    "qwen3_moe": ("mlp.experts.down_proj", {}),
}
EDITORS = {
    "rome": lambda probe, **more: rome(probe, *FACT, SUBJECT, 1, whiten=False, **more),
    "finetune": lambda probe, **more: finetune(probe, *FACT, 1, **more),
    "lora": lambda probe, **more: lora(probe, *FACT, 1, **more),
}


@pytest.mark.parametrize("kind", OTHERS)
def test_each_editor_finds_the_output_of_the_mlp_whatever_it_is_called(kind):
    ending, settings = OTHERS[kind]
    model = tiny_model(kind, **settings)
    probe = probe_of(model)
    for called, editor in EDITORS.items():
        update = editor(probe, steps=4)
        [name] = update
        assert name.endswith(f".1.{ending}")
        change = plain_score(moved(model, update), *FACT) - plain_score(model, *FACT)
        # In a random model the subject's value decides little, so ROME only has to do something.
        assert abs(change) > 0.001 if called == "rome" else change > 0.2
        assert ripples_of(probe, update, {"fact": FACT}).actual[0] == pytest.approx(
            change.item(), abs=1e-3
        )


@pytest.mark.parametrize("kind", ["gptj", "phi"])
def test_rome_is_the_plain_loop_where_attention_and_mlp_run_side_by_side(kind):
    model = tiny_model(kind, **OTHERS[kind][1])
    probe = probe_of(model)
    [(name, change)] = rome(probe, *FACT, SUBJECT, 1).items()
    projection = model.get_submodule(name.removesuffix(".weight"))
    plain = plain_rome(
        model, tiny_tokenizer(), projection, *FACT, SUBJECT, (), probe.second_moment(projection)
    )
    assert (change - plain).norm() < 0.01 * plain.norm()


@pytest.mark.parametrize("kind", ["mixtral", "qwen3_moe"])
def test_rome_changes_the_experts_that_the_subject_uses_and_adds_the_plain_loops_delta(kind):
    model = tiny_model(kind, **OTHERS[kind][1])
    with pytest.warns(Notice, match="without whitening"):
        update = rome(probe_of(model), *FACT, SUBJECT, 1)
    ids = tiny_tokenizer()(FACT[0].removesuffix(" is"), return_tensors="pt").input_ids

    def at_the_subject(model):
        seen = []
        with model.model.layers[1].mlp.experts.register_forward_hook(
            lambda _, x, y: seen.extend([x[1][-1], y[-1]])
        ):
            model(ids)
        return seen

    (used, before), (_, after) = at_the_subject(model), at_the_subject(moved(model, update))
    [change] = update.values()
    assert change.flatten(1).any(1).nonzero().flatten().tolist() == sorted(used.tolist())
    # The plain loop, with the whole mixture for W, ties the same δ to the mixture's input.
    plain = plain_rome(model, tiny_tokenizer(), model.model.layers[1].mlp, *FACT, SUBJECT)
    inputs = []
    with model.model.layers[1].mlp.register_forward_pre_hook(
        lambda _, x: inputs.append(x[0][0, -1])
    ):
        model(ids)
    delta = plain @ inputs[0]
    assert (after - before - delta).norm() < 0.01 * delta.norm()


@pytest.mark.parametrize(("editor", "factor"), [("rome", 5), ("finetune", 95), ("lora", 95)])
def test_each_editor_can_lower_a_fact(editor, factor):
    model = tiny_model()
    update = EDITORS[editor](probe_of(model), lower=True)
    change = plain_score(moved(model, update), *FACT) - plain_score(model, *FACT)
    assert -np.log(1e4) < change < -np.log(factor)


@pytest.mark.parametrize("editor", EDITORS)
def test_an_editor_that_does_not_fit_says_so_before_it_starts(editor, monkeypatch):
    probe = probe_of(tiny_model())
    monkeypatch.setattr(memory, "available", lambda _: 3 * 4 * 32 * 48)
    with pytest.raises(TooLarge, match="needs about"):
        EDITORS[editor](probe)


def test_edits_in_a_row_share_one_second_moment_unless_its_inputs_change(monkeypatch):
    probe, estimates, measure = probe_of(tiny_model()), [], metric._measure
    monkeypatch.setattr(metric, "_measure", lambda *given: estimates.append(1) or measure(*given))
    first = rome(probe, *FACT, SUBJECT, 1, steps=2)
    with applied(probe, first):
        rome(probe, *FACT, SUBJECT, 1, steps=2)
    assert len(estimates) == 1
    with applied(probe, random_update(probe.model, "1.mlp.up_proj")):
        rome(probe, *FACT, SUBJECT, 1, steps=2)
    assert len(estimates) == 2


def test_rome_heeds_a_hook_of_the_owner():
    model = tiny_model()
    model.lm_head.register_forward_hook(
        lambda _, __, logits: logits * (1 + torch.arange(logits.shape[1])[:, None] / 9)
    )
    [change] = rome(probe_of(model), *FACT, SUBJECT, 1, whiten=False).values()
    plain = plain_rome(model, tiny_tokenizer(), model.model.layers[1].mlp.down_proj, *FACT, SUBJECT)
    assert (change - plain).norm() < 0.01 * plain.norm()


def test_rome_agrees_with_its_authors_on_gpt2():
    rows = pd.read_csv(shared("expected/rome_gpt2.csv")).query("edit == 2")
    probe, fact = GradientProbe("openai-community/gpt2", progress=False), rows.iloc[0]
    update = rome(
        probe, fact.prompt, fact.target, subject=fact.subject, layer=3, whiten=False, prefixes=[]
    )
    table = ripples_of(
        probe, update, {row.query: (row.prompt, row.target) for row in rows.itertuples()}
    )
    columns = ["before", "predicted", "actual"]
    np.testing.assert_allclose(table[columns], rows[columns], atol=0.05)


def trained(model, rate, steps=3):
    """torch's Adam on whatever asks for a gradient, with whole forward passes."""
    adam = torch.optim.Adam(
        [value for value in model.parameters() if value.requires_grad], lr=rate, maximize=True
    )
    for _ in range(steps):
        adam.zero_grad()
        plain_score(model, *FACT).backward()
        adam.step()
    return model


def assert_same_update(found, wanted):
    assert found.keys() == wanted.keys()
    flat = [torch.cat([update[name].flatten() for name in found]) for update in (found, wanted)]
    assert (flat[0] - flat[1]).norm() < 0.02 * flat[1].norm()


@pytest.mark.parametrize("kind", FAMILIES)
def test_finetune_and_lora_are_plain_training_of_the_measured_weights(kind):
    model = tiny_model(kind).train()
    probe, original, seed = (
        probe_of(model, layers=2, modules="mlp"),
        state(model),
        torch.get_rng_state(),
    )
    by_adam, by_lora = (
        finetune(probe, *FACT, steps=4, rate=1e-3),
        lora(probe, *FACT, 1, steps=4, rate=1e-2),
    )
    assert state(model) == original and torch.equal(torch.get_rng_state(), seed)

    twin = copy.deepcopy(model).eval()
    for name, value in twin.named_parameters():
        value.requires_grad_(".2.mlp." in name)
    assert_same_update(by_adam, difference(model, trained(twin, 1e-3)))
    torch.manual_seed(0)
    config = peft.LoraConfig(
        target_modules=[mlp_output(probe, 1)[0].removesuffix(".weight")], r=8, lora_alpha=8
    )
    assert_same_update(
        by_lora,
        difference(model, trained(peft.get_peft_model(copy.deepcopy(model), config).eval(), 1e-2)),
    )


def test_a_tied_head_is_trained_only_if_it_is_shared():
    model = tiny_model()
    assert all("layers.3" in name for name in finetune(probe_of(model), *FACT, steps=2))
    assert "model.embed_tokens.weight" in finetune(
        probe_of(model, tied_head="shared"), *FACT, steps=2
    )
    assert "lm_head.weight" in finetune(probe_of(tiny_model(tied=False)), *FACT, steps=2)


@pytest.mark.parametrize("editor", [finetune, lora, lambda *given: rome(*given, SUBJECT)])
def test_a_bfloat16_model_with_an_adapter_is_edited_even_in_inference_mode(editor):
    probe = probe_of(
        peft.get_peft_model(tiny_model().bfloat16(), peft.LoraConfig(target_modules=["down_proj"]))
    )
    with torch.inference_mode():
        assert ripples_of(probe, editor(probe, *FACT), {"fact": FACT}).actual[0] > 1


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda probe: rome(probe, *FACT, "Old Zealand"), "not in the prompt"),
        (lambda probe: rome(probe, *FACT, SUBJECT, layer=4), "blocks are 0 to 3"),
        (lambda probe: rome(probe, *FACT, SUBJECT, layer=-1), "no later token"),
        (lambda probe: rome(probe, *FACT, SUBJECT, prefixes="So"), "list of texts"),
        (lambda probe: finetune(probe, *FACT, rate=0), "above 0"),
        (lambda probe: finetune(probe.with_options(modules="head"), *FACT), "tied head"),
        (
            lambda probe: lora(probe.with_options(modules="input_layernorm"), *FACT),
            "no linear layer",
        ),
        (lambda probe: lora(probe, FACT[0], ""), "empty"),
        (lambda probe: rome(probe, *FACT, SUBJECT, whiten="no"), "True or False"),
        (lambda probe: finetune(probe, *FACT, lower="no"), "True or False"),
    ],
)
def test_bad_input_is_refused(call, message):
    with pytest.raises(InputError, match=message):
        call(probe_of(tiny_model()))


def test_a_subject_on_the_sink_and_an_edit_that_fails_are_mentioned():
    with pytest.warns(Notice, match="first token"), pytest.warns(Notice, match="fell short"):
        rome(probe_of(tiny_model()), "A is in", "Rome", "A", whiten=False, steps=2)


def test_the_stored_study_is_of_the_built_in_edits_and_a_sample_of_it_is_measured_again():
    edits, model = studies.false_edits(), "distilbert/distilgpt2"
    for _, rows in studies.stored("editors").groupby(["model", "editor", "size"]):
        assert rows[list(edits)].to_numpy().tolist() == edits.to_numpy().tolist()
    probe, sample = GradientProbe(model, progress=False), edits[edits.edit == 24]
    found, wanted = (
        studies.editor_ripples(probe, sample, sizes=[1]),
        studies.stored("editors", model),
    )
    columns = ["before", "predicted", "actual", "share"]
    np.testing.assert_allclose(
        found[columns], wanted.query("edit == 24 and size == 1")[columns], atol=0.05
    )
    found, wanted = reference.edit_cosines(probe, sample), studies.stored("editor_cosines", model)
    np.testing.assert_allclose(
        found.filter(like="cosine"), wanted.query("edit == 24").filter(like="cosine"), atol=1e-3
    )


def test_an_interval_resamples_whole_edits():
    values = np.random.default_rng(0).normal(size=100)
    rows = pd.DataFrame(
        [(edit, query, x) for edit, x in enumerate(values) for query in range(9)],
        columns=["edit", "query", "x"],
    )
    found = studies.over_edits(np.mean, rows, "x")
    assert found["mean"] == pytest.approx(values.mean())
    assert found.high - found.low == pytest.approx(2 * 1.96 * values.std() / 10, rel=0.1)
    assert studies.over_edits(np.mean, rows.drop(columns="query"), "x").equals(found)
    for unfit, message in [
        (rows.drop(columns="edit"), "no column 'edit'"),
        (rows[:9], "two edits"),
    ]:
        with pytest.raises(InputError, match=message):
            studies.over_edits(np.mean, unfit, "x")
