"""What the probe promises besides exactness: order, batching, precision, and no trace left."""

import copy
import weakref
from functools import cache

import numpy as np
import pandas as pd
import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st

from lpakit import GradientProbe, InputError, load_pairs
from lpakit.errors import Notice
from lpakit.gradients import features, onednn, prefixes, products, scoring, tables
from tests.tiny import PAIRS, assert_exact, oracle, queries_of, tiny_model, tiny_tokenizer

NUMBERS = [
    "cosine",
    "cosine_block",
    "cosine_head",
    "norm",
    "negated_norm",
    "logprob",
    "negated_logprob",
]


@pytest.fixture
def probe():
    return GradientProbe(tiny_model(), tiny_tokenizer())


@pytest.fixture
def unseen_hooks(monkeypatch):
    """Lets a test's hooks watch the fast path, which a model with hooks would not take."""
    monkeypatch.setattr("lpakit.gradients.vetting.HOOKS", ())


@pytest.mark.parametrize("side", ["left", "right"])
def test_a_batch_equals_its_rows_alone_in_their_order(side):
    tokenizer = copy.deepcopy(tiny_tokenizer())
    tokenizer.padding_side = side
    probe = GradientProbe(tiny_model("gpt2"), tokenizer)
    pairs = load_pairs().sample(20, random_state=0).set_axis([7] * 20)
    together = probe.measure(pairs)
    pd.testing.assert_frame_equal(together[list(pairs)], pairs)
    alone = pd.concat([probe.measure(pairs.iloc[[n]]) for n in range(len(pairs))])
    np.testing.assert_allclose(together[NUMBERS], alone[NUMBERS], atol=1e-5, rtol=1e-5)


def test_another_probe_of_the_same_model_keeps_the_batch_size():
    probe = GradientProbe(tiny_model(), tiny_tokenizer(), batch_tokens=24)
    assert probe.with_options(layers=1).batch_tokens == 24


def test_nothing_in_gives_nothing_out(probe):
    assert list(probe.measure(PAIRS[:0])) == [*PAIRS, *NUMBERS]
    assert probe.gram([]).shape == (0, 0)


@given(st.lists(st.lists(st.integers(0, 2), min_size=1, max_size=6).map(tuple), min_size=1))
def test_a_tree_keeps_each_sequence_and_has_each_prefix_once(sequences):
    tokens, paths = prefixes.tree(sequences)
    owners = {}
    for sequence in sequences:
        assert tuple(tokens[place] for place in paths[sequence]) == sequence
        for depth, place in enumerate(paths[sequence], 1):
            assert owners.setdefault(place, sequence[:depth]) == sequence[:depth]
    assert len(tokens) == len(set(owners.values()))


def test_frozen_blocks_see_each_prefix_once_without_autograd_and_the_head_only_targets(
    probe, unseen_hooks
):
    seen, heads = [], []
    block, head = probe.model.model.layers[0], probe.model.lm_head
    block.mlp.register_forward_hook(
        lambda _, __, out: seen.append((out.shape[:2].numel(), out.requires_grad))
    )
    head.register_forward_hook(lambda _, __, out: heads.append(out.shape[:2].numel()))
    probe.measure(PAIRS)
    spans = probe.encoder.queries(queries_of(PAIRS))
    distinct = len({span.ids[:end] for span in spans for end in range(1, len(span.ids))})
    assert seen == [(distinct + -distinct % prefixes.TILE, False)]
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
        assert whole[column][0] == pytest.approx(
            gram[0, 1] / np.sqrt(gram[0, 0] * gram[1, 1]), abs=1e-5
        )


