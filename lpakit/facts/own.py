"""Makes pairs of the user's own records, which hold prompts or cloze sentences."""

import re
from typing import Any

import pandas as pd

from lpakit.errors import InputError
from lpakit.facts.files import Records, key, text

COLUMNS = ["id", "relation", "subject", "prompt", "negated_prompt", "target"]
OPTIONAL = ["condition", "negated_target", "paraphrase", "foil"]
ALIASES = {
    "prompt": ["sentence", "cloze", "masked_sentence", "masked_sentences"],
    "negated_prompt": ["negation", "negated", "negated_sentence", "negated_cloze", "second_prompt"],
    "target": ["answer", "object", "obj_label"],
    "negated_target": ["second_target"],
    "subject": ["sub_label"],
    "relation": ["predicate_id"],
}
MASK = re.compile(r"\[MASK\]|<mask>", re.IGNORECASE)


def column_names(titles: list) -> dict[Any, str]:
    """lpakit's name for each title. An alias counts only where the proper name is absent."""
    keys = {title: key(title) for title in titles}
    names = {
        title: name if name in COLUMNS + OPTIONAL else str(title).strip() for title, name in keys.items()
    }
    for name, aliases in ALIASES.items():
        matches = [title for title in titles if keys[title] in aliases]
        if name not in keys.values() and len(matches) == 1:
            names[matches[0]] = name
    return names


def is_header(row: list) -> bool:
    return len({"prompt", "negated_prompt", "target"} & set(column_names(row).values())) >= 2


def to_pairs(name: str, records: Records) -> pd.DataFrame:
    """One pair for each record, with any other columns kept. All faulty rows are reported together."""
    names = column_names(list(dict.fromkeys(title for record in records.values() for title in record)))
    if missing := [column for column in COLUMNS[3:] if column not in names.values()]:
        found = ", ".join(names.values())[:200]
        raise InputError(f"{name} has no column {' or '.join(missing)}. Add or rename one. It has: {found}.")
    rows: list[dict] = []
    seen: dict[tuple, str] = {}
    problems = []
    for where, record in records.items():
        row: dict[str, Any] = dict.fromkeys([*COLUMNS, *names.values()], "")
        for title, value in record.items():
            if names[title] in COLUMNS + OPTIONAL:
                row[names[title]] = text(value, f"{name}, {where}, {names[title]}")
            else:
                row[names[title]] = "" if value is None else str(value).strip()
        if not any(row[column] for column in COLUMNS[3:]):
            continue
        row["id"] = row["id"] or f"pair-{len(rows) + 1}"
        if "condition" in row:
            row["condition"] = row["condition"] or "negation"
        identity = row["id"], row.get("condition")
        if problem := _cut_at_masks(row) or _fault(row):
            problems.append(f"{where}: {problem}")
        elif identity in seen:
            problems.append(f"{where}: its id {row['id']!r} is also that of {seen[identity]}")
        seen[identity] = where
        rows.append(row)
    if problems:
        more = f"; and {len(problems) - 10} more" if len(problems) > 10 else ""
        raise InputError(f"{name}, {'; '.join(problems[:10])}{more}. Mend or remove these rows.")
    return pd.DataFrame(rows)


def _cut_at_masks(row: dict[str, str]) -> str | None:
    for column in {"prompt", "negated_prompt", "paraphrase"} & set(row):
        before, *after = MASK.split(row[column])
        if len(after) > 1:
            return f"{column} has more than one [MASK]"
        if after and not before.strip():
            return f"{column} has no text before [MASK]"
        row[column] = before.strip()
    return None


def _fault(row: dict[str, str]) -> str | None:
    for column, noun in [("prompt", "prompt"), ("negated_prompt", "negation"), ("target", "target")]:
        if not row[column]:
            return f"the {noun} is missing"
    if row["prompt"] == row["negated_prompt"] and row.get("negated_target", "") in ("", row["target"]):
        return "the negation is identical to the prompt, up to the target"
    return None
