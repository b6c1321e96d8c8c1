"""What the probe promises besides exactness: order, batching, precision, and a model left as it was."""

import copy

import numpy as np
import pandas as pd
import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st

from lpakit import GradientProbe, InputError, load_pairs
from lpakit.errors import Notice
from lpakit.gradients import prefixes, products
from tests.tiny import PAIRS, oracle, queries_of, tiny_model, tiny_tokenizer

NUMBERS = ["cosine", "cosine_block", "cosine_head", "norm", "negated_norm", "logprob", "negated_logprob"]


@pytest.fixture
def probe():
    return GradientProbe(tiny_model(), tiny_tokenizer())


@pytest.mark.parametrize("side", ["left", "right"])
def test_a_batch_equals_its_rows_alone_in_their_order(side):
    tokenizer = copy.deepcopy(tiny_tokenizer())
    tokenizer.padding_side = side
    probe = GradientProbe(tiny_model("gpt2"), tokenizer)
    pairs = load_pairs().sample(40, random_state=0).set_axis([7] * 40)
    together = probe.measure(pairs)
    pd.testing.assert_frame_equal(together[list(pairs)], pairs)
    alone = pd.concat([probe.measure(pairs.iloc[[n]]) for n in range(len(pairs))])
    np.testing.assert_allclose(together[NUMBERS], alone[NUMBERS], atol=1e-5, rtol=1e-5)


def test_nothing_in_gives_nothing_out(probe):
    assert list(probe.measure(PAIRS[:0])) == [*PAIRS, *NUMBERS]
    assert probe.gram([]).shape == (0, 0)


@given(
    st.lists(st.lists(st.integers(0, 2), min_size=1, max_size=6).map(tuple), min_size=1), st.integers(2, 20)
)
def test_packing_keeps_each_sequence_and_shares_only_true_prefixes(sequences, width):
    rows, paths = prefixes.pack(sequences, width)
    owners = {}
    for sequence in sequences:
        row, columns = paths[sequence]
        assert tuple(rows[row][column] for column in columns) == sequence
        assert columns == sorted(columns)
        for depth, column in enumerate(columns, 1):
            assert owners.setdefault((row, column), sequence[:depth]) == sequence[:depth]
    assert prefixes.count_prefixes(sequences) == len(set(owners.values()))


def test_frozen_blocks_see_each_prefix_once_without_autograd_and_the_head_only_targets(probe):
    seen, heads = [], []
    block, head = probe.model.model.layers[0], probe.model.lm_head
    block.mlp.register_forward_hook(
        lambda _, __, out: seen.append((out.shape[:2].numel(), out.requires_grad))
    )
    head.register_forward_hook(lambda _, __, out: heads.append(out.shape[:2].numel()))
    probe.measure(PAIRS)
    spans = probe.encoder.queries(queries_of(PAIRS))
    assert seen == [(len({span.ids[:end] for span in spans for end in range(1, len(span.ids))}), False)]
    assert sum(heads) == sum(len(span.target) for span in spans)


def test_modules_add_up_and_block_and_head_match_the_oracle(probe):
    parts, whole = probe.measure_by_module(PAIRS), probe.measure(PAIRS)
    np.testing.assert_allclose(
        parts.groupby("row")["dot"].sum(), whole.cosine * whole.norm * whole.negated_norm
    )
    both, head = (
        oracle(probe.model, probe.tokenizer, queries_of(PAIRS[:1]), layers=n)[1] for n in ([-1], [])
    )
    for column, gram in [("cosine_head", head), ("cosine_block", both - head)]:
        assert whole[column][0] == pytest.approx(gram[0, 1] / np.sqrt(gram[0, 0] * gram[1, 1]), abs=1e-5)


def test_a_foil_gives_the_difference_of_two_scores_and_a_second_target_is_used(probe):
    scores, gram = oracle(
        probe.model, probe.tokenizer, [("It is", "the"), ("It is", "not"), ("A", "Ancient Greek")]
    )
    mix = np.array([[1, -1, 0], [0, 0, 1]])
    queries = [("It is", "the", "not"), ("A", "Ancient Greek")]
    np.testing.assert_allclose(probe.scores(queries), mix @ scores, atol=1e-5)
    np.testing.assert_allclose(probe.gram(queries), mix @ gram @ mix.T, rtol=1e-4)
    row = {"prompt": "It is", "target": "the", "negated_prompt": "A", "negated_target": "Ancient Greek"}
    want = gram[0, 2] / np.sqrt(gram[0, 0] * gram[2, 2])
    assert probe.measure(pd.DataFrame([row])).cosine[0] == pytest.approx(want, abs=1e-5)