def test_a_foil_gives_the_difference_of_two_scores_and_a_second_target_is_used(probe):
    scores, gram = oracle(
        probe.model, probe.tokenizer, [("It is", "the"), ("It is", "not"), ("A", "Ancient Greek")]
    )
    mix = np.array([[1, -1, 0], [0, 0, 1]])
    queries = [("It is", "the", "not"), ("A", "Ancient Greek")]
    np.testing.assert_allclose(probe.scores(queries), mix @ scores, atol=1e-5)
    np.testing.assert_allclose(probe.gram(queries), mix @ gram @ mix.T, rtol=1e-4)
    row = {
        "prompt": "It is",
        "target": "the",
        "negated_prompt": "A",
        "negated_target": "Ancient Greek",
    }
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
def test_running_out_of_memory_shrinks_the_batch(probe, layer, unseen_hooks):
    pairs = load_pairs()[::30]
    want, room = probe.measure(pairs), 120

    def allocate(_, args):
        if args[0].shape[:2].numel() > room:
            raise torch.OutOfMemoryError("CUDA out of memory")

    probe.model.model.layers[layer].self_attn.q_proj.register_forward_pre_hook(allocate)
    with pytest.warns(Notice, match="ran out of memory"):
        np.testing.assert_allclose(
            probe.measure(pairs)[NUMBERS], want[NUMBERS], atol=1e-5, rtol=1e-5
        )
    room = 1
    with pytest.raises(InputError, match="One pair alone"):
        probe.measure(pairs[:1])


@pytest.mark.parametrize("room", [tables.HELD, 0])
def test_cosines_equal_the_oracle_however_few_features_are_held(room, monkeypatch):
    monkeypatch.setattr(tables, "HELD", room)
    probe, queries = (
        GradientProbe(tiny_model(), tiny_tokenizer(), batch_tokens=24),
        queries_of(PAIRS),
    )
    _, gram = oracle(probe.model, probe.tokenizer, queries)
    want = gram / np.sqrt(np.outer(gram.diagonal(), gram.diagonal()))
    np.testing.assert_allclose(probe.cosines(queries), want, atol=2e-5)
    np.testing.assert_allclose(
        probe.cosines(queries[:3], against=iter(queries)), want[:3], atol=2e-5
    )
    np.testing.assert_allclose(probe.cosines(queries, against=queries[7:]), want[:, 7:], atol=2e-5)
    assert probe.cosines(queries, against=[]).shape == (10, 0)


@pytest.mark.parametrize("swapped", [False, True])
def test_the_longer_list_is_never_held(probe, swapped, monkeypatch):
    alive, most, features_of = weakref.WeakSet(), [], features.features_of

    def counted(*arguments):
        scores, found = features_of(*arguments)
        alive.add(next(iter(found.values())).g)
        most.append(len(alive))
        return scores, found

    monkeypatch.setattr("lpakit.gradients.probe.features_of", counted)
    probe.batch_tokens, lists = 40, [[("It is", "the")], queries_of(load_pairs()[:15])]
    probe.cosines(*lists[:: -1 if swapped else 1])
    assert len(most) > 10 and max(most) == 2


@pytest.mark.parametrize(
    ("options", "names"),
    [
        ({"layers": [1], "modules": "mlp.down_proj", "head": False}, r"1\.mlp\.down_proj"),
        (
            {"layers": "0,2", "modules": ["self_attn", "up_proj"]},
            r"[02]\.(self_attn|mlp\.up_proj)|lm_head",
        ),
        (
            {"modules": "input_layernorm,q_norm.weight", "head": False, "tied_head": "shared"},
            r"3.*(input_l|q_n)",
        ),
        ({"modules": "head"}, "lm_head"),
    ],
)
@pytest.mark.parametrize("method", ["fast", "autograd"])
def test_any_modules(probe, options, names, method):
    assert_exact(probe.with_options(method=method, **options), probe.model, PAIRS[1:3], names=names)


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"modules": "mlp,c_proj"}, "'c_proj', which is not among .* mlp.down_proj"),
        ({"modules": "head", "head": False}, "not among"),
        ({"modules": "proj"}, "not among"),
        ({"modules": []}, "not understood"),
        ({"modules": "trainable,mlp"}, "or trainable alone"),
        ({"head": "no"}, "True or False"),
        ({"damping": 0}, "above 0"),
        ({"corpus": "Some text."}, "list of texts"),
        ({"corpus": [" "]}, "must hold text"),
        ({"corpus": PAIRS}, "must hold text"),
        ({"revision": "main"}, "a name or a folder"),
    ],
)
def test_bad_choices_are_refused(probe, options, message):
    with pytest.raises(InputError, match=message):
        probe.with_options(**options)


