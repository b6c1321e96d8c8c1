"""lpakit compare, from folders to its table and report."""

import copy
import json
import logging

import numpy as np
import pandas as pd
import peft
import pytest
import torch
from safetensors.torch import load_file, save_file
from transformers import AutoModelForCausalLM

from lpakit import GradientProbe, InputError, Notice, cli, compare, files
from lpakit.editing import save_update
from lpakit.editing.differences import opened
from lpakit.evaluation.scores import summary
from lpakit.models import loading
from lpakit.reports.verdict import save_comparison, verdict_of
from tests.editing.test_differences import method_config, trained
from tests.editing.test_edits import plain_score
from tests.editing.test_updates import DOWN, adapted, moved, random_update, scores
from tests.tiny import KINDS, PAIRS, saved, tiny_model, tiny_tokenizer

pytestmark = pytest.mark.filterwarnings(
    "ignore:Controls not built", "ignore:The data frame", "ignore::UserWarning:peft"
)
TIGHT = "2GB"  # with this limit, the blocks are read from disk
MARKUP = pd.DataFrame(
    [("=1+1 <script>x</script> is", "=1+1 <script>x</script> is not", "the")], columns=list(PAIRS)
)


@pytest.fixture
def base(tmp_path):
    return saved(tiny_model(), tmp_path / "base")


@pytest.mark.parametrize("kind", ["adapter", "checkpoint"])
def test_the_table_and_the_summary_are_what_the_two_models_say(kind, base, tmp_path):
    model = tiny_model()
    by_hand = moved(model, random_update(model, DOWN, 0.2))
    edited = (
        by_hand
        if kind == "checkpoint"
        else adapted(copy.deepcopy(model), peft.LoraConfig(lora_alpha=64))
    )
    edited.save_pretrained(tmp_path / "edited")
    table = compare(base, tmp_path / "edited", PAIRS, memory_limit=TIGHT)
    report = save_comparison(table, tmp_path / "out")
    rows = pd.read_csv(report.parent / "ripples.csv")
    queries = list(zip(rows.prompt, rows.target, strict=True))
    np.testing.assert_allclose(rows.before, scores(model, queries), atol=1e-4)
    np.testing.assert_allclose(rows.before + rows.actual, scores(edited, queries), atol=1e-4)

    fact, negation = (
        scores(edited, both) - scores(model, both)
        for both in (
            list(zip(prompts, PAIRS.target, strict=True))
            for prompts in (PAIRS.prompt, PAIRS.negated_prompt)
        )
    )
    lines = summary(table).set_index("query")
    assert 0 < lines.facts.filter(like="negation").sum() == (abs(fact) >= 0.5).sum() < len(PAIRS)
    for name, sign in {"negation": 1, "negation (the fact fell)": -1}.items():
        far = sign * fact >= 0.5
        if far.any():
            assert lines["moved with"][name] == (sign * negation >= 0.5)[far].sum()
            assert lines.actual[name] == pytest.approx(negation[far].mean(), abs=1e-3)
    assert f"{(fact >= 0.5).sum()} rose and {(fact <= -0.5).sum()} fell" in report.read_text(
        "utf-8"
    )


def test_text_stays_text_a_users_file_is_kept_and_a_changed_config_is_noticed(base, tmp_path):
    model = tiny_model(hidden_act="relu")
    edited = saved(moved(model, random_update(model, DOWN)), tmp_path / "edited")
    (tmp_path / "report.html").write_text("mine")
    with (
        pytest.warns(Notice, match="more than the update's weights"),
        pytest.warns(Notice, match="is kept"),
    ):
        report = save_comparison(compare(base, edited, MARKUP), tmp_path)
    assert (tmp_path / "report.html").read_text() == "mine" and report.name == "report.new.html"
    assert "<script>x" not in report.read_text("utf-8")
    rows = pd.read_csv(tmp_path / "ripples.new.csv")
    assert rows.prompt[0].startswith("'=1+1") and rows.predicted.isna().all()
    record = json.loads((tmp_path / "comparison.new.json").read_text())
    assert "own scores" in record["notices"][-1]


@pytest.mark.parametrize(
    "columns",
    [
        {"new_target": "1984"},
        {"New Target": 1984.0},
        {"new_target": 1984, "negated_target": PAIRS.target},
    ],
)
def test_counterfact_is_scored_on_its_new_target(columns, base, tmp_path):
    model = tiny_model()
    edited = saved(moved(model, random_update(model, DOWN)), tmp_path / "edited")
    with pytest.warns(Notice, match="new_target"):
        assert set(compare(base, edited, PAIRS[:1].assign(**columns)).target) == {"1984"}


