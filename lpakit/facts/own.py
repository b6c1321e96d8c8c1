"""Makes pairs of the user's own records, which hold prompts, cloze sentences or templates."""

import re
import warnings
from collections import defaultdict

import pandas as pd

from lpakit.errors import InputError, Notice
from lpakit.facts import prompts
from lpakit.facts.columns import COLUMNS, OPTIONAL, column_names, is_header
from lpakit.facts.controls import CONTROLS, STUDIED
from lpakit.facts.records import Records, check_cells, key, text, written
from lpakit.pairs import BLANK, MASK, NEEDED, lead_in

Row = dict[str, str]
_NO_RELATION = "No relation (a merged cell counts only in its first row)"
PROMPTS = ("prompt", "negated_prompt", "paraphrase")


def typed_pair(prompt: str, negated_prompt: str, target: str, **columns: str) -> pd.DataFrame:
    """A table of one pair, from text that is checked as a spreadsheet's row is.

    >>> typed_pair("[X] is in [MASK].", "[X] is not in", "Italy", subject="Rome").prompt[0]
    'Rome is in'
    """
    record = {"prompt": prompt, "negated_prompt": negated_prompt, "target": target, **columns}
    row = dict.fromkeys(COLUMNS, "") | _cells("The pair", record, sheet=True) | {"id": "pair-1"}
    return pd.DataFrame([_typed(row)])


def typed_query(prompt: str, target: str, subject: str = "") -> tuple[str, str]:
    """A prompt and its target, checked in the same way.

    >>> typed_query("It costs $[MASK] now.", " 5")
    ('It costs $[MASK]', '5')
    """
    row = _typed(_cells("The query", {"prompt": prompt, "target": target, "subject": subject}, sheet=True))
    return row["prompt"], row["target"]


def _typed(row: Row) -> Row:
    doubts: list[str] = []
    try:
        _finish(row, doubts)
    except InputError as error:
        raise InputError(
            f"The {str(error).removeprefix('the ').replace('negated_prompt', 'negation')}."
        ) from None
    for doubt in dict.fromkeys(doubts):
        warnings.warn(f"{doubt}.", Notice, stacklevel=3)
    return row


def to_pairs(
    name: str, records: Records, sheet: bool = False, keep_blanks: bool = False, final: bool = False
) -> pd.DataFrame:
    """One pair for each record, with any other columns kept. All faulty rows are reported together.

    A line end that closes a cell of a `sheet` is stray. The prompts of a published set are `final`.
    """
    found = dict.fromkeys(
        column for record in records.values() for column in column_names(name, tuple(record))
    )
    if records and (missing := [column for column in NEEDED if column not in found]):
        has = ", ".join(found)[:200]
        raise InputError(f"{name} has no column {' or '.join(missing)}. Add or rename one. It has: {has}.")
    check_cells(name, len(records) * len(found), sum(map(len, records.values())))
    rows, problems, doubtful = [], [], defaultdict(list)
    ids: dict[tuple, str] = {}
    measured: dict[tuple, str] = {}
    relations: dict[str, str] = {}
    for where, record in records.items():
        row = dict.fromkeys([*COLUMNS, *found], "") | _cells(f"{name}, {where}", record, sheet, name)
        if not any(row[column] for column in NEEDED):
            doubtful["Left out, for want of a prompt and a target"] += [where] * any(row.values())
            continue
        row["id"] = row["id"] or f"pair-{len(rows) + 1}"
        row["relation"] = relations.setdefault(row["relation"].casefold(), row["relation"])
        if "condition" in row and (condition := key(row["condition"]) or "negation") in STUDIED | CONTROLS:
            row["condition"] = condition
        doubts: list[str] = []
        try:
            _finish(row, doubts, keep_blanks, final)
            if (first := ids.setdefault((row["id"], row.get("condition")), where)) != where:
                raise InputError(f"its id {row['id']!r} is also that of {first}")
        except InputError as error:
            problems.append(f"{where}: {error}")
        if measured.setdefault(tuple(map(row.get, NEEDED + OPTIONAL)), where) != where:
            doubts.append("Repeats of an earlier pair, which count again")
        for doubt in dict.fromkeys(doubts):
            doubtful[doubt].append(where)
        rows.append(row)
        doubtful[_NO_RELATION] += [where] * (not row["relation"])
    if problems:
        raise InputError(f"{name}, {_listed(problems)}. Mend or remove these rows.")
    if not any(relations):
        doubtful[_NO_RELATION].clear()
    for doubt, places in doubtful.items():
        if places and not final:
            warnings.warn(f"{name}: {doubt}: {_listed(places)}.", Notice, stacklevel=3)
    return pd.DataFrame(rows)


