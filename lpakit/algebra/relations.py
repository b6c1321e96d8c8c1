"""A relation is a set of pairs, with a negation, a converse and compositions (Section 2.2)."""

from collections.abc import Iterable
from dataclasses import dataclass, field
from html import escape
from itertools import product

import numpy as np

from lpakit.errors import InputError

Pair = tuple[str, str]


@dataclass(frozen=True, init=False, repr=False)
class Relation:
    """A set of (head, tail) pairs. Two relations with the same pairs are equal, whatever their names.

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
        entities = checked_entities(entities)
        if not isinstance(pairs, Iterable) or isinstance(pairs, str):
            raise InputError(f"{name} is {pairs!r}. Give a set of pairs, such as {{('Ann', 'Bo')}}.")
        pairs = list(pairs)
        for pair in pairs:
            if not isinstance(pair, tuple | list) or len(pair) != 2:
                raise InputError(f"{name} holds {pair!r}. Give a set of pairs, such as {{('Ann', 'Bo')}}.")
            require_known(pair, entities, "entity")
        object.__setattr__(self, "entities", entities)
        object.__setattr__(self, "pairs", frozenset(map(tuple, pairs)))
        object.__setattr__(self, "name", name)

    @property
    def matrix(self) -> np.ndarray:
        """Boolean (head, tail): whether the pair is in the relation."""
        return np.array([[(head, tail) in self.pairs for tail in self.entities] for head in self.entities])

    def negate(self, name: str | None = None) -> "Relation":
        """Every pair that is not in this relation (Eq. 1)."""
        others = set(product(self.entities, self.entities)) - self.pairs
        plain = self.name.removeprefix("not_")
        return Relation(self.entities, others, name or (f"not_{plain}" if plain == self.name else plain))

    def converse(self, name: str | None = None) -> "Relation":
        """Every pair turned round (Eq. 2)."""
        turned = {(tail, head) for head, tail in self.pairs}
        return Relation(self.entities, turned, name or f"{self.name}_converse")

    def witnesses(self, other: "Relation", head: str, tail: str) -> list[str]:
        """The entities that link head to tail, by this relation and then by the other."""
        if not isinstance(other, Relation) or other.entities != self.entities:
            raise InputError(f"Only a Relation over {list(self.entities)} can follow {self.name}.")
        require_known((head, tail), self.entities, "entity")
        return [b for b in self.entities if (head, b) in self.pairs and (b, tail) in other.pairs]

    def compose(self, other: "Relation", name: str | None = None) -> "Relation":
        """The pairs that have a witness (Eq. 3)."""
        linked = [pair for pair in product(self.entities, self.entities) if self.witnesses(other, *pair)]
        return Relation(self.entities, linked, name or f"{self.name};{other.name}")

    def __contains__(self, pair: Pair) -> bool:
        require_known(pair, self.entities, "entity")
        return tuple(pair) in self.pairs

    def __repr__(self) -> str:
        pairs = [f"({h}, {t})" for h, t in product(self.entities, self.entities) if (h, t) in self.pairs]
        return f"{self.name} = {{{', '.join(pairs)}}}"

    def _repr_html_(self) -> str:
        """A grid with a row for each head and a column for each tail, in the page's own text colour."""
        cell = "padding:3px 5px;text-align:center;min-width:2em;background:none"
        filled = {True: "background:#0072B2", False: "background:rgba(150,150,150,0.18)"}
        rows = [[f'<th style="{cell}">{escape(name)}</th>' for name in ("", *self.entities)]]
        for head, label, truths in zip(self.entities, rows[0][1:], self.matrix.tolist(), strict=True):
            marks = [
                f'<td title="{escape(f"{head}, {tail}: {true}")}" style="{cell};{filled[true]}"></td>'
                for tail, true in zip(self.entities, truths, strict=True)
            ]
            rows.append([label, *marks])
        body = "".join(f'<tr style="background:none">{"".join(row)}</tr>' for row in rows)
        title = f"<b>{escape(self.name)}</b><br><small>head ↓ tail →</small>"
        return (
            '<div class="tex2jax_ignore mathjax_ignore" style="display:inline-block;margin:0 20px 0 0;'
            f'text-align:center">{title}<table style="border-collapse:separate;border-spacing:2px">'
            f"{body}</table></div>"
        )


def checked_entities(entities: Iterable[str]) -> tuple[str, ...]:
    """The entities as a tuple, once they are known to be distinct names."""
    names = tuple(entities) if isinstance(entities, Iterable) and not isinstance(entities, str) else ()
    if not names or not all(isinstance(name, str) for name in names):
        raise InputError("Give the entities as a list of at least one name, such as ['Ann', 'Bo'].")
    if len(set(names)) < len(names):
        raise InputError(f"The entity {max(names, key=names.count)!r} is listed twice. List each once.")
    return names


def require_known(names: Iterable[str], known: tuple[str, ...] | list[str], kind: str) -> None:
    """Refuse the first name that is not known."""
    for name in names:
        if name not in known:
            raise InputError(f"Unknown {kind} {name!r}. Choose from {', '.join(map(str, known))}.")
