"""The closure of some relations, its queries and their logical families (Sections 2.2 to 2.4)."""

from collections.abc import Iterable, Mapping
from itertools import pairwise, product
from typing import NamedTuple

import numpy as np

from lpakit.algebra.numerics import require_size
from lpakit.algebra.relations import (
    Pair,
    Relation,
    checked_entities,
    require_few_pairs,
    require_known,
)
from lpakit.errors import InputError

MAX_QUERIES = 10_000
CAST = ("Ann", "Bo", "Cy", "Di", "Ed", "Flo", "Gus", "Hal")
Renaming = Mapping[str, str]


class Query(NamedTuple):
    """The statement that `head` stands in `relation` to `tail`. A plain triple serves as well."""

    head: str
    relation: str
    tail: str

    def __repr__(self) -> str:
        return f"{self.relation}({self.head}, {self.tail})"


class RelationAlgebra:
    """The closure of some base relations under negation and converse, and every query about it.

    `relations` maps each name in the closure to its Relation. A negation is called `not_<name>`,
    and a converse `<name>_converse` unless `converses` names it. Relations with the same pairs are
    one relation, which answers to each of its names. `queries` runs through heads, then relations,
    then tails, so an array with a row for each query reshapes to `shape`, which is (head, relation,
    tail).

    >>> base = {"parent_of": {("Ann", "Bo")}}
    >>> algebra = RelationAlgebra(["Ann", "Bo"], base, {"parent_of": "child_of"})
    >>> list(algebra.relations)
    ['parent_of', 'not_parent_of', 'child_of', 'not_child_of']
    >>> algebra.family(("Ann", "parent_of", "Bo"))
    (parent_of(Ann, Bo), not_parent_of(Ann, Bo), child_of(Bo, Ann), not_child_of(Bo, Ann))
    >>> algebra.index(("Bo", "child_of", "Ann"))
    12
    """

    def __init__(
        self,
        entities: Iterable[str],
        relations: Mapping[str, Iterable[Pair]],
        converses: Mapping[str, str] | None = None,
    ) -> None:
        self.entities = checked_entities(entities)
        if not isinstance(relations, Mapping) or not relations:
            raise InputError(
                "Give at least one relation by name, such as {'parent_of': {('Ann', 'Bo')}}."
            )
        converses = converses or {}
        require_known(converses, relations, "relation")
        if not all(isinstance(name, str) and name for name in [*relations, *converses.values()]):
            raise InputError("Name each relation and each converse with a non-empty string.")
        count = len(self.entities)
        base = [Relation(self.entities, pairs, name) for name, pairs in relations.items()]
        # The closure is slow to list, so what is plainly too large is refused before that.
        _require_queries(count**2 * len(set(base)))
        require_few_pairs(count**2 * len(base), "These relations with their negations")
        closure, named = _close(base, converses)
        _require_queries(count**2 * len(closure))
        name_of = {relation: relation.name for relation in closure}
        self.relations = {relation.name: relation for relation in closure}
        self.shape = (count, len(closure), count)
        self.queries = [
            Query(*triple) for triple in product(self.entities, self.relations, self.entities)
        ]
        self._names = {name: name_of[relation] for name, relation in named.items()}
        self._negations = {relation.name: name_of[relation.negate()] for relation in closure}
        self._converses = {relation.name: name_of[relation.converse()] for relation in closure}
        self._rows = {query: row for row, query in enumerate(self.queries)}

    def _query(self, query: tuple[str, str, str]) -> Query:
        if not isinstance(query, tuple | list) or len(query) != 3:
            raise InputError(f"{query!r} is not a query. Give (head, relation, tail).")
        head, relation, tail = query
        require_known((head, tail), self.entities, "entity")
        require_known([relation], self._names, "relation")
        return Query(head, self._names[relation], tail)

    def index(self, query: tuple[str, str, str]) -> int:
        """The query's place in `queries`, which is its row in an array of features."""
        return self._rows[self._query(query)]

    def is_true(self, query: tuple[str, str, str]) -> bool:
        """Whether (head, tail) is in the relation."""
        head, relation, tail = self._query(query)
        return (head, tail) in self.relations[relation].pairs

    def negate(self, query: tuple[str, str, str]) -> Query:
        """The same pair with the negated relation (Eq. 4)."""
        head, relation, tail = self._query(query)
        return Query(head, self._negations[relation], tail)

    def reverse(self, query: tuple[str, str, str]) -> Query:
        """The same fact, told from the tail's side (Eq. 5)."""
        head, relation, tail = self._query(query)
        return Query(tail, self._converses[relation], head)

    def rename(self, query: tuple[str, str, str], renaming: Renaming) -> Query:
        """The same relation about other entities (Definition 5). Others keep their names."""
        head, relation, tail = self._query(query)
        image = self._images(renaming)
        return Query(image[head], relation, image[tail])

    def _images(self, renaming: Renaming) -> dict[str, str]:
        if not isinstance(renaming, Mapping):
            raise InputError("Give a renaming as a dict, such as {'Ann': 'Bo', 'Bo': 'Ann'}.")
        require_known([*renaming, *renaming.values()], self.entities, "entity")
        if set(renaming) != set(renaming.values()):
            raise InputError(
                f"{renaming} gives two entities one name. Use the same names on both sides."
            )
        return {entity: renaming.get(entity, entity) for entity in self.entities}

    def rows(
        self, renaming: Renaming | None = None, negate: bool = False, reverse: bool = False
    ) -> np.ndarray:
        """For each query, the row of its image: `features[rows(negate=True)]` holds each φ(¬q)."""
        images = self._images({} if renaming is None else renaming)
        entities = [self.entities.index(image) for image in images.values()]
        names = [self._negations[name] if negate else name for name in self.relations]
        order = list(self.relations)
        relations = [order.index(self._converses[name] if reverse else name) for name in names]
        grid = np.arange(len(self.queries)).reshape(self.shape)
        grid = grid[np.ix_(entities, relations, entities)]
        return (grid.T if reverse else grid).ravel()

    def family(self, query: tuple[str, str, str]) -> tuple[Query, ...]:
        """The query, its negation, its reversal and the negation of that, without repeats."""
        turned = self.reverse(query)
        return tuple(
            dict.fromkeys([self._query(query), self.negate(query), turned, self.negate(turned)])
        )

    def families(self) -> list[tuple[Query, ...]]:
        """Every logical family once, relation by relation. Its first member represents it."""
        return [tuple(self.queries[row] for row in rows) for rows in self.family_rows()]

    def family_rows(self) -> list[list[int]]:
        """`families()`, with each query given as its row."""
        negated, turned = self.rows(negate=True).tolist(), self.rows(reverse=True).tolist()
        found: dict[int, list[int]] = {}
        for row in np.arange(len(self.queries)).reshape(self.shape).swapaxes(0, 1).ravel().tolist():
            members = list(dict.fromkeys([row, negated[row], turned[row], negated[turned[row]]]))
            found.setdefault(min(members), members)
        return list(found.values())

    def family_signs(self) -> np.ndarray:
        """(query, family): +1 or -1 if the query agrees with or denies the representative, or 0."""
        families = self.family_rows()
        signs = np.zeros((len(self.queries), len(families)))
        for column, rows in enumerate(families):
            signs[rows, column] = [1, -1, 1, -1][: len(rows)]
        return signs

    def __repr__(self) -> str:
        entities, relations, _ = self.shape
        sizes = f"{entities} entities, {relations} relations, {len(self.queries)} queries"
        return f"RelationAlgebra({sizes})"


