"""Theorem 1: the irreducible blocks of an SLP feature map, each with factors u(h, t) and v(r).

Every SLP map is `algebra.family_signs()` times a matrix with independent rows. So the blocks are
found in family coordinates, where a renaming is an orthogonal matrix, and are then carried into the
feature space. Only swaps of two entities are used, never all n! renamings.
"""

from collections import Counter
from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np
from numpy.typing import ArrayLike

from lpakit.algebra.features import as_features
from lpakit.algebra.numerics import require_size
from lpakit.algebra.parity import flipped_rows
from lpakit.algebra.queries import RelationAlgebra
from lpakit.algebra.slp import check_slp
from lpakit.errors import InputError

MAX_ENTITIES = 8
Shape = tuple[int, ...]


@dataclass(frozen=True, eq=False, repr=False)
class Block:
    """One irreducible block. Its part of φ(h, r, t) is `v[r] * u[h, t] @ basis`.

    `shape` is the partition that names the irreducible representation. `parity` is the sign that u
    takes when h and t change places, and v when r becomes its converse. The block serves `relation`
    with its negation and converse, on pairs with h = t if `diagonal`, and on the other pairs if
    not.
    """

    shape: Shape
    parity: int
    relation: str
    diagonal: bool
    u: np.ndarray  # (head, tail, block coordinate)
    v: np.ndarray  # (relation,)
    basis: np.ndarray  # (block coordinate, feature coordinate)

    @property
    def dimension(self) -> int:
        """The dimension of the block, as a subspace of the feature space."""
        return len(self.basis)

    def coordinates(self) -> np.ndarray:
        """(query, block coordinate): u(h, t) ⊗ v(r)."""
        return np.einsum("htc,r->hrtc", self.u, self.v).reshape(-1, self.dimension)

    def features(self) -> np.ndarray:
        """(query, feature coordinate): this block's part of every feature."""
        return self.coordinates() @ self.basis

    def __repr__(self) -> str:
        pairs = "h = t" if self.diagonal else "h ≠ t"
        parity = "even" if self.parity > 0 else "odd"
        title = f"Block {list(self.shape)} of dimension {self.dimension}"
        return f"{title}: {self.relation}, {pairs}, {parity}"


class Factorization(tuple[Block, ...]):
    """A tuple of blocks, whose parts add up to the features."""

    @property
    def multiplicities(self) -> dict[Shape, int]:
        """How many blocks have each shape."""
        return dict(Counter(block.shape for block in self))

    @property
    def basis(self) -> np.ndarray:
        """(family count, feature coordinate): the bases of all blocks, stacked."""
        return np.vstack([block.basis for block in self])

    def reconstruct(self) -> np.ndarray:
        """(query, feature coordinate): the features, rebuilt from the factors alone."""
        return np.hstack([block.coordinates() for block in self]) @ self.basis

    def __repr__(self) -> str:
        return "\n".join(map(repr, self))


def factorize(algebra: RelationAlgebra, features: ArrayLike) -> Factorization:
    """Split SLP features of shape (query, coordinate) into irreducible blocks.

    Blocks of one shape can be chosen in many ways. These keep apart unrelated relations, the
    diagonal and the two parities, which makes them unique and leaves a single term u ⊗ v in each.

    >>> from lpakit.algebra import example_algebra, random_slp_features
    >>> algebra = example_algebra(3)
    >>> features = random_slp_features(algebra, dimension=20)
    >>> blocks = factorize(algebra, features)
    >>> blocks.multiplicities, np.allclose(blocks.reconstruct(), features)
    ({(3,): 2, (2, 1): 3, (1, 1, 1): 1}, True)
    """
    phi = as_features(algebra, features)
    require_size(len(algebra.entities), "The factorization", "Use fewer.", MAX_ENTITIES, "entities")
    report = check_slp(algebra, phi)
    if not report:
        raise InputError(
            f"Theorem 1 needs features that satisfy SLP, such as random_slp_features. {report}"
        )
    names, relations = algebra.entities, list(algebra.relations)
    # For each entity but the first, the rows after swapping it with each earlier one.
    swaps = [[algebra.rows({a: b, b: a}) for a in names[:last]] for last, b in enumerate(names)][1:]
    flipped = flipped_rows(algebra)
    blocks = []
    for (relation, diagonal), frame in _orbits(algebra).items():
        matrices = [[frame[rows].T @ frame for rows in swap] for swap in swaps]
        sums = [np.sum(swap, axis=0) for swap in matrices]
        neighbours = [swap[-1] for swap in matrices]
        for parity in (1, -1):
            space = _eigenspace(frame[flipped].T @ frame, parity, np.eye(frame.shape[1]))
            for shape, seed in _seeds(sums, space):
                coordinates = frame @ _span_of_orbit(seed, neighbours)
                tensor = coordinates.reshape(*algebra.shape, -1)
                u = tensor[:, relations.index(relation)]
                v = np.einsum("hrtc,htc->r", tensor, u) / (u**2).sum()
                blocks.append(Block(shape, parity, relation, diagonal, u, v, coordinates.T @ phi))
    blocks.sort(key=lambda block: (block.shape, block.parity), reverse=True)
    return Factorization(blocks)


def _orbits(algebra: RelationAlgebra) -> dict[tuple[str, bool], np.ndarray]:
    """Orthonormal (query, family) signs, for each set of families that renamings exchange."""
    signs = algebra.family_signs()
    signs /= np.linalg.norm(signs, axis=0)
    columns: dict[tuple[str, bool], list[int]] = {}
    for column, ((head, relation, tail), *_) in enumerate(algebra.families()):
        columns.setdefault((relation, head == tail), []).append(column)
    return {orbit: signs[:, chosen] for orbit, chosen in columns.items()}


def _eigenspace(operator: np.ndarray, value: int, space: np.ndarray) -> np.ndarray:
    """The part of a space where a symmetric operator with whole eigenvalues equals `value`."""
    values, vectors = np.linalg.eigh(space.T @ operator @ space)
    return space @ vectors[:, np.abs(values - value) < 0.5]


def _seeds(
    sums: list[np.ndarray], space: np.ndarray, shape: Shape = (1,)
) -> Iterator[tuple[Shape, np.ndarray]]:
    """One vector from each irreducible block, with the block's shape.

    `sums[j]` adds up the swaps of entity j + 1 with each earlier one: a Jucys-Murphy operator. Fill
    a shape's boxes row by row. A block of that shape has just one direction on which every operator
    equals its own box's column minus row, and blocks of other shapes have none.
    """
    if not sums:
        for vector in space.T:
            yield shape, vector * np.sign(vector[np.abs(vector) > 1e-6][0])
    elif space.size:
        for grown in [(*shape[:-1], shape[-1] + 1), (*shape, 1)]:
            if len(grown) == 1 or grown[-1] <= grown[-2]:
                narrowed = _eigenspace(sums[0], grown[-1] - len(grown), space)
                yield from _seeds(sums[1:], narrowed, grown)


def _span_of_orbit(seed: np.ndarray, generators: list[np.ndarray]) -> np.ndarray:
    """Orthonormal columns that span the smallest invariant subspace containing the seed."""
    basis = [seed]
    for vector in basis:  # grows until no generator leads anywhere new
        for generator in generators:
            known, image = np.array(basis), generator @ vector
            new = image - known.T @ (known @ image)
            if np.linalg.norm(new) > 1e-6:
                basis.append(new / np.linalg.norm(new))
    return np.array(basis).T