def test_long_sums_keep_their_digits():
    vector = torch.full((20_000_000,), 0.1)
    want = 2e7 * float(vector[0]) ** 2
    assert products.inner([vector], [vector]).item() == pytest.approx(want, rel=1e-10)
    factored = products.Factored(torch.ones(1, 1, 1), vector[None, None])
    assert products.inner(factored, factored).item() == pytest.approx(want, rel=1e-10)


def test_a_tiny_gradient_keeps_its_cosine_and_a_zero_one_is_flagged():
    model, tokenizer = tiny_model("phi", tied=False, intermediate_size=48), tiny_tokenizer()
    pair, bias = PAIRS[4:], model.lm_head.bias.data
    bias[tokenizer(" the").input_ids] = 25  # the target's probability is 1 to float32's precision
    _, gram = oracle(model, tokenizer, queries_of(pair))
    result = GradientProbe(model, tokenizer).measure(pair).iloc[0]
    assert result.norm == pytest.approx(gram[0, 0] ** 0.5, rel=1e-3) and result.norm < 1e-5
    assert result.cosine == pytest.approx(gram[0, 1] / np.sqrt(gram[0, 0] * gram[1, 1]), abs=1e-4)
    bias[tokenizer(" the").input_ids] = 500
    with pytest.warns(Notice, match=r"Rows \[4\] have a gradient that is zero"):
        assert GradientProbe(model, tokenizer).measure(pair).cosine.isna().all()


@pytest.mark.parametrize("kind", ["qwen3", "qwen3_moe", "gpt2"])
def test_a_bfloat16_model_is_measured_in_float32_unless_asked(kind):
    model = tiny_model(kind).bfloat16()
    want = GradientProbe(copy.deepcopy(model).float(), tiny_tokenizer()).measure(PAIRS).cosine
    probe = GradientProbe(model, tiny_tokenizer())
    with torch.autocast("cpu"), torch.inference_mode():
        np.testing.assert_allclose(probe.measure(PAIRS).cosine, want, atol=1e-5)
    error = (probe.with_options(precision="bfloat16").measure(PAIRS).cosine - want).abs().max()
    assert 1e-5 < error < 0.1


def state(model):
    values = [
        (n, id(p), p.requires_grad, p.dtype, p.grad is None, p.sum().item())
        for n, p in model.named_parameters()
    ]
    modules = [
        (m.training, len(m._forward_hooks), len(m._forward_pre_hooks), "forward" in vars(m))
        for m in model.modules()
    ]
    tied = model.lm_head.weight is model.get_input_embeddings().weight
    return values, modules, tied, torch.is_grad_enabled(), torch.backends.cuda.matmul.fp32_precision


@pytest.mark.parametrize(
    "options", [{}, {"method": "autograd"}, {"tied_head": "shared"}, {"precision": "bfloat16"}]
)
@pytest.mark.parametrize("layer", [0, -1])
@pytest.mark.parametrize("failure", [RuntimeError, KeyboardInterrupt])
def test_the_model_is_left_as_it_was_found(options, layer, failure):
    model = tiny_model("qwen3_moe", attention_dropout=0.5).bfloat16().train()
    model.model.layers[-1].self_attn.requires_grad_(False)
    before = state(model)
    probe = GradientProbe(model, tiny_tokenizer(), **options)
    pd.testing.assert_frame_equal(probe.measure(PAIRS[:1]), probe.measure(PAIRS[:1]))
    assert state(model) == before

    def fail(*_):
        raise failure

    with model.model.layers[layer].self_attn.register_forward_hook(fail), pytest.raises(failure):
        probe.measure(PAIRS)
    assert state(model) == before


@pytest.mark.parametrize("layer", [0, -1])
def test_running_out_of_memory_shrinks_the_batch(probe, layer):
    pairs = load_pairs()[::10]
    want, room = probe.measure(pairs), 120

    def allocate(_, args):
        if args[0].shape[:2].numel() > room:
            raise torch.OutOfMemoryError("CUDA out of memory")

    probe.model.model.layers[layer].self_attn.q_proj.register_forward_pre_hook(allocate)
    with pytest.warns(Notice, match="ran out of memory"):
        np.testing.assert_allclose(probe.measure(pairs)[NUMBERS], want[NUMBERS], atol=1e-5, rtol=1e-5)
    room = 1
    with pytest.raises(InputError, match="One pair alone"):
        probe.measure(pairs[:1])


def test_a_gram_matrix_that_cannot_fit_is_refused(probe, monkeypatch):
    monkeypatch.setattr("lpakit.gradients.memory.available", lambda _: 1000)
    with pytest.raises(InputError, match="Give fewer"):
        probe.gram(queries_of(PAIRS))
