"""Inner products of gradients, held either as token factors or whole."""

from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any

import torch
from torch import Tensor

from lpakit.models.anatomy import Weight

CHUNK = 1 << 18  # numbers widened to float64 at a time
TERM = 200  # multiplications that take as long as storing, weighing and adding one term


@dataclass(frozen=True)
class Factored:
    """One weight's gradient for each query, as the sum over tokens of the outer products g ⊗ a.

    With `expert`, the weight is a stack of matrices, and each token adds to its own.
    """

    a: Tensor  # the layer's inputs: [query, token, inputs]
    g: Tensor  # the gradients at its outputs: [query, token, outputs]
    expert: Tensor | None = None  # [query, token]
    transposed: bool = False  # whether the weight is stored as [inputs, outputs]

    def formed(self, shape: torch.Size) -> Iterator[Tensor]:
        """Each query's whole gradient in turn, in the weight's shape."""
        for number, (a, g) in enumerate(zip(self.a, self.g, strict=True)):
            if self.expert is None:
                yield (a.T @ g if self.transposed else g.T @ a).view(shape)
            else:
                routed = [self.expert[number] == expert for expert in range(shape[0])]
                yield torch.stack([g[tokens].T @ a[tokens] for tokens in routed])

    def flattened(self) -> "Factored":
        """The same gradients, each whole in a single token, like those of a vector."""
        whole = wide(self.a.mT @ self.g if self.transposed else self.g.mT @ self.a)
        return Factored(whole.new_ones(len(whole), 1, 1), whole.flatten(1)[:, None])

    def is_cheaper_flat(self, partners: int) -> bool:
        """Whether flattening pays, if each query meets so many others, and needs little room."""
        (_, tokens, inputs), outputs = self.a.shape, self.g.shape[-1]
        by_tokens = partners * tokens**2 * (inputs + outputs + TERM)
        small = self.expert is None and inputs * outputs <= 8 * tokens * (inputs + outputs)
        return small and (partners + tokens) * inputs * outputs < by_tokens


Formed = list[Tensor]  # one whole gradient for each query
Gradients = Factored | Formed
Features = dict[Weight, Gradients]


def size(features: Features) -> int:
    """Bytes held."""
    total = 0
    for gradients in features.values():
        tensors = [gradients.a, gradients.g] if isinstance(gradients, Factored) else gradients
        total += sum(tensor.nbytes for tensor in tensors)
    return total


def wide(tensor: Tensor) -> Tensor:
    """As float64, which Apple's MPS leaves to the CPU."""
    return (tensor.cpu() if tensor.device.type == "mps" else tensor).double()


def inner(left: Gradients, right: Gradients, groups: int = 1) -> Tensor:
    """Inner products within equal groups of each side's queries: [group, left, right], float64."""
    if isinstance(left, Factored) and isinstance(right, Factored):
        terms = token_terms(left, right, groups)
        # [group, left, token, right, token]
        terms = terms.unflatten(2, (-1, right.a.shape[1])).unflatten(1, (-1, left.a.shape[1]))
        return terms.sum((2, 4)).cpu()
    if isinstance(left, Factored):
        return inner(right, left, groups).mT
    if isinstance(right, Factored):
        assert groups == 1, "the two kinds meet only across batches"
        return torch.cat([inner(left, [one]) for one in right.formed(left[0].shape)], 2)

    def piece(gradients: Formed, start: int) -> Tensor:
        rows = torch.stack([gradient.view(-1)[start : start + CHUNK] for gradient in gradients])
        return wide(rows).unflatten(0, (groups, -1))

    total: Any = 0
    for start in range(0, left[0].numel(), CHUNK):
        ours = piece(left, start)
        total += ours @ (ours if left is right else piece(right, start)).mT
    return total.cpu()


def token_terms(left: Factored, right: Factored, groups: int = 1) -> Tensor:
    """(g · g′)(a · a′): [group, token, token]. Their sum is ⟨Σ g ⊗ a, Σ g′ ⊗ a′⟩."""

    def dots(x: Tensor, y: Tensor) -> Tensor:
        x, y = x.reshape(groups, -1, x.shape[-1]), y.reshape(groups, -1, y.shape[-1])
        return _wide_matmul(x, y, left is right)

    terms = dots(left.a, right.a) * dots(left.g, right.g)
    if left.expert is not None and right.expert is not None:
        same_expert = left.expert.reshape(groups, -1, 1) == right.expert.reshape(groups, 1, -1)
        terms *= same_expert.to(terms.device)
    return terms


def _wide_matmul(x: Tensor, y: Tensor, same: bool) -> Tensor:
    """x @ yᵀ in float64: a float32 sum over a vocabulary loses its small terms."""
    step = max(256, CHUNK * x.shape[-1] // x.numel()) * (64 if x.is_cuda else 1)
    total: Any = 0
    for ours, theirs in zip(x.split(step, -1), y.split(step, -1), strict=True):
        piece = wide(ours)
        total += piece @ (piece if same else wide(theirs)).mT
    return total
