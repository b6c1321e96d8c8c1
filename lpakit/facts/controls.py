"""What to compare a negation with. To add a control, add one entry to `CONTROLS`."""

import random
import re
from collections import Counter, defaultdict
from collections.abc import Callable, Mapping
from functools import cache
from itertools import chain, islice
from os.path import commonprefix
from typing import NamedTuple

import pandas as pd

from lpakit.arguments import one_of
from lpakit.errors import notice
from lpakit.facts.records import Row
from lpakit.facts.templates import builtin_relations, fill
from lpakit.pairs import require_pairs, with_labels, words

NEUTRAL_WORDS = {"not": "also", "never": "also"}


class Partners(NamedTuple):
    """The facts that a fact's controls borrow from. A partner is empty where no fact suits."""

    sibling: Row  # of the same relation, about another subject
    rival: Row  # with another target, of the same relation if possible
    stranger: Row  # with another relation, subject and target
    everyone: list[Row]


class Control(NamedTuple):
    """`make` gives a second query, from a fact, its partners and the control's own generator."""

    label: str
    needs: str
    make: Callable[[Row, Partners, random.Random], tuple[str | None, str | None]]


def _paraphrase(fact: Row) -> str | None:
    relation = builtin_relations().get(fact["relation"])
    if not fact.get("paraphrase") and relation and fact.get("subject"):
        return fill(relation["paraphrase"], fact["subject"])
    return fact.get("paraphrase")


CONTROLS = {
    "paraphrase": Control(
        "paraphrase",
        "a paraphrase column, or a subject and a built-in relation",
        lambda fact, others, _: (_paraphrase(fact), fact["target"]),
    ),
    "neutral_word": Control(
        "“also” in place of “not”",
        "a neutral_prompt column, or a negation that adds 'not', 'never' or one of neutral_words",
        lambda fact, others, _: (fact.get("neutral_prompt"), fact["target"]),
    ),
    "other_subject": Control(
        "other subject, same target",
        "another subject of the same relation",
        lambda fact, others, _: (others.sibling.get("prompt"), fact["target"]),
    ),
    "unrelated_prompt": Control(
        "unrelated prompt, same target",
        "a prompt of another relation, or else of another wording",
        lambda fact, others, _: (others.stranger.get("prompt"), fact["target"]),
    ),
    "other_target": Control(
        "same prompt, other target",
        "a row with another target",
        lambda fact, others, _: (fact["prompt"], others.rival.get("target")),
    ),
    "unrelated_fact": Control(
        "unrelated fact",
        "a row of another relation or wording, with another target",
        lambda fact, others, _: (others.stranger.get("prompt"), others.stranger.get("target")),
    ),
}
# The conditions that are studied for their own sake, and their labels.
STUDIED = {
    "negation": "negation",
    "converse": "converse",
    "two_hop": "two-hop consequence",
    "multi_hop": "multi-hop consequence",
}


def condition_label(condition: str) -> str:
    """A condition in words, for a caption or an axis. A user's own stays as it is.

    >>> condition_label("other_subject"), condition_label("my_test")
    ('other subject, same target', 'my_test')
    """
    return CONTROLS[condition].label if condition in CONTROLS else STUDIED.get(condition, condition)


def neutral(
    prompt: str, negated: str, neutral_words: Mapping[str, str] = NEUTRAL_WORDS
) -> str | None:
    """The negation, with a neutral word such as "also" in place of the word that negates.

    >>> neutral("Why not is by", "Why not is not by")
    'Why not is also by'
    >>> neutral("Rom liegt in", "Rom liegt nicht in", {"nicht": "auch"})
    'Rom liegt auch in'
    """
    swaps = {word.lower(): other for word, other in neutral_words.items()}
    ours, theirs = re.split(r"(\W+)", prompt), re.split(r"(\W+)", negated)
    start = len(commonprefix([ours, theirs]))  # up to here they are the same
    # Their common end is left out too, since a subject there may hold a "not" of its own.
    end = len(commonprefix([ours[start:][::-1], theirs[start:][::-1]]))
    if swaps.keys().isdisjoint(map(str.lower, ours[start : len(ours) - end])):
        for index in range(start, len(theirs) - end):
            if theirs[index].lower() in swaps:
                theirs[index] = swaps[theirs[index].lower()]
                return "".join(theirs)
    return None


