import contextlib
import copy
import itertools

import numpy as np
import peft
import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st

from lpakit import GradientProbe, InputError, Notice
from lpakit.editing import applied, edited, gradient_step, ripples, solve_steps
from lpakit.editing import steps as stepping
from lpakit.models import memory
from lpakit.studies import false_facts, stored
from tests.tiny import KINDS, PAIRS, oracle, queries_of, tiny_model, tiny_tokenizer

QUERIES = queries_of(PAIRS)[:6]
NAMED = {f"q{number}": query for number, query in enumerate(QUERIES)}
STEPS = [0.004, -0.002, 0.001]


def probe_of(model, **options):
    return GradientProbe(model, tiny_tokenizer(), progress=False, **options)


def plain_score(model, prompt, target, foil=None):
    tokenizer = tiny_tokenizer()
    ids, start = tokenizer(f"{prompt} {target}").input_ids, len(tokenizer(prompt).input_ids)
    logprobs = model(torch.tensor([ids]), use_cache=False).logits[0].log_softmax(-1)
    score = sum(logprobs[i - 1, ids[i]] for i in range(start, len(ids)))
    return score - plain_score(model, prompt, foil) if foil else score


def after_plain_step(model, queries, steps, tied_head="separate", layers=(-1,), final_norm=False):
    """The scores of QUERIES after torch's own SGD has stepped a float64 copy of the model."""
    model = copy.deepcopy(model).double().requires_grad_(True)
    model.config._experts_implementation = "eager"
    head = model.get_output_embeddings()
    if tied_head == "separate":
        head.weight = torch.nn.Parameter(head.weight.detach().clone())
    blocks = next(module for module in model.modules() if isinstance(module, torch.nn.ModuleList))
    parts = [
        head,
        *(blocks[layer] for layer in layers),
        *([model.model.norm] if final_norm else []),
    ]
    sum(
        step * plain_score(model, *query) for query, step in zip(queries, steps, strict=True)
    ).backward()
    torch.optim.SGD(torch.nn.ModuleList(parts).parameters(), lr=1, maximize=True).step()
    return np.array([plain_score(model, *query).item() for query in QUERIES])


def state(model):
    """Each parameter's identity, flags and bytes, and each module's mode and patches."""
    weights = [
        (
            name,
            id(value),
            value.requires_grad,
            value.grad,
            value.detach().view(torch.uint8).numpy().tobytes(),
        )
        for name, value in model.named_parameters(remove_duplicate=False)
    ]
    modules = [(m.training, "forward" in vars(m), len(m._forward_hooks)) for m in model.modules()]
    return weights, modules, torch.is_grad_enabled()


def assert_same_as_plain_step(model, queries=QUERIES[:3], steps=STEPS, method="fast", **options):
    probe = probe_of(model, method=method, **options)
    before = probe.scores(QUERIES)
    with edited(probe, queries, steps):
        after = probe.scores(QUERIES)
    assert np.abs(after - before).max() > 0.05
    np.testing.assert_allclose(after, after_plain_step(model, queries, steps, **options), atol=2e-4)
    return after


@pytest.mark.parametrize("kind", KINDS)
def test_an_edit_is_a_plain_gradient_step(kind):
    assert_same_as_plain_step(tiny_model(kind, tied=False))


@pytest.mark.parametrize("kind", ["qwen3", "gpt2"])
@pytest.mark.parametrize("method", ["fast", "autograd"])
def test_an_edit_respects_the_tied_head(kind, method):
    separate, shared = (
        assert_same_as_plain_step(tiny_model(kind), method=method, tied_head=tied_head)
        for tied_head in ("separate", "shared")
    )
    assert np.abs(separate - shared).max() > 0.01


@pytest.mark.parametrize("tied_head", ["separate", "shared"])
def test_a_gradient_step_as_an_update_is_the_plain_step(tied_head):
    model = tiny_model()
    probe = probe_of(model, tied_head=tied_head)
    with applied(probe, gradient_step(probe, QUERIES[:3], STEPS)):
        after = probe.scores(QUERIES)
    wanted = after_plain_step(model, QUERIES[:3], STEPS, tied_head)
    np.testing.assert_allclose(after, wanted, atol=2e-4)


