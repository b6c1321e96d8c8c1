"""What to compare a negation with. To add a control, add one entry to `CONTROLS`."""

import random
import re
import warnings
from collections import Counter
from collections.abc import Callable, Mapping
from difflib import SequenceMatcher
from typing import NamedTuple

import pandas as pd

from lpakit.errors import InputError, Notice
from lpakit.facts.partners import Partners, draw_partners
from lpakit.facts.rows import Row
from lpakit.facts.templates import builtin_relations, fill
from lpakit.pairs import NEEDED


class Control(NamedTuple):
    """`make` takes a fact, its partners and a generator that no other control uses. It gives a second query."""

    label: str
    needs: str
    make: Callable[[Row, Partners, random.Random], tuple[str | None, str | None]]


def _paraphrase(fact: Row) -> str | None:
    template = builtin_relations().get(fact["relation"], {}).get("paraphrase")
    return fact.get("paraphrase") or (template and fact.get("subject") and fill(template, fact["subject"]))


def _neutral(fact: Row) -> str | None:
    return neutral(fact["prompt"], fact["negated_prompt"]) if fact["condition"] == "negation" else None


CONTROLS = {
    "paraphrase": Control(
        "paraphrase",
        "a paraphrase column, or a subject and a built-in relation",
        lambda fact, others, _: (_paraphrase(fact), fact["target"]),
    ),
    "neutral_word": Control(
        "“also” in place of “not”",
        "a negation that adds 'not' or 'never'",
        lambda fact, others, _: (_neutral(fact), fact["target"]),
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


def neutral(prompt: str, negated: str) -> str | None:
    """The negation, with "also" in place of the word that negates.

    >>> neutral("Why not is by", "Why not is not by")
    'Why not is also by'
    """
    parts = re.split(r"(\W+)", negated)
    changes = SequenceMatcher(None, re.split(r"(\W+)", prompt), parts, False).get_opcodes()
    for kind, _, _, start, end in changes:
        for index in range(start, end):
            if kind != "equal" and parts[index].lower() in ("not", "never"):
                return "".join([*parts[:index], "also", *parts[index + 1 :]])
    return None


def add_controls(pairs: pd.DataFrame, seed: int | Mapping[str, int] = 0) -> pd.DataFrame:
    """The pairs, each followed by its controls under the same id. The column `condition` tells them apart.

    A control's second query is in negated_prompt and negated_target. Those that cannot be built are named
    in a notice. A `seed` such as {"other_subject": 1} draws that control again, and the others with seed 0.
    """
    if missing := set(NEEDED) - set(pairs):
        raise InputError(f"The pairs have no column {min(missing)}. Make them with load_pairs.")
    seeds = (
        dict.fromkeys(CONTROLS, 0) | dict(seed)
        if isinstance(seed, Mapping)
        else dict.fromkeys(CONTROLS, seed)
    )
    if unknown := set(seeds) - set(CONTROLS):
        raise InputError(f"{min(unknown)} is no control. Use {', '.join(CONTROLS)}.")
    defaults = {"id": [f"pair-{n + 1}" for n in range(len(pairs))], "relation": "", "condition": "negation"}
    table = pairs.assign(**{name: value for name, value in defaults.items() if name not in pairs})
    given = table.fillna("").to_dict("records")
    present = {(row["id"], row["condition"]) for row in given}
    partners = {number: draw_partners(given, number) for number in set(seeds.values())}
    generators = {name: random.Random(f"{number}:{name}") for name, number in seeds.items()}
    rows, unbuilt, done = [], Counter[str](), set()
    for row in given:
        rows.append(row | {"negated_target": row.get("negated_target") or row["target"]})
        for name, control in CONTROLS.items():
            if row["id"] in done or (row["id"], name) in present:
                continue
            prompt, target = control.make(row, partners[seeds[name]][row["id"]], generators[name])
            if prompt and target and (prompt, target) != (row["prompt"], row["target"]):
                rows.append(row | {"condition": name, "negated_prompt": prompt, "negated_target": target})
            else:
                unbuilt[name] += 1
        done.add(row["id"])
    if unbuilt:
        notes = [
            f"{name} for {count} of {len(done)} (needs {CONTROLS[name].needs})"
            for name, count in unbuilt.items()
        ]
        warnings.warn(f"Controls not built: {'; '.join(notes)}.", Notice, stacklevel=2)
    return pd.DataFrame(rows)