def add_controls(
    pairs: pd.DataFrame,
    seed: int | Mapping[str, int] = 0,
    neutral_words: Mapping[str, str] = NEUTRAL_WORDS,
) -> pd.DataFrame:
    """The pairs, each followed by its controls under the same id, told apart by `condition`.

    A control's second query is in negated_prompt and negated_target. Those that cannot be built
    are named in a notice. A `seed` such as {"other_subject": 1} draws that control again, and the
    others with seed 0. `neutral_words` gives the word that replaces each negating word, such as
    {"nicht": "auch"}. A column neutral_prompt words that control outright.
    """
    require_pairs(pairs)
    if not isinstance(seed, Mapping):
        seed = dict.fromkeys(CONTROLS, seed)
    for name in seed:
        one_of("control", name, CONTROLS)
    seeds = dict.fromkeys(CONTROLS, 0) | dict(seed)
    given = with_labels(pairs).fillna("").to_dict("records")
    present = {(row["id"], row["condition"]) for row in given}
    partners = {number: _draw_partners(given, number) for number in set(seeds.values())}
    generators = {name: random.Random(f"{number}:{name}") for name, number in seeds.items()}
    rows = []
    unbuilt: Counter[Control] = Counter()
    for row in given:
        rows.append(row | {"negated_target": row.get("negated_target") or row["target"]})
        fact = dict(row)
        if row["condition"] == "negation" and not row.get("neutral_prompt"):
            fact["neutral_prompt"] = neutral(row["prompt"], row["negated_prompt"], neutral_words)
        for name, control in CONTROLS.items():
            if (row["id"], name) in present:
                continue
            present.add((row["id"], name))
            prompt, target = control.make(fact, partners[seeds[name]][row["id"]], generators[name])
            if prompt and target and (prompt, target) != (row["prompt"], row["target"]):
                second = {"condition": name, "negated_prompt": prompt, "negated_target": target}
                rows.append(row | second)
            else:
                unbuilt[control] += 1
    if unbuilt:
        facts = len({row["id"] for row in given})
        notes = [
            f"{kind.label} (for {n} of {facts}: needs {kind.needs})" for kind, n in unbuilt.items()
        ]
        notice(f"Controls not built: {'; '.join(notes)}.")
    return pd.DataFrame(rows)


def _draw_partners(rows: list[Row], seed: int) -> dict[str, Partners]:
    """By id. Stored runs rest on the order of these draws, so a new control makes its own."""
    facts = {row["id"]: row for row in reversed(rows)}  # the first row of each
    everyone = list(facts.values())
    related = defaultdict(list)
    for row in everyone:
        related[row["relation"]].append(row)
    generator = random.Random(seed)
    words_of = cache(words)
    spread = everyone[:: len(everyone) // 100 + 1]

    def pick(rows: list[Row], suits: Callable, last_tries: list[Row] | None = None) -> Row:
        """A random row that suits. Large tables are sampled, so that the cost stays linear."""
        tries = generator.sample(rows, min(len(rows), 16))
        return next(filter(suits, chain(tries, last_tries or islice(rows, 2000))), {})

    def draw(fact: Row) -> Partners:
        prompt, relation, subject = fact["prompt"], fact["relation"], fact.get("subject")

        def is_about_another(row: Row) -> bool:
            return row["prompt"] != prompt and (not subject or row["subject"] != subject)

        def has_other_target(row: Row) -> bool:
            return (
                row["target"] not in (fact["target"], fact.get("foil")) and row["prompt"] != prompt
            )

        def is_unrelated(row: Row) -> bool:
            if relation and row["relation"]:
                apart = row["relation"] != relation
            else:
                apart = not _worded_alike(words_of(prompt), words_of(row["prompt"]))
            return apart and is_about_another(row) and has_other_target(row)

        sibling = pick(related[relation], is_about_another) if relation else {}
        rival = pick(related[relation], has_other_target) or pick(everyone, has_other_target)
        stranger = pick(everyone, is_unrelated, None if relation else spread)
        return Partners(sibling, rival, stranger, everyone)

    return {row["id"]: draw(row) for row in rows if facts[row["id"]] is row}


def _worded_alike(first: list[str], second: list[str]) -> bool:
    """Whether two prompts share a long word or their start and end, as one template's do."""
    if any(len(word) > 3 for word in set(first) & set(second)):
        return True
    start = len(commonprefix([first, second]))
    end = len(commonprefix([first[::-1], second[::-1]]))
    return start + end >= min(3, min(len(first), len(second)) / 2)