def test_no_step_is_added_twice_when_memory_runs_out(monkeypatch):
    def failing_once(function, at):
        calls = itertools.count()

        def failing(*given):
            if next(calls) == at:
                raise torch.OutOfMemoryError("out of memory")
            return function(*given)

        return failing

    with monkeypatch.context() as patch, pytest.warns(Notice, match="ran out of memory"):
        patch.setattr(stepping, "features_of", failing_once(stepping.features_of, 1))
        assert_same_as_plain_step(tiny_model())
    monkeypatch.setattr(stepping, "_add", failing_once(stepping._add, 2))
    with pytest.raises(torch.OutOfMemoryError):
        edited(probe_of(tiny_model()), QUERIES[:3], STEPS).__enter__()


def test_an_edit_of_middle_layers_and_the_final_norm():
    assert_same_as_plain_step(tiny_model(), layers=(1, 2), final_norm=True)


@pytest.mark.parametrize(
    "options",
    [
        {"layers": 1, "modules": "mlp.c_proj", "head": False},
        {"modules": "head"},
        {"modules": "trainable"},
    ],
)
def test_a_step_in_chosen_modules_makes_the_changes_that_their_gram_matrix_predicts(options):
    model = tiny_model("gpt2")
    if options["modules"] == "trainable":
        config = peft.LoraConfig(
            target_modules=["c_attn", "wte"], init_lora_weights=False, fan_in_fan_out=True
        )
        model = peft.get_peft_model(model, config)
    table = ripples(probe_of(model, **options), NAMED, {"q0": 0.005})
    np.testing.assert_allclose(table.actual, table.predicted, atol=2e-4)


def test_an_edit_of_a_logit_difference():
    assert_same_as_plain_step(tiny_model(), [("Plato wrote in", "the", "a")], [0.02])


@pytest.mark.parametrize("tied_head", ["separate", "shared"])
def test_a_bfloat16_model_is_edited_in_float32_and_still_runs_by_itself(tied_head):
    model = tiny_model().bfloat16()
    after = assert_same_as_plain_step(model, tied_head=tied_head)
    with edited(probe_of(model, tied_head=tied_head), QUERIES[:3], STEPS):
        assert plain_score(model, *QUERIES[0]).item() == pytest.approx(after[0], abs=1e-3)


@pytest.mark.parametrize("dtype", [torch.float32, torch.bfloat16])
@pytest.mark.parametrize("tied_head", ["separate", "shared"])
@pytest.mark.parametrize("error", [None, KeyboardInterrupt])
def test_the_model_is_restored_bit_for_bit(dtype, tied_head, error):
    model = tiny_model().to(dtype).train()
    probe = probe_of(model, tied_head=tied_head)
    original, before = state(model), probe.scores(QUERIES)
    with contextlib.suppress(KeyboardInterrupt), edited(probe, QUERIES[:3], STEPS):
        assert state(model)[0] != original[0]
        if error:
            raise error
    assert state(model) == original
    assert (probe.scores(QUERIES) == before).all()


def test_an_error_while_the_step_is_computed_leaves_the_model_alone():
    model = tiny_model()
    probe, original = probe_of(model), state(model)
    with model.lm_head.register_forward_hook(lambda *_: 1 / 0), pytest.raises(ZeroDivisionError):
        edited(probe, QUERIES[:3], STEPS).__enter__()
    assert state(model) == original


def test_edits_nest_and_the_inner_one_starts_from_the_outer():
    probe = probe_of(tiny_model())
    with torch.inference_mode(), edited(probe, QUERIES[:1], [0.01]):
        outer, gram = probe.scores(QUERIES), probe.gram(QUERIES)
        with edited(probe, QUERIES[1:2], [1e-4]):
            inner = probe.scores(QUERIES)
        assert (probe.scores(QUERIES) == outer).all()
    np.testing.assert_allclose(inner - outer, 1e-4 * gram[1], atol=1e-2 * 1e-4 * gram[1, 1])


@pytest.mark.parametrize("tied_head", ["separate", "shared"])
def test_ripples_agree_with_autograd_and_a_plain_step(tied_head):
    model = tiny_model()
    table = ripples(
        probe_of(model, tied_head=tied_head), NAMED, {"q2": 1, "q0": -0.5}, sizes=[2, -0.1]
    )
    before, gram = oracle(model, tiny_tokenizer(), QUERIES, shared=tied_head == "shared")
    assert list(table["size"].unique()) == [2, -0.1]
    for size, rows in table.groupby("size"):
        steps = size * np.linalg.solve(gram[np.ix_([2, 0], [2, 0])], [1, -0.5])
        after = after_plain_step(model, [QUERIES[2], QUERIES[0]], steps, tied_head)
        assert list(zip(rows.prompt, rows.target, strict=True)) == QUERIES
        np.testing.assert_allclose(rows.asked, size * np.array([-0.5, np.nan, 1, *[np.nan] * 3]))
        np.testing.assert_allclose(rows.before, before, atol=1e-4)
        np.testing.assert_allclose(rows.predicted, gram[:, [2, 0]] @ steps, atol=1e-4)
        np.testing.assert_allclose(rows.actual, after - before, atol=2e-4)
        np.testing.assert_allclose(
            rows.length**2, steps @ gram[np.ix_([2, 0], [2, 0])] @ steps, rtol=1e-3
        )


