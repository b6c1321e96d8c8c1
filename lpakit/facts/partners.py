"""For each fact, the other facts that its controls borrow a prompt or a target from."""

import random
from collections import defaultdict
from collections.abc import Callable
from functools import cache
from os.path import commonprefix
from typing import NamedTuple

from lpakit.facts.prompts import words
from lpakit.facts.rows import Row


class Partners(NamedTuple):
    """A partner is empty where no fact suits."""

    sibling: Row  # of the same relation, about another subject
    rival: Row  # with another target, of the same relation if possible
    stranger: Row  # with another relation, subject and target
    everyone: list[Row]


def draw_partners(rows: list[Row], seed: int) -> dict[str, Partners]:
    """By id. Stored runs rest on the order of these draws, so a new control uses its own generator instead."""
    facts = {row["id"]: row for row in reversed(rows)}
    everyone, related, generator = list(facts.values()), defaultdict(list), random.Random(seed)
    for row in everyone:
        related[row["relation"]].append(row)
    words_of, spread = cache(words), everyone[:: len(everyone) // 100 + 1]

    def pick(rows: list[Row], suits: Callable[[Row], bool], last_tries: list[Row] | None = None) -> Row:
        """A random row that suits. Large tables are sampled, so that the cost stays linear."""
        tries = generator.sample(rows, min(len(rows), 16))
        return next(filter(suits, tries), None) or next(filter(suits, last_tries or rows[:2000]), {})

    def draw(fact: Row) -> Partners:
        prompt, relation, subject = fact["prompt"], fact["relation"], fact.get("subject")

        def is_about_another(row: Row) -> bool:
            return row["prompt"] != prompt and (not subject or row["subject"] != subject)

        def has_other_target(row: Row) -> bool:
            return row["target"] not in (fact["target"], fact.get("foil")) and row["prompt"] != prompt

        def is_unrelated(row: Row) -> bool:
            if relation and row["relation"]:
                apart = row["relation"] != relation
            else:
                apart = not _worded_alike(words_of(prompt), words_of(row["prompt"]))
            return apart and is_about_another(row) and has_other_target(row)

        sibling = pick(related[relation], is_about_another) if relation else {}
        rival = pick(related[relation], has_other_target) or pick(everyone, has_other_target)
        return Partners(sibling, rival, pick(everyone, is_unrelated, None if relation else spread), everyone)

    return {row["id"]: draw(row) for row in rows if facts[row["id"]] is row}


def _worded_alike(first: list[str], second: list[str]) -> bool:
    """Whether two prompts may come from one template: they share a long word, or how they start and end."""
    if any(len(word) > 3 for word in set(first) & set(second)):
        return True
    start, end = len(commonprefix([first, second])), len(commonprefix([first[::-1], second[::-1]]))
    return start + end >= min(3, min(len(first), len(second)) / 2)
