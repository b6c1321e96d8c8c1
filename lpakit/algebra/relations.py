"""A relation is a set of pairs, with a negation, a converse and compositions (Section 2.2)."""

from collections import Counter
from collections.abc import Collection, Iterable
from dataclasses import dataclass, field
from functools import cached_property
from itertools import islice, product

import numpy as np
from scipy.sparse import csr_array

from lpakit.algebra.numerics import require_size
from lpakit.errors import InputError

MAX_PAIRS = 2_000_000
MAX_PRINTED_PAIRS = 200
Pair = tuple[str, str]


@dataclass(frozen=True, init=False, repr=False)
class Relation:
    """A set of (head, tail) pairs. Relations with the same pairs are equal, whatever their names.

    >>> parent_of = Relation(["Ann", "Bo", "Cy"], {("Ann", "Bo"), ("Bo", "Cy")}, "parent_of")
    >>> parent_of.compose(parent_of)
    parent_of;parent_of = {(Ann, Cy)}
    >>> parent_of.witnesses(parent_of, "Ann", "Cy")
    ['Bo']
    """

    entities: tuple[str, ...]
    pairs: frozenset[Pair]
    name: str = field(compare=False)

    def __init__(self, entities: Iterable[str], pairs: Iterable[Pair], name: str = "r") -> None:
        object.__setattr__(self, "entities", checked_entities(entities))
        cure = "Give a set of pairs, such as {('Ann', 'Bo')}."
        if not isinstance(pairs, Iterable) or isinstance(pairs, str):
            raise InputError(f"{name} is {pairs!r}. {cure}")
        pairs = list(islice(pairs, MAX_PAIRS + 1))
        require_few_pairs(len(pairs), name)
        for pair in pairs:
            if not isinstance(pair, tuple | list) or len(pair) != 2:
                raise InputError(f"{name} holds {pair!r}. {cure}")
            require_known(pair, self._places, "entity")
        object.__setattr__(self, "pairs", frozenset(map(tuple, pairs)))
        object.__setattr__(self, "name", name)

    @cached_property
    def _places(self) -> dict[str, int]:
        return {entity: place for place, entity in enumerate(self.entities)}

    def _sparse(self) -> csr_array:
        places = [self._places[entity] for pair in self.pairs for entity in pair]
        heads, tails = np.array(places, dtype=int).reshape(-1, 2).T
        size = len(self.entities)
        return csr_array((np.ones(len(heads), bool), (heads, tails)), shape=(size, size))

    @property
    def matrix(self) -> np.ndarray:
        """Boolean (head, tail): whether the pair is in the relation."""
        require_size(len(self.entities) ** 2, "The matrix", "Use the relation's pairs instead.")
        return self._sparse().toarray()

    def negate(self, name: str | None = None) -> "Relation":
        """Every pair that is not in this relation (Eq. 1)."""
        require_few_pairs(len(self.entities) ** 2 - len(self.pairs), f"The negation of {self.name}")
        others = set(product(self.entities, self.entities)) - self.pairs
        plain = self.name.removeprefix("not_")
        usual = f"not_{plain}" if plain == self.name else plain
        return Relation(self.entities, others, name or usual)

    def converse(self, name: str | None = None) -> "Relation":
        """Every pair turned round (Eq. 2)."""
        turned = {(tail, head) for head, tail in self.pairs}
        return Relation(self.entities, turned, name or f"{self.name}_converse")

    def witnesses(self, other: "Relation", head: str, tail: str) -> list[str]:
        """The entities that link head to tail, by this relation and then by the other."""
        self._require_same_entities(other)
        require_known((head, tail), self._places, "entity")
        return [b for b in self.entities if (head, b) in self.pairs and (b, tail) in other.pairs]

    def compose(self, other: "Relation", name: str | None = None) -> "Relation":
        """The pairs that have a witness (Eq. 3)."""
        self._require_same_entities(other)
        name = name or f"{self.name};{other.name}"
        first, second = self._sparse(), other._sparse()
        # A head reaches no more tails than it has paths, or than there are tails to reach.
        paths = first @ second.sum(axis=1)
        reachable = np.count_nonzero(second.sum(axis=0))
        require_few_pairs(int(paths.clip(max=reachable).sum()), name)
        linked = np.transpose((first @ second).nonzero())
        pairs = [(self.entities[head], self.entities[tail]) for head, tail in linked]
        return Relation(self.entities, pairs, name)

    def _require_same_entities(self, other: "Relation") -> None:
        if not isinstance(other, Relation) or other.entities != self.entities:
            raise InputError(
                f"Only a Relation over {_first_few(self.entities)} can follow {self.name}."
            )

    def __contains__(self, pair: Pair) -> bool:
        require_known(pair, self._places, "entity")
        return tuple(pair) in self.pairs

    def __repr__(self) -> str:
        pairs = sorted(self.pairs, key=lambda pair: (self._places[pair[0]], self._places[pair[1]]))
        listed = _first_few([f"({head}, {tail})" for head, tail in pairs], MAX_PRINTED_PAIRS)
        return f"{self.name} = {{{listed}}}"


def checked_entities(entities: Iterable[str]) -> tuple[str, ...]:
    """The entities as a tuple, once they are known to be distinct names."""
    listed = isinstance(entities, Iterable) and not isinstance(entities, str)
    names = tuple(entities) if listed else ()
    if not names or not all(isinstance(name, str) for name in names):
        raise InputError("Give the entities as a list of at least one name, such as ['Ann', 'Bo'].")
    [(commonest, count)] = Counter(names).most_common(1)
    if count > 1:
        raise InputError(f"The entity {commonest!r} is listed twice. List each once.")
    return names


def require_known(names: Iterable[str], known: Collection[str], kind: str) -> None:
    """Refuse the first name that is not known."""
    for name in names:
        if not isinstance(name, str) or name not in known:
            raise InputError(f"Unknown {kind} {name!r}. Choose from {_first_few(known)}.")


def require_few_pairs(count: int, what: str) -> None:
    """Refuse more pairs than are quick to list."""
    if count > MAX_PAIRS:
        raise InputError(
            f"{what} could hold over {MAX_PAIRS:,} pairs, which is the limit. Use fewer entities."
        )


def _first_few(names: Collection[str], count: int = 20) -> str:
    listed = ", ".join(map(str, islice(names, count)))
    return f"{listed} and {len(names) - count:,} more" if len(names) > count else listed