def test_ripples_name_the_foil_and_report_a_logit_difference():
    model, query = tiny_model(), ("Plato wrote in", "the", "a")
    table = ripples(probe_of(model), {"plain": QUERIES[0], "contrast": query}, {"contrast": 0.01})
    assert list(table.foil.fillna("")) == ["", "a"]
    assert table.before[1] == pytest.approx(plain_score(model, *query).item(), abs=1e-4)
    assert table.actual[1] == pytest.approx(0.01, rel=0.02)


def test_the_error_of_the_prediction_is_of_second_order():
    table = ripples(probe_of(tiny_model()), NAMED, {"q0": 1}, sizes=[0.2, 0.4])
    small, large = (table.actual - table.predicted).abs().groupby(table["size"]).max()
    assert large / small == pytest.approx(4, rel=0.15)


@given(st.integers(0, 1000), st.integers(1, 6))
def test_solved_steps_give_the_shortest_update_even_for_very_unequal_gradients(seed, count):
    random = np.random.default_rng(seed)
    features = random.normal(size=(count, 30)) * 10.0 ** random.integers(-3, 3, size=(count, 1))
    changes = random.normal(size=count)
    update, shortest = (
        solve_steps(features @ features.T, changes) @ features,
        np.linalg.pinv(features) @ changes,
    )
    assert np.linalg.norm(update - shortest) < 1e-6 * np.linalg.norm(shortest)


def test_a_repeated_query_may_be_asked_for_the_same_change_only():
    np.testing.assert_allclose(solve_steps([[4, 4], [4, 4]], [2, 2]), [0.25, 0.25])
    with pytest.raises(InputError, match="dependent"):
        solve_steps([[4, 4], [4, 4]], [1, -1])


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda probe: edited(probe, [], []).__enter__(), "needs a query"),
        (lambda probe: edited(probe, QUERIES[0], [1, 1]).__enter__(), "not a query"),
        (lambda probe: edited(probe, QUERIES[:2], [1]).__enter__(), "2 in all"),
        (lambda probe: edited(probe, QUERIES[:1], [np.nan]).__enter__(), "finite"),
        (lambda probe: edited(probe, QUERIES[:1], ["big"]).__enter__(), "finite numbers"),
        (lambda probe: ripples(probe, QUERIES, {"q0": 1}), "Name the queries"),
        (lambda probe: ripples(probe, NAMED, {}), "Name the queries"),
        (lambda probe: ripples(probe, NAMED, {"fact": 1}), "'fact' is not known"),
        (lambda probe: ripples(probe, NAMED, {"q0": 1}, sizes=[]), "sizes"),
        (
            lambda probe: ripples(probe.with_options(metric="whitened"), NAMED, {"q0": 1}),
            "euclidean",
        ),
        (
            lambda probe: edited(
                probe.with_options(metric="whitened"), QUERIES[:1], [1]
            ).__enter__(),
            "euclidean",
        ),
        (lambda _: solve_steps([[1, 0]], [1]), "shape"),
        (lambda _: solve_steps([[np.inf]], [1]), "NaN or infinity"),
        (lambda _: solve_steps([[0]], [1]), "zero"),
        (lambda _: solve_steps(np.eye(2), [1]), "2 in all"),
    ],
)
def test_bad_input_is_refused(call, message):
    with pytest.raises(InputError, match=message):
        call(probe_of(tiny_model()))


def test_an_edit_that_does_not_fit_is_refused_before_it_starts(monkeypatch):
    probe = probe_of(tiny_model())
    monkeypatch.setattr(memory, "available", lambda _: 1000)
    with pytest.raises(InputError, match="fewer layers"):
        edited(probe, QUERIES[:1], [1]).__enter__()


def test_the_stored_edits_are_those_that_the_wordings_give():
    wanted = {
        (subject, name, *query)
        for _, subject, named in false_facts()
        for name, query in named.items()
    }
    for _, rows in stored("edits").groupby("model"):
        assert set(rows[["subject", "query", "prompt", "target"]].itertuples(False, None)) == wanted
    assert not any("[" in prompt + target for _, _, prompt, target in wanted)