def test_a_model_is_not_compared_with_itself(base):
    with pytest.raises(InputError, match="same weights"):
        compare(base, base, PAIRS)


def test_rows_that_share_an_id_keep_their_own_facts_and_a_likely_new_target_is_named(
    base, tmp_path
):
    model = tiny_model()
    edited = saved(moved(model, random_update(model, DOWN)), tmp_path / "edited")
    facts = PAIRS[:2].assign(id="a", condition=["negation", "mine"], target_new="Rome", news="none")
    with pytest.warns(Notice, match="column target_new is not scored"):
        rows = compare(base, edited, facts)
    own = rows[rows.condition == "fact"].set_index("prompt").actual[PAIRS.prompt[:2]]
    assert rows.set_index("condition").fact_change[["negation", "mine"]].tolist() == own.tolist()


def test_no_id_merges_two_facts_and_no_condition_makes_one(base, tmp_path):
    edited = saved(trained(tiny_model()), tmp_path / "edited")
    facts = PAIRS[:3].assign(id=["a", "a", "a (2)"], condition=["negation", "mine", "negation"])
    rows, _ = measured(base, edited, facts)
    own = rows[rows.condition == "fact"]
    assert own.prompt.tolist() == facts.prompt.tolist() and own.fact_change.equals(own.actual)
    with pytest.raises(InputError, match="Row with id b .*condition is “fact”"):
        measured(base, edited, PAIRS[:1].assign(id="b", condition="fact"))


def measured(base, edited, data=PAIRS[:2], **settings):
    """The table of compare, and its queries."""
    rows = compare(base, edited, data, **settings)
    return rows, list(zip(rows.prompt, rows.target, strict=True))


def first_order(before, after, queries):
    """⟨∇s, after − before⟩ by plain autograd, for two models with the same parameters."""
    values = dict(before.requires_grad_(True).named_parameters())
    changes = [
        after.get_parameter(name).detach() - value.detach() for name, value in values.items()
    ]
    products = []
    for query in queries:
        score = plain_score(before, *query)
        gradients = torch.autograd.grad(score, list(values.values()), materialize_grads=True)
        products.append(sum((g * d).sum().item() for g, d in zip(gradients, changes, strict=True)))
    return products


@pytest.mark.parametrize("kind", ["gpt2", "qwen3_moe", "gemma2", "gpt_neox"])
def test_a_full_fine_tune_is_predicted_as_autograd_does(kind, tmp_path):
    model = tiny_model(kind, num_hidden_layers=2).bfloat16()
    base = saved(model, tmp_path / "base")
    model = AutoModelForCausalLM.from_pretrained(base, dtype="float32", attn_implementation="eager")
    edited = moved(model, random_update(model))
    rows, queries = measured(base, saved(edited, tmp_path / "edited"), memory_limit=TIGHT)
    np.testing.assert_allclose(rows.before + rows.actual, scores(edited, queries), atol=1e-4)
    np.testing.assert_allclose(rows.predicted, first_order(model, edited, queries), atol=1e-4)
    assert len(rows.attrs["lengths"]) == len(list(model.parameters()))  # a tied one counts once


EXPERTS = ["mlp.experts.gate_up_proj", "mlp.experts.down_proj"]


@pytest.mark.parametrize(
    ("kind", "config"),
    [
        ("gpt2", method_config("lora", "gpt2")),
        ("qwen3", method_config("pissa", "qwen3")),
        ("qwen3", method_config("dora", "qwen3")),
        ("qwen3", peft.LoraConfig(target_modules=["v_proj"], modules_to_save=["embed_tokens"])),
        ("mixtral", peft.LoraConfig(target_modules=[], target_parameters=EXPERTS)),
    ],
)
def test_two_checkpoints_of_one_adapter(kind, config, tmp_path):
    shape = KINDS["llama"] if kind == "mixtral" else {}
    base = saved(tiny_model(kind, num_hidden_layers=2, **shape), tmp_path / "base")
    model = peft.get_peft_model(AutoModelForCausalLM.from_pretrained(base), config).eval()
    trained(model).save_pretrained(tmp_path / "first")
    first = copy.deepcopy(model)
    trained(model).save_pretrained(tmp_path / "second")
    rows, queries = measured(tmp_path / "first", tmp_path / "second")
    np.testing.assert_allclose(rows.before, scores(first, queries), atol=2e-4)
    np.testing.assert_allclose(rows.before + rows.actual, scores(model, queries), atol=2e-4)
    wanted = first_order(first.merge_and_unload(), model.merge_and_unload(), queries)
    np.testing.assert_allclose(rows.predicted, wanted, atol=2e-4)
    assert rows.actual.abs().max() > 0.01