def _cells(where: str, record: dict, sheet: bool, name: str = "The pair") -> Row:
    row = {}
    is_result = bool(record.get("negated_logprob"))
    for column, value in zip(column_names(name, tuple(record)), record.values(), strict=True):
        if sheet and isinstance(value, str):  # results.csv guards text that looks like a formula
            value = re.sub(r"\A'(?='*\s*[=+@-])", "", value) if is_result else value.rstrip()
        if column in PROMPTS:
            row[column] = prompts.tidy(written(value, f"{where}, {column}"))
        elif column in ("target", "negated_target", "foil"):
            row[column] = prompts.tidy(written(value, f"{where}, {column}")).strip()
        elif column in COLUMNS + OPTIONAL:
            row[column] = text(value, f"{where}, {column}")
        else:
            row[column] = "" if pd.isna(value) is True else str(value).strip()
    return row


def _finish(row: Row, doubts: list[str], keep_blanks: bool = False, final: bool = False) -> None:
    """Turn a row's sentences into prompts, or raise an error that says why that is ambiguous."""
    final = (
        final
        or bool(row.get("negated_logprob"))
        or key(row.get("as_written")) not in ("", "no", "false", "0")
    )
    endings = {tuple(BLANK.split(row.get(column, ""))[1:]) for column in PROMPTS[:2]} - {()}
    for column in filter(row.get, PROMPTS):
        target = (column == "negated_prompt" and row.get("negated_target")) or row["target"]
        noted: list[str] = []
        try:
            if not final:
                row[column] = prompts.make(row[column], target, row["subject"], noted, keep_blanks)
            elif MASK in row[column]:
                row[column] = prompts.cut(row[column].partition(MASK)[0], keep_blanks)
        except InputError as error:
            raise InputError(f"{column} {error}") from None
        noted += ["starts with an indentation, which is measured"] * row[column][0].isspace()
        doubts += [f"A prompt {doubt}" for doubt in noted]
    for column, noun in zip(NEEDED, ["prompt", "negation", "target"], strict=True):
        if row.get(column) == "":
            raise InputError(f"the {noun} is missing")
    if "negated_prompt" in row:
        _check_negation(row, len(endings) > 1, final)


def _check_negation(row: Row, ends_differ: bool, final: bool) -> None:
    prompt, negated, target = (row[column] for column in NEEDED)
    if lead_in(prompt, target) == lead_in(negated, target) and row.get("negated_target", "") in ("", target):
        why = " (what follows the target is never seen, so the negation must come before it)" * ends_differ
        raise InputError(f"the negation is identical to the prompt, up to the target{why}")
    if final:
        return
    if is_header([prompt, negated, target], least=2) and prompt.count(" ") < 2:
        raise InputError("this is a second header")
    ours, theirs = prompts.words(prompt), prompts.words(negated)
    is_flag = len(ours) > 1 and " " not in negated and len(theirs) < 3 or key(negated) in ("true", "false")
    if is_flag and row.get("condition", "negation") == "negation" and not set(ours) & set(theirs):
        raise InputError(f"the negation {negated!r} is no prompt (give the negated sentence, not a flag)")


def _listed(items: list[str]) -> str:
    return "; ".join(items[:10]) + (f"; and {len(items) - 10} more" if len(items) > 10 else "")
