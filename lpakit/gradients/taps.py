"""The fast path: one backward pass for a whole batch gives every query's gradient as token factors."""

from collections import defaultdict
from collections.abc import Callable, Sequence
from contextlib import ExitStack
from functools import partial
from typing import Any

import torch
import torch.nn.functional as F
from torch import Tensor, nn

from lpakit.gradients.anatomy import Anatomy, Weight
from lpakit.gradients.borrow import forward_as
from lpakit.gradients.onednn import QuickLinears
from lpakit.gradients.products import Factored, Gradients
from lpakit.gradients.reference import autograd_features
from lpakit.gradients.scoring import score
from lpakit.gradients.spans import Span

# A module's output, and how to make a weight's factors once the gradient of that output is known.
Tap = tuple[Weight, Tensor, Callable[[Tensor], Factored]]


def kind_of(module: nn.Module) -> str | None:
    """Which shortcut fits a module, if any does."""
    name = type(module).__name__
    parameters = dict(module.named_parameters())
    if name == "Qwen3MoeExperts":
        return "experts"
    if not set(parameters) <= {"weight", "bias"}:
        return None
    if type(module) is nn.Linear or name in ("Conv1D", "Qwen3MoeTopKRouter"):
        return "linear"
    if name.endswith(("RMSNorm", "LayerNorm")) and all(value.ndim == 1 for value in parameters.values()):
        return "norm"
    return None


def without_shortcut(anatomy: Anatomy) -> list[Weight]:
    return [weight for weight in anatomy.weights if kind_of(weight.holders[0]) is None]


def factored_features(
    anatomy: Anatomy, spans: Sequence[Span], hidden: Tensor | None
) -> tuple[Tensor, dict[Weight, Gradients]]:
    """Each query's score, and its gradient for every measured weight.

    Queries in a batch never meet, so the gradient of the summed scores at a token is that query's own.
    """
    taps: list[Tap] = []
    owned: dict[nn.Module, dict[str, Weight]] = defaultdict(dict)
    for weight in anatomy.weights:
        if kind_of(weight.holders[0]):
            for holder in weight.holders:
                owned[holder][weight.attribute] = weight
    with ExitStack() as stack, QuickLinears():
        for module, weights in owned.items():
            if kind_of(module) == "experts":
                stack.enter_context(forward_as(module, partial(_experts, taps, weights, len(spans), module)))
            else:
                stack.enter_context(module.register_forward_hook(partial(_tap, taps, weights, len(spans))))
        scores = score(anatomy, spans, hidden)
    outputs = [output for _, output, _ in taps]
    grads = torch.autograd.grad(scores, outputs, torch.ones_like(scores), materialize_grads=True)

    uses: dict[Weight, list[Factored]] = defaultdict(list)
    for (weight, _, factor), grad in zip(taps, grads, strict=True):
        uses[weight].append(factor(grad))
    features: dict[Weight, Gradients] = {weight: _joined(parts) for weight, parts in uses.items()}
    # Whatever no tap saw, for want of a shortcut or because the model went round its module, is formed whole.
    if rest := [weight for weight in anatomy.weights if weight not in features]:
        features |= autograd_features(anatomy, spans, rest)[1]
    return scores.detach(), features


def _joined(uses: list[Factored]) -> Factored:
    """A weight used in several places has more tokens to sum over."""
    if len(uses) == 1:
        return uses[0]
    device = uses[0].a.device
    return Factored(*(torch.cat([getattr(use, side).to(device) for use in uses], 1) for side in "ag"))


def _tap(
    taps: list[Tap], weights: dict[str, Weight], queries: int, module: Any, args: tuple, output: Any
) -> None:
    output = output[0] if isinstance(output, tuple) else output  # a router's logits come first
    x = args[0].detach().to(output.device)

    def tokens(tensor: Tensor) -> Tensor:
        return tensor.reshape(queries, -1, tensor.shape[-1])

    def vector(per_token: Tensor) -> Factored:
        g = tokens(per_token).sum(1, keepdim=True)
        return Factored(g.new_ones(queries, 1, 1), g)

    def embedding(g: Tensor) -> Factored:
        """A lookup is a linear layer on one-hot inputs, and the transpose of the head that it is tied to."""
        one_hot = g.new_zeros(*x.shape, module.num_embeddings).scatter_(-1, x[..., None], 1.0)
        if module.padding_idx is not None:
            one_hot[..., module.padding_idx] = 0
        return Factored(g * getattr(module, "embed_scale", 1.0), one_hot)

    for attribute, weight in weights.items():
        if isinstance(module, nn.Embedding):
            taps.append((weight, output, embedding))
        elif attribute == "bias":
            taps.append((weight, output, vector))
        elif kind_of(module) == "norm":
            taps.append((weight, output, lambda g: vector(g * _normalized(module, x))))
        else:
            taps.append((weight, output, lambda g: Factored(tokens(x), tokens(g))))


def _normalized(norm: nn.Module, x: Tensor) -> Tensor:
    """What a norm's weight multiplies. The difference also serves Gemma, which scales by 1 + weight."""
    zeros = {name: torch.zeros_like(value) for name, value in norm.named_parameters()}
    at_one = torch.func.functional_call(norm, zeros | {"weight": zeros["weight"] + 1}, x)
    return at_one - torch.func.functional_call(norm, zeros, x)


def _experts(
    taps: list[Tap],
    weights: dict[str, Weight],
    queries: int,
    module: Any,
    x: Tensor,
    chosen: Tensor,
    mix: Tensor,
) -> Tensor:
    """Fused experts, with one row for each token and each expert that it is routed to."""
    expert = chosen.flatten()
    order = expert.argsort(stable=True)
    numbers, counts = (values.tolist() for values in expert.unique(return_counts=True))

    def linear(name: str, a: Tensor) -> Tensor:
        stack = getattr(module, name).detach()
        parts = zip(numbers, a[order].split(counts), strict=True)
        output = torch.cat([F.linear(rows, stack[number]) for number, rows in parts])[order.argsort()]
        shape = (queries, len(expert) // queries)
        a = a.detach().unflatten(0, shape)
        taps.append((weights[name], output, lambda g: Factored(a, g.unflatten(0, shape), expert.view(shape))))
        return output

    gate, up = linear("gate_up_proj", x.repeat_interleave(chosen.shape[1], 0)).chunk(2, -1)
    return (linear("down_proj", module.act_fn(gate) * up).unflatten(0, chosen.shape) * mix[..., None]).sum(1)