@pytest.mark.parametrize(
    ("config", "cause"),
    [
        (method_config("lora bias", "qwen3"), "can't merge"),
        (peft.PromptTuningConfig(task_type="CAUSAL_LM", num_virtual_tokens=2), "learned prompt"),
        (peft.PrefixTuningConfig(task_type="CAUSAL_LM", num_virtual_tokens=2), "learned prompt"),
    ],
)
def test_an_adapter_with_no_update_gets_its_actual_changes_alone(config, cause, base, tmp_path):
    model = adapted(tiny_model(), config)
    model.save_pretrained(tmp_path / "edited")
    with pytest.warns(Notice, match=f"left empty.*{cause}"):
        rows, queries = measured(base, tmp_path / "edited")
    wanted = []
    for prompt, target in queries:
        ids, start = (tiny_tokenizer()(text).input_ids for text in (f"{prompt} {target}", prompt))
        inputs = torch.tensor([ids])
        logits = model(input_ids=inputs, attention_mask=torch.ones_like(inputs)).logits[
            0, -len(ids) :
        ]
        logprobs = logits.log_softmax(-1)
        wanted.append(sum(logprobs[n - 1, ids[n]].item() for n in range(len(start), len(ids))))
    np.testing.assert_allclose(rows.before + rows.actual, wanted, atol=1e-4)
    assert rows.predicted.isna().all() and rows.actual.abs().max() > 0.01


def test_a_saved_update_stands_for_the_edited_model_on_its_own_base_only(base, tmp_path):
    model, path = tiny_model(), tmp_path / "edit.safetensors"
    update = random_update(model, DOWN, 0.1) | random_update(model, "embed_tokens")
    save_update(GradientProbe(base), update, path)
    rows, queries = measured(base, path, memory_limit=TIGHT)
    edited = moved(model, update)
    np.testing.assert_allclose(rows.before + rows.actual, scores(edited, queries), atol=1e-4)
    np.testing.assert_allclose(rows.predicted, first_order(model, edited, queries), atol=1e-4)
    with pytest.raises(InputError, match="another base"):
        measured(saved(edited, tmp_path / "other"), path)


def taught(model, prompt, target, steps):
    model = copy.deepcopy(model)
    adam = torch.optim.Adam(model.parameters(), 3e-3)
    for _ in range(steps):
        adam.zero_grad()
        (-plain_score(model, prompt, target)).backward()
        adam.step()
    return model


@pytest.mark.parametrize(("steps", "outcome"), [(1, "did not take"), (40, "took")])
def test_the_answer_comes_first_and_keeps_side_effects_apart(steps, outcome, base, tmp_path):
    fact = PAIRS.prompt[1], PAIRS.target[1]
    edited = taught(tiny_model(), *fact, steps)
    facts = PAIRS[1:3].assign(edited=["yes", "no"])
    rows, _ = measured(base, saved(edited, tmp_path / "edited"), facts)
    first, story, negation, _, side_effects, *_ = verdict_of(rows).splitlines()
    assert first.startswith(f"The edit {outcome}: ") and "of 1 edited fact," in first
    assert (
        fact[0] in story and PAIRS.negated_prompt[1] in negation and "of 1 prompt" in side_effects
    )
    assert rows.probability_after[0] == pytest.approx(np.exp(scores(edited, [fact])[0]), rel=1e-3)
    prompt = torch.tensor([tiny_tokenizer()(fact[0]).input_ids])
    written = edited.generate(prompt, max_new_tokens=8)[0, prompt.shape[1] :]
    assert tiny_tokenizer().decode(written).strip().startswith(rows.top_after[0])
    assert (rows.top_after[0] == fact[1]) == (outcome == "took")


def test_a_foil_is_scored_as_a_difference_of_logits(base, tmp_path):
    model = tiny_model()
    edited = saved(moved(model, random_update(model, DOWN, 0.1)), tmp_path / "edited")
    rows, queries = measured(base, edited, PAIRS[4:].assign(foil="of"))
    wanted = GradientProbe(edited).scores([(*query, "of") for query in queries])
    np.testing.assert_allclose(rows.before + rows.actual, wanted, atol=1e-4)


