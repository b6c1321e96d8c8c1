"""Records each use of a measured weight in a forward pass, and gives its gradient as factors."""

from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import ExitStack, contextmanager
from functools import partial
from typing import Any

import torch
import torch.nn.functional as F
from torch import Tensor, nn

from lpakit.gradients.onednn import OneDNNLinears
from lpakit.gradients.products import Factored
from lpakit.models import streaming
from lpakit.models.anatomy import Weight
from lpakit.models.temporary import hooked, replaced_forward

Uses = dict[Weight, list[Factored]]


class Recorder(OneDNNLinears):
    """Within its `with` block, it sees every linear product by one of `weights`.

    With `guarded`, other code may write to a product's input and output afterwards. With `live`,
    autograd can differentiate the factors in the model's weights.
    """

    def __init__(
        self, weights: Iterable[Weight], queries: int, guarded: bool = False, live: bool = False
    ) -> None:
        super().__init__()
        self.weights = {id(weight.value): weight for weight in weights}
        self.queries, self.guarded, self.live = queries, guarded, live
        # An output, and how to make a weight's factors once the gradient of that output is known.
        self.seen: list[tuple[Weight, Tensor, Callable[[Tensor], Factored]]] = []

    def linear(
        self, input: Tensor, weight: Tensor, bias: Tensor | None = None, transposed: bool = False
    ) -> Tensor:
        matrix = self.weights.get(streaming.identity(weight))
        offset = self.weights.get(streaming.identity(bias))
        if matrix and (weight.ndim != 2 or matrix.transposed != transposed):
            matrix = None
        if not (matrix or offset) or not torch.is_grad_enabled():
            return super().linear(input, weight, bias, transposed)
        if matrix:
            self.reads(matrix, input)
            weight = self._cut(weight)
        if offset and bias is not None:
            bias = self._cut(bias)
        output = super().linear(input, weight, bias, transposed)
        if not output.requires_grad:
            output.requires_grad_()
        if matrix:
            a = self._tokens(self._cut(input.clone() if self.guarded else input))
            self.seen.append((matrix, output, partial(self._factored, a, None, transposed)))
        if offset:
            self.seen.append((offset, output, self._vector))
        return output.clone() if self.guarded else output

    def reads(self, matrix: Weight, input: Tensor) -> None:
        """Called before a matrix multiplies its input."""

    @contextmanager
    def other_layers(self) -> Iterator[None]:
        """Also records norms, fused experts and a shared embedding, if their code is the usual."""
        owned: dict[nn.Module, dict[str, Weight]] = defaultdict(dict)
        for weight in self.weights.values():
            for holder in weight.holders:
                owned[holder][weight.attribute] = weight
        with ExitStack() as stack:
            for module, weights in owned.items():
                name = type(module).__name__
                if name == "Qwen3MoeExperts":
                    forward = partial(self._experts, weights, module)
                    stack.enter_context(replaced_forward(module, forward))
                elif name.endswith(("RMSNorm", "LayerNorm")) and set(weights) <= {"weight", "bias"}:
                    stack.enter_context(hooked(module, partial(self._norm, weights)))
                elif isinstance(module, nn.Embedding):
                    stack.enter_context(hooked(module, partial(self._lookup, weights["weight"])))
            yield

    def backward(self, scores: Tensor, leaves: list[Tensor]) -> tuple[Uses, Sequence[Any]]:
        """The factors of each use, and whatever gradient reaches `leaves` in other ways."""
        wanted = [*leaves, *(output for _, output, _ in self.seen)]
        grads: Sequence[Any] = [None] * len(wanted)
        if wanted and scores.requires_grad:
            grads = torch.autograd.grad(
                scores, wanted, torch.ones_like(scores), create_graph=self.live, allow_unused=True
            )
        uses: Uses = {}
        for (weight, _, factor), grad in zip(self.seen, grads[len(leaves) :], strict=True):
            if grad is not None:
                uses.setdefault(weight, []).append(factor(grad))
        self.seen.clear()
        return uses, grads[: len(leaves)]

    def _cut(self, tensor: Tensor) -> Tensor:
        """The same values, from which no gradient reaches a stand-in for a measured weight."""
        return vars(tensor).get("original", tensor) if self.live else tensor.detach()

    def _factored(self, a: Tensor, expert: Tensor | None, transposed: bool, g: Tensor) -> Factored:
        return Factored(a, self._tokens(g), expert, transposed)

    def _tokens(self, tensor: Tensor) -> Tensor:
        """As [query, token, width]."""
        return tensor.reshape(self.queries, -1, tensor.shape[-1])

    def _vector(self, per_token: Tensor) -> Factored:
        """A vector is a matrix whose input is always 1."""
        g = self._tokens(per_token)
        return Factored(g.new_ones(*g.shape[:2], 1), g)

    def _norm(
        self, weights: dict[str, Weight], norm: nn.Module, args: tuple, output: Tensor
    ) -> None:
        x = self._cut(args[0]).to(output.device)

        def factor(attribute: str, g: Tensor) -> Factored:
            g = g if attribute == "bias" else g * _normalized(norm, x)
            heads_first = x.ndim == 4 and x.stride(1) < x.stride(2)
            return self._vector(g.transpose(1, 2) if heads_first else g)

        self.seen += [(weight, output, partial(factor, name)) for name, weight in weights.items()]

    def _lookup(self, weight: Weight, embedding: Any, args: tuple, output: Tensor) -> None:
        """A lookup is a linear layer on one-hot inputs, and the transpose of its tied head."""

        def factor(g: Tensor) -> Factored:
            ids = args[0].to(g.device)
            one_hot = g.new_zeros(*ids.shape, embedding.num_embeddings)
            one_hot.scatter_(-1, ids[..., None], 1.0)
            if embedding.padding_idx is not None:
                one_hot[..., embedding.padding_idx] = 0
            return Factored(g * getattr(embedding, "embed_scale", 1.0), one_hot)

        self.seen.append((weight, output, factor))

    def _experts(
        self, weights: dict[str, Weight], module: Any, x: Tensor, chosen: Tensor, mix: Tensor
    ) -> Tensor:
        """Fused experts, with one row for each token and each expert that it is routed to."""
        expert = chosen.flatten()
        order = expert.argsort(stable=True)
        numbers, counts = (values.tolist() for values in expert.unique(return_counts=True))

        def linear(name: str, input: Tensor) -> Tensor:
            stack = self._cut(streaming.read(module, name))
            parts = zip(numbers, input[order].split(counts), strict=True)
            by_expert = torch.cat([F.linear(rows, stack[number]) for number, rows in parts])
            output = by_expert[order.argsort()]
            if name in weights:
                self.reads(weights[name], input)
                a, routes = self._tokens(self._cut(input)), expert.view(self.queries, -1)
                self.seen.append((weights[name], output, partial(self._factored, a, routes, False)))
            return output

        gate, up = linear("gate_up_proj", x.repeat_interleave(chosen.shape[1], 0)).chunk(2, -1)
        outputs = linear("down_proj", module.act_fn(gate) * up)
        return (outputs.unflatten(0, chosen.shape) * mix[..., None]).sum(1)


def _normalized(norm: nn.Module, x: Tensor) -> Tensor:
    """What a norm's weight multiplies. A difference also serves Gemma, which uses 1 + weight."""
    zeros = {name: x.new_zeros(value.shape) for name, value in norm.named_parameters()}
    at_one = torch.func.functional_call(norm, zeros | {"weight": zeros["weight"] + 1}, x)
    return at_one - torch.func.functional_call(norm, zeros, x)