def example_algebra(count: int = 3, parents: bool = True, friends: bool = False) -> RelationAlgebra:
    """An algebra on the first `count` people of `CAST`.

    Each is the parent of the next, and a friend of the next but one.

    >>> example_algebra(3, friends=True)
    RelationAlgebra(3 entities, 6 relations, 54 queries)
    """
    if not isinstance(count, int | np.integer) or not 1 <= count <= len(CAST):
        raise InputError(f"The cast has 1 to {len(CAST)} entities, not {count!r}.")
    names = CAST[:count]
    relations = {"parent_of": set(pairwise(names))} if parents else {}
    if friends:
        relations["friend_of"] = {
            *zip(names, names[2:], strict=False),
            *zip(names[2:], names, strict=False),
        }
    return RelationAlgebra(names, relations, {"parent_of": "child_of"} if parents else None)


def _close(
    base: list[Relation], converses: Mapping[str, str]
) -> tuple[list[Relation], dict[str, Relation]]:
    """The closure in order, and every name of each member. The user's names come first."""
    chosen = [*base, *(old.converse(converses[old.name]) for old in base if old.name in converses)]
    spellings = [*chosen, *(old.negate() for old in chosen)]
    order, spelt = [], set(spellings)
    for relation in base:
        turned = relation.converse()
        order += [relation, relation.negate(), turned, turned.negate()]
        if turned not in spelt:
            spellings += order[-2:]
            spelt.update(order[-2:])
    named: dict[str, Relation] = {}
    for relation in spellings:
        if named.setdefault(relation.name, relation) != relation:
            raise InputError(
                f"The name {relation.name} would stand for two different relations. Rename one."
            )
    first = {relation: relation for relation in reversed(spellings)}
    return [first[relation] for relation in dict.fromkeys(order)], named


def _require_queries(count: int) -> None:
    require_size(count, "The algebra", "Use fewer entities or relations.", MAX_QUERIES, "queries")