def test_a_runs_folder_a_busy_folder_and_too_little_memory_are_refused(base, tmp_path, capsys):
    edited, out = saved(trained(tiny_model()), tmp_path / "edited"), tmp_path / "out"
    with files.claimed(out, "comparison"), pytest.raises(InputError, match="is using"):
        save_comparison(measured(base, edited)[0], out)
    with pytest.raises(InputError, match="needs about"):
        measured(base, edited, memory_limit="100MB")
    (out / "run.json").write_text("{}")
    assert cli.main(["compare", "absent", edited, "--data", "builtin", "--out", str(out)]) == 1
    assert "earlier run" in capsys.readouterr().err and not (out / "report.html").exists()


def test_a_limit_that_the_first_model_uses_up_is_called_too_low_and_logging_goes_on(base):
    first = opened(base, memory_limit=TIGHT)
    assert any(value.is_meta for value in first.parameters())
    with pytest.raises(InputError, match="needs about"):
        opened(base, base, memory_limit="10KB", beside=first)
    assert logging.getLogger("accelerate.big_modeling").isEnabledFor(logging.WARNING)


def test_the_comparison_of_another_model_is_kept_and_a_repeated_one_is_not_doubled(base, tmp_path):
    first, second = (
        measured(base, saved(trained(tiny_model(), steps), tmp_path / "edited"))[0]
        for steps in (1, 2)
    )
    out = tmp_path / "out"
    save_comparison(first, out)
    first.attrs["finished"] = "later"
    assert save_comparison(first, out).name == "report.html"
    with pytest.warns(Notice, match="report.new.html"):
        save_comparison(second, out)
    assert pd.read_parquet(out / "ripples.parquet").actual.equals(first.actual)
    assert pd.read_parquet(out / "ripples.new.parquet").actual.equals(second.actual)


def test_tensors_that_the_model_has_no_place_for_are_named(base, tmp_path):
    edited = saved(trained(tiny_model()), tmp_path / "edited")
    tensors = load_file(f"{edited}/model.safetensors")
    tensors["model.layers.1.mlp.down_proj.lora_A"] = torch.ones(2, 48)
    save_file(tensors, f"{edited}/model.safetensors", {"format": "pt"})
    with pytest.warns(Notice, match="down_proj.lora_A"):
        measured(base, edited)


def test_an_update_file_that_is_cut_short_is_called_so(base, tmp_path):
    path = tmp_path / "edit.safetensors"
    save_update(GradientProbe(base), random_update(tiny_model(), DOWN), path)
    path.write_bytes(path.read_bytes()[:-9])
    with pytest.raises(InputError, match="cut short"):
        measured(base, path)


def test_a_mixture_is_loaded_by_the_plan_that_was_checked(tmp_path, monkeypatch):
    model = tiny_model("qwen3_moe", num_hidden_layers=2)
    folders = saved(model, tmp_path / "base"), saved(trained(model), tmp_path / "edited")
    load, plans = loading.load, []
    monkeypatch.setattr(
        loading, "load", lambda plan, shown: plans.append(plan) or load(plan, shown)
    )
    measured(*folders)
    assert len(plans) == 2
    for plan in plans:
        assert plan.layout.scratch == 0 and "disk" not in plan.device_map.values()


def test_an_adapter_starts_no_gpu_for_its_random_numbers(base, tmp_path, monkeypatch):
    adapted(tiny_model(), peft.LoraConfig()).save_pretrained(tmp_path / "edited")
    fork, asked = torch.random.fork_rng, []

    def watched(devices=None, **more):
        asked.append(devices)  # torch starts every GPU for None
        return fork(devices, **more)

    monkeypatch.setattr(torch.random, "fork_rng", watched)
    measured(base, tmp_path / "edited", device="cpu")
    assert asked and None not in asked


class WithoutTorchsAttention(torch.overrides.TorchFunctionMode):
    """On Apple's MPS, even its plain form has no forward-mode derivative, and misreads masks."""

    def __torch_function__(self, func, types, args=(), kwargs=None):
        if func is torch.nn.functional.scaled_dot_product_attention:
            raise NotImplementedError("_scaled_dot_product_attention_math_for_mps")
        return func(*args, **kwargs or {})


@pytest.mark.parametrize("settings", [{}, {"sliding_window": 3}])
def test_attention_is_made_of_plain_operations(settings, tmp_path):
    model = tiny_model("mistral", **{"sliding_window": None} | settings)
    edited = moved(model, random_update(model, "layers.1"))
    folders = saved(model, tmp_path / "base"), saved(edited, tmp_path / "edited")
    with WithoutTorchsAttention():
        rows, queries = measured(*folders)
    np.testing.assert_allclose(rows.before + rows.actual, scores(edited, queries), atol=1e-4)
    np.testing.assert_allclose(rows.predicted, first_order(model, edited, queries), atol=1e-4)
