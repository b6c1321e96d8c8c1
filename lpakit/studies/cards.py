"""A language model's report card: `check_slp` on every query of one relation among a few things."""

from collections.abc import Iterable
from itertools import combinations, permutations
from typing import Any

from lpakit.algebra import RelationAlgebra, SLPReport, check_slp, features_from_gram
from lpakit.arguments import one_of
from lpakit.errors import InputError
from lpakit.gradients.probe import GradientProbe

SCORES = ("cloze", "yes or no")
CITIES = ("Oslo", "Paris", "Rome")


def comparison(relation: str, converse: str, entities: Iterable[str]) -> RelationAlgebra:
    """The algebra of a relation that ranks the entities as listed, or that is its own converse."""
    if not all(isinstance(words, str) and words.strip() for words in (relation, converse)):
        raise InputError(
            "Give the relation and its converse as the words after 'is', such as 'north of'."
        )
    things = [] if isinstance(entities, str) else list(entities)
    if len(things) < 2:
        raise InputError("A report card needs a list of two things or more, as ['Oslo', 'Rome'].")
    pairs = permutations(things, 2) if converse == relation else combinations(things, 2)
    return RelationAlgebra(things, {relation: set(pairs)}, {relation: converse})


def worded(algebra: RelationAlgebra, score: str = "yes or no", word: str = "not") -> list[Any]:
    """Each query of a `comparison`, in the words that the probe takes.

    Another `word` in place of "not" gives a control.
    """
    one_of("score", score, SCORES)
    said = [(h, r.replace("not_", f"{word} "), t) for h, r, t in algebra.queries]
    if score == "cloze":
        return [(f"{h} is {r}", t) for h, r, t in said]
    return [(f"Question: Is {h} {r} {t}?\nAnswer:", "Yes", "No") for h, r, t in said]


def slp_report(
    probe: GradientProbe,
    relation: str = "north of",
    converse: str | None = None,
    entities: Iterable[str] = CITIES,
    score: str = "yes or no",
) -> SLPReport:
    """Test the probe's model against Definition 3, on one relation that can follow "is"."""
    if converse is None and relation != "north of":
        raise InputError(
            f"Name the converse of {relation!r} too, as 'south of' is that of 'north of'."
        )
    algebra = comparison(relation, "south of" if converse is None else converse, entities)
    return check_slp(algebra, features_from_gram(probe.gram(worded(algebra, score))))
