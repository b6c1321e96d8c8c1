"""Makes pairs of the user's own records, which hold prompts, cloze sentences or templates."""

import re
import warnings
from typing import Any

import pandas as pd

from lpakit.errors import InputError, Notice
from lpakit.facts.controls import CONTROLS
from lpakit.facts.records import Records, key, text, titles
from lpakit.pairs import NEEDED

COLUMNS = ["id", "relation", "subject", *NEEDED]
OPTIONAL = ["condition", "negated_target", "paraphrase", "foil"]
CONDITIONS = ["negation", "converse", "two_hop", "multi_hop", *CONTROLS]
ALIASES = {
    "prompt": ["sentence", "cloze", "masked_sentence"],
    "negated_prompt": ["negation", "negated", "negated_sentence", "negated_cloze", "second_prompt"],
    "target": ["answer", "object", "obj_label"],
    "negated_target": ["second_target"],
    "subject": ["sub_label"],
    "relation": ["predicate_id", "relation_id"],
    "paraphrase": [],
}
MASK = re.compile(r"\[MASK\]|<mask>|(?-i:\[Y\])|(?<!\w)_{3,}(?!\w)", re.IGNORECASE)
SUBJECT = re.compile(r"\{\}|\[X\]")


def column_names(header: list) -> dict[Any, str]:
    """lpakit's name for each title. Another spelling counts where it is the only one, and the name is absent.

    >>> list(column_names(["Prompts", "negatedprompt", "Answer (one word)", "Note"]).values())
    ['prompt', 'negated_prompt', 'target', 'Note']
    """
    keys = {title: key(title) for title in header}
    names = {
        title: name if name in COLUMNS + OPTIONAL else str(title).strip() for title, name in keys.items()
    }
    for name, aliases in ALIASES.items():
        spellings = {_loosely(alias) for alias in [name, *aliases]}
        matches = [title for title in header if _loosely(title) in spellings]
        if name not in keys.values() and len(matches) == 1:
            names[matches[0]] = name
    return names


def _loosely(title: object) -> str:
    return key(str(title).partition("(")[0]).replace("_", "").removesuffix("s")


def is_header(row: list) -> bool:
    return len(set(NEEDED) & set(column_names(row).values())) >= 2


def to_pairs(name: str, records: Records, typed: bool = True) -> pd.DataFrame:
    """One pair for each record, with any other columns kept. All faulty rows are reported together.

    Records that nobody `typed` come from a published set, and their prompts are final.
    """
    names = column_names(titles(records))
    if records and (missing := [column for column in NEEDED if column not in names.values()]):
        found = ", ".join(names.values())[:200]
        raise InputError(f"{name} has no column {' or '.join(missing)}. Add or rename one. It has: {found}.")
    rows: dict[str, dict[str, str]] = {}
    seen: dict[tuple, str] = {}
    relations: dict[str, str] = {}
    problems = []
    for where, record in records.items():
        row = _cells(f"{name}, {where}", record, names)
        if not any(row[column] for column in NEEDED):
            continue
        row["id"] = row["id"] or f"pair-{len(rows) + 1}"
        row["relation"] = relations.setdefault(row["relation"].casefold(), row["relation"])
        if "condition" in row:
            condition = key(row["condition"]) or "negation"
            row["condition"] = condition if condition in CONDITIONS else row["condition"]
        identity = row["id"], row.get("condition")
        if problem := (typed and _make_prompts(row)) or _fault(row):
            problems.append(f"{where}: {problem}")
        elif identity in seen:
            problems.append(f"{where}: its id {row['id']!r} is also that of {seen[identity]}")
        seen[identity], rows[where] = where, row
    if problems:
        raise InputError(f"{name}, {_listed(problems)}. Mend or remove these rows.")
    pairs = pd.DataFrame(rows.values(), index=list(rows))
    if typed and rows:
        _mention_doubts(name, pairs)
    return pairs.reset_index(drop=True)


def _cells(where: str, record: dict, names: dict[Any, str]) -> dict[str, str]:
    row = dict.fromkeys([*COLUMNS, *names.values()], "")
    for title, value in record.items():
        if names[title] in COLUMNS + OPTIONAL:
            row[names[title]] = text(value, f"{where}, {names[title]}")
        elif pd.isna(value) is not True:
            row[names[title]] = str(value).strip()
    return row


def _make_prompts(row: dict[str, str]) -> str | None:
    """Cut each sentence at its mask and put the subject in, or say why that is ambiguous."""
    for column in (column for column in ("prompt", "negated_prompt", "paraphrase") if column in row):
        before, *after = MASK.split(row[column])
        target = (column == "negated_prompt" and row.get("negated_target")) or row["target"]
        if len(after) > 1:
            return f"{column} has more than one [MASK]"
        if after and not before.strip():
            return f"{column} has no text before [MASK]"
        if target and not after and before.rstrip(". ").endswith(f" {target.rstrip('.')}"):
            return f"{column} ends with its target (write [MASK] where the target goes)"
        if (
            row["subject"]
            and SUBJECT.search(before)
            and not _mentions(SUBJECT.sub(" ", before), row["subject"])
        ):
            before = row["subject"].join(SUBJECT.split(before))
        row[column] = before.strip()
    return None


def _mentions(prompt: str, subject: str) -> bool:
    return bool(re.search(rf"(?<!\w){re.escape(subject)}(?!\w)", prompt))


def _fault(row: dict[str, str]) -> str | None:
    for column, noun in [("prompt", "prompt"), ("negated_prompt", "negation"), ("target", "target")]:
        if not row[column]:
            return f"the {noun} is missing"
    if row["prompt"] == row["negated_prompt"] and row.get("negated_target", "") in ("", row["target"]):
        return "the negation is identical to the prompt, up to the target"
    return None


def _mention_doubts(name: str, pairs: pd.DataFrame) -> None:
    """Rows that can be measured, but that would skew a mean or an interval."""
    measured = [column for column in [*NEEDED, *OPTIONAL] if column in pairs]
    unnamed = pairs.relation == ""
    for doubtful, doubt in [
        (pairs.duplicated(measured), "Repeats of an earlier pair, which count again"),
        (unnamed & ~unnamed.all(), "No relation (a merged cell counts only in its first row)"),
    ]:
        if doubtful.any():
            warnings.warn(f"{name}: {doubt}: {_listed(list(pairs.index[doubtful]))}.", Notice, stacklevel=3)


def _listed(items: list[str]) -> str:
    return "; ".join(items[:10]) + (f"; and {len(items) - 10} more" if len(items) > 10 else "")
