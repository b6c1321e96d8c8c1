"""`differentiable_cosine` against `measure`, against finite differences, and in a loop."""

import copy

import numpy as np
import peft
import pytest
import torch
from torch.nn.attention import SDPBackend, sdpa_kernel

from lpakit import GradientProbe, InputError
from tests.tiny import PAIRS, tiny_model, tiny_tokenizer

MIX = torch.tensor([1.0, -0.5, 0.8, 0.3, -1.2])  # so that a cosine in the wrong row shows


def probe_of(model, **options):
    return GradientProbe(model, tiny_tokenizer(), progress=False, **options)


def assert_finite_differences(probe):
    """Each trained tensor is moved along its own gradient, and `measure` says what happens."""
    cosines = probe.differentiable_cosine(PAIRS)
    np.testing.assert_allclose(cosines.detach(), probe.measure(PAIRS).cosine, atol=1e-5)
    (cosines @ MIX).backward()
    trained = [value for value in probe.model.parameters() if value.requires_grad]
    random = torch.Generator().manual_seed(0)
    # A random direction would show a part of the gradient that is missing.
    for along_gradient in (True, False):
        ways = [
            v.grad if along_gradient else torch.randn(v.shape, generator=random) for v in trained
        ]
        step = 3e-3 / torch.cat([way.flatten() for way in ways]).norm()
        ends = []
        for size in (step, -2 * step, step):
            for value, way in zip(trained, ways, strict=True):
                value.data += size * way
            ends.append(probe.measure(PAIRS).cosine @ MIX.numpy())
        slope = sum((value.grad * way).sum() for value, way in zip(trained, ways, strict=True))
        assert ends[0] - ends[1] == pytest.approx(float(2 * step * slope), rel=0.01, abs=2e-6)


def test_the_gradient_in_all_weights():
    assert_finite_differences(probe_of(tiny_model()))


@pytest.mark.parametrize("kind", ["qwen3_moe", "olmo3", "gpt2"])
def test_each_tensors_gradient_is_that_of_whole_gradients_in_float64(kind):
    """A finite step would cross a mixture's change of experts."""
    model, tokenizer = tiny_model(kind, tied=False), tiny_tokenizer()
    twin = copy.deepcopy(model).double()
    twin.config._experts_implementation = "eager"
    blocks = twin.transformer.h if kind == "gpt2" else twin.model.layers
    measured = [*blocks[-1].parameters(), twin.lm_head.weight]

    def feature(prompt, target):
        ids, start = tokenizer(f"{prompt} {target}").input_ids, len(tokenizer(prompt).input_ids)
        with sdpa_kernel(SDPBackend.MATH):
            logits = twin(torch.tensor([ids])).logits[0].log_softmax(-1)
        score = sum(logits[place - 1, ids[place]] for place in range(start, len(ids)))
        parts = torch.autograd.grad(score, measured, create_graph=True)
        return torch.cat([part.flatten() for part in parts])

    for row, share in zip(PAIRS.itertuples(), MIX, strict=True):
        features = feature(row.prompt, row.target), feature(row.negated_prompt, row.target)
        (share * torch.cosine_similarity(*features, 0)).backward()
    (probe_of(model).differentiable_cosine(PAIRS) @ MIX).backward()
    for ours, theirs in zip(model.parameters(), twin.parameters(), strict=True):
        slack = 1e-3 * float(theirs.grad.abs().max()) + 1e-6
        np.testing.assert_allclose(ours.grad, theirs.grad, atol=slack)


@pytest.mark.parametrize(
    ("part", "options"),
    [
        ("model.layers.3", {}),
        ("model.layers.1.mlp", {"final_norm": True}),
        ("model.layers.3", {"layers": [1], "head": False}),
        ("model.layers.3.mlp.down_proj", {"modules": "trainable", "metric": "whitened"}),
        ("model.norm", {"method": "autograd"}),
        ("lm_head", {}),
        ("lm_head", {"tied_head": "shared"}),
    ],
)
def test_the_gradient_in_one_part(part, options):
    model = tiny_model().requires_grad_(False)
    model.get_submodule(part).requires_grad_()
    assert_finite_differences(probe_of(model, **options))


@pytest.mark.parametrize("options", [{}, {"tied_head": "shared"}])
def test_a_model_with_a_hook(options):
    model = tiny_model()
    model.model.layers[3].mlp.register_forward_hook(lambda _, __, output: output.cumsum(1))
    assert_finite_differences(probe_of(model, **options))


def test_a_lora_on_a_model_of_16_bits_is_trained():
    config = peft.LoraConfig(r=2, target_modules=["down_proj"], init_lora_weights=False)
    assert_finite_differences(probe_of(peft.get_peft_model(tiny_model().bfloat16(), config)))


def test_a_loop_turns_the_cosine_round_and_leaves_the_model_in_training_mode():
    model = tiny_model().train()
    probe, optimizer = probe_of(model), torch.optim.Adam(model.parameters(), 0.01)
    assert probe.measure(PAIRS).cosine.mean() > 0
    for _ in range(30):
        optimizer.zero_grad()
        probe.differentiable_cosine(PAIRS).mean().backward()
        optimizer.step()
    assert probe.measure(PAIRS).cosine.mean() < -0.3 and model.training


@pytest.mark.parametrize(
    ("change", "options", "cure"),
    [
        (lambda model: model.requires_grad_(False), {}, "requires_grad_"),
        (lambda model: model.bfloat16(), {}, "float32"),
        (lambda model: model, {"precision": "bfloat16"}, "float32"),
    ],
)
def test_weights_that_no_gradient_would_reach_are_refused(change, options, cure):
    with pytest.raises(InputError, match=cure):
        probe_of(change(tiny_model()), **options).differentiable_cosine(PAIRS)