@pytest.mark.parametrize(
    ("kind", "options"),
    [
        ("qwen3_moe", {"tied_head": "shared"}),
        ("gpt2", {"layers": "all"}),
        ("qwen3", {"method": "autograd"}),
    ],
)
def test_token_products_add_up_to_the_inner_product(kind, options):
    probe, pair = (
        GradientProbe(tiny_model(kind), tiny_tokenizer(), **options),
        queries_of(PAIRS[2:3]),
    )
    table = probe.token_products(*pair)
    assert table.to_numpy().sum() == pytest.approx(probe.gram(pair)[0, 1], rel=1e-4)
    assert list(table.columns) == sum(probe.tokens(*pair[1]), [])[:-1]


@pytest.mark.parametrize("hooked", [False, True])
def test_each_token_product_is_that_of_two_tokens_shares_of_the_gradient(hooked):
    model, pair, shares = tiny_model(), queries_of(PAIRS[2:3]), []
    if hooked:
        model.model.layers[2].register_forward_hook(lambda _, __, output: output * 2)
    table = GradientProbe(model, tiny_tokenizer(), layers=1, modules="down_proj").token_products(
        *pair
    )

    def keep(_, args, output):
        output.register_hook(
            lambda g: shares.append((g[0, :-1, :, None] * args[0][0, :-1, None]).flatten(1))
        )

    model.lm_head.register_forward_hook(keep)
    model.model.layers[1].mlp.down_proj.register_forward_hook(keep)
    oracle(model, tiny_tokenizer(), pair, layers=[1])
    want = (shares[0] @ shares[2].T + shares[1] @ shares[3].T).detach()
    np.testing.assert_allclose(table, want, atol=1e-5 * want.max())


def test_a_very_long_query_is_exact_or_refused_at_once(monkeypatch):
    model = tiny_model(num_hidden_layers=2, max_position_embeddings=4096)
    pairs = pd.concat([PAIRS[:1].assign(prompt=" ".join(["city of"] * 550)), PAIRS[1:2]])
    probe = GradientProbe(model, tiny_tokenizer())
    assert len(probe.tokens(*queries_of(pairs)[0])[0]) > scoring.LONG
    assert_exact(probe, model, pairs)
    monkeypatch.setattr("lpakit.models.memory.available", lambda _: 10**7)
    with pytest.raises(InputError, match=r"A query of 1,1\d\d tokens needs about"):
        probe.measure(pairs)


@pytest.mark.parametrize("broken", [lambda x, weight: x @ weight.T * 1.001, lambda x: x])
def test_onednn_is_not_used_unless_its_trial_product_is_right(probe, broken, monkeypatch):
    monkeypatch.setattr(onednn, "product", broken)
    monkeypatch.setattr(onednn, "works", cache(onednn.works.__wrapped__))
    assert_exact(probe, probe.model, PAIRS[:1])


@pytest.mark.parametrize("kind", ["gpt2", "qwen3_moe"])
def test_many_queries_whose_small_gradients_are_flattened_give_the_oracles_products(kind):
    model, queries = tiny_model(kind), queries_of(load_pairs()[::12])
    probe = GradientProbe(model, tiny_tokenizer(), batch_tokens=200, progress=False)
    _, gram = oracle(model, probe.tokenizer, queries)
    np.testing.assert_allclose(probe.gram(queries), gram, atol=5e-5 * gram.max())
    some = probe.gram(queries[:40], against=queries[20:])
    np.testing.assert_allclose(some, gram[:40, 20:], atol=5e-5 * gram.max())
