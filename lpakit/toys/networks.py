"""Two toys: an ordinary network, and one that propagates by construction.

A toy maps three (batch,) tensors of indices, the heads, relations and tails, to the (batch,) logits
that those queries are true. Indices follow `algebra.entities` and `algebra.relations`.
"""

import torch
from torch import Tensor, nn

from lpakit.algebra import RelationAlgebra
from lpakit.algebra.numerics import require_size
from lpakit.arguments import whole_number


class MLP(nn.Module):
    """A toy that embeds head, relation and tail, and passes the three through one tanh layer."""

    def __init__(
        self, algebra: RelationAlgebra, width: int = 8, hidden: int = 48, seed: int = 0
    ) -> None:
        super().__init__()
        whole_number("width", width)
        whole_number("hidden", hidden)
        require_size(3 * int(width) * int(hidden), "The MLP", "Give a smaller width or hidden.")
        with torch.random.fork_rng(devices=[]):
            torch.default_generator.manual_seed(seed)
            self.entities = nn.Embedding(len(algebra.entities), width)
            self.relations = nn.Embedding(len(algebra.relations), width)
            self.layers = nn.Sequential(
                nn.Linear(3 * width, hidden), nn.Tanh(), nn.Linear(hidden, 1)
            )
        self.double()

    def forward(self, heads: Tensor, relations: Tensor, tails: Tensor) -> Tensor:
        words = [self.entities(heads), self.relations(relations), self.entities(tails)]
        return self.layers(torch.cat(words, dim=-1)).squeeze(-1)


class Factorized(nn.Module):
    """A toy that scores e_headᵀ M e_tail, with −M for a negation and Mᵀ for a converse.

    Negation and converse hold for any parameters. SLP also needs a `width` of at least the number
    of entities, which is the default.
    """

    base: Tensor  # (relations,): which stored matrix M each relation uses
    mix: Tensor  # (relations, 2): its weights on M and on Mᵀ

    def __init__(self, algebra: RelationAlgebra, width: int | None = None, seed: int = 0) -> None:
        super().__init__()
        entities, relations, _ = algebra.shape
        width = entities if width is None else width
        whole_number("width", width)
        require_size(relations * int(width) ** 2, "The matrices", "Give a smaller width.")
        base, mix = _tie_relations(algebra)
        self.register_buffer("base", base)
        self.register_buffer("mix", mix)
        generator = torch.Generator().manual_seed(seed)

        def drawn(*shape: int) -> nn.Parameter:
            values = torch.randn(shape, generator=generator, dtype=torch.float64)
            return nn.Parameter(values / width**0.5)

        self.entities = drawn(entities, width)
        self.matrices = drawn(int(base.max()) + 1, width, width)

    def forward(self, heads: Tensor, relations: Tensor, tails: Tensor) -> Tensor:
        stored = self.matrices[self.base]  # (relations, width, width)
        tied = self.mix[:, 0, None, None] * stored + self.mix[:, 1, None, None] * stored.mT
        return torch.einsum(
            "bi,bij,bj->b", self.entities[heads], tied[relations], self.entities[tails]
        )


def _tie_relations(algebra: RelationAlgebra) -> tuple[Tensor, Tensor]:
    """The `base` and the `mix` of `Factorized`."""
    names, anyone = list(algebra.relations), algebra.entities[0]
    base = torch.full((len(names),), -1)
    mix = torch.zeros(len(names), 2, dtype=torch.float64)
    for index, name in enumerate(names):
        if base[index] >= 0:
            continue  # it is the negation or the converse of an earlier relation
        query, matrix = (anyone, name, anyone), int(base.max()) + 1
        for side, member in enumerate([query, algebra.reverse(query)]):
            for sign, (_, relation, _) in [(1, member), (-1, algebra.negate(member))]:
                base[names.index(relation)] = matrix
                mix[names.index(relation), side] = sign
    # A symmetric relation is its own converse. It has both weights, and gets the mean of M and Mᵀ.
    return base, mix / mix.abs().sum(dim=1, keepdim=True)
