"""What to compare a negation with: six other second queries for each fact."""

import random
import re
import warnings
from collections import Counter, defaultdict
from collections.abc import Callable, Sequence
from difflib import SequenceMatcher

import pandas as pd

from lpakit.errors import InputError, Notice
from lpakit.facts.templates import builtin_relations, fill
from lpakit.pairs import NEEDED

Row = dict[str, str]
# Each control's name, and what a row needs for it to be built.
CONTROLS = {
    "paraphrase": "a paraphrase column, or a subject and a built-in relation",
    "neutral_word": "a negation that adds 'not' or 'never'",
    "other_subject": "another subject of the same relation",
    "unrelated_prompt": "a prompt of another relation",
    "other_target": "a row with another target",
    "unrelated_fact": "a row of another relation, with another target",
}


def neutral(prompt: str, negated: str) -> str | None:
    """The negation, with "also" in place of the word that negates.

    >>> neutral("Why not is by", "Why not is not by")
    'Why not is also by'
    """
    words = re.split(r"(\W+)", negated)
    for kind, _, _, start, end in SequenceMatcher(
        None, re.split(r"(\W+)", prompt), words, False
    ).get_opcodes():
        for index in range(start, end):
            if kind != "equal" and words[index].lower() in ("not", "never"):
                return "".join([*words[:index], "also", *words[index + 1 :]])
    return None


def add_controls(pairs: pd.DataFrame, seed: int = 0) -> pd.DataFrame:
    """The pairs, each followed by its controls under the same id. The column `condition` tells them apart.

    A control's second query is in negated_prompt and negated_target. Those that cannot be built are named
    in a notice.
    """
    if missing := set(NEEDED) - set(pairs):
        raise InputError(f"The pairs have no column {min(missing)}. Make them with load_pairs.")
    defaults = {"id": [f"pair-{n + 1}" for n in range(len(pairs))], "relation": "", "condition": "negation"}
    table = pairs.assign(**{name: value for name, value in defaults.items() if name not in pairs})
    given = table.fillna("").to_dict("records")
    present = {(row["id"], row["condition"]) for row in given}
    facts = {row["id"]: row for row in reversed(given)}
    everything, related = list(facts.values()), defaultdict(list)
    for row in everything:
        related[row["relation"]].append(row)
    generator = random.Random(seed)
    rows, unbuilt = [], Counter[str]()
    for row in given:
        rows.append(row | {"negated_target": row.get("negated_target") or row["target"]})
        if facts[row["id"]] is not row:
            continue
        for name, (prompt, target) in _second_queries(row, related, everything, generator).items():
            if (row["id"], name) in present:
                continue
            if prompt and target and (prompt, target) != (row["prompt"], row["target"]):
                rows.append(row | {"condition": name, "negated_prompt": prompt, "negated_target": target})
            else:
                unbuilt[name] += 1
    if unbuilt:
        notes = [
            f"{name} for {count} of {len(facts)} (needs {CONTROLS[name]})" for name, count in unbuilt.items()
        ]
        warnings.warn(f"Controls not built: {'; '.join(notes)}.", Notice, stacklevel=2)
    return pd.DataFrame(rows)


def _second_queries(
    fact: Row, related: dict[str, list[Row]], everything: list[Row], generator: random.Random
) -> dict[str, tuple[str | None, str | None]]:
    prompt, target, relation, subject = fact["prompt"], fact["target"], fact["relation"], fact.get("subject")

    def pick(rows: Sequence[Row], suits: Callable[[Row], bool]) -> Row:
        """A random row that suits. Large tables are sampled, so that the cost stays linear."""
        tries = generator.sample(rows, min(len(rows), 16))
        found = next(filter(suits, tries), None) or next(filter(suits, rows[:2000]), None)
        return found or {}

    def is_about_another(row: Row) -> bool:
        return row["prompt"] != prompt and (not subject or row["subject"] != subject)

    def has_other_target(row: Row) -> bool:
        return row["target"] not in (target, fact.get("foil")) and row["prompt"] != prompt

    def is_unrelated(row: Row) -> bool:
        apart = not relation or row["relation"] != relation
        return apart and is_about_another(row) and has_other_target(row)

    negates = fact["condition"] == "negation"
    template = builtin_relations().get(relation, {}).get("paraphrase")
    sibling = pick(related[relation], is_about_another) if relation else {}
    rival = pick(related[relation], has_other_target) or pick(everything, has_other_target)
    stranger = pick(everything, is_unrelated)
    return {
        "paraphrase": (fact.get("paraphrase") or (template and subject and fill(template, subject)), target),
        "neutral_word": (neutral(prompt, fact["negated_prompt"]) if negates else None, target),
        "other_subject": (sibling.get("prompt"), target),
        "unrelated_prompt": (stranger.get("prompt"), target),
        "other_target": (prompt, rival.get("target")),
        "unrelated_fact": (stranger.get("prompt"), stranger.get("target")),
    }
