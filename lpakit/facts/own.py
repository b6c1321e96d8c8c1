"""Makes a table of pairs of the user's own records, or of text that is typed into a box."""

import re
from collections import defaultdict

import pandas as pd

from lpakit.errors import InputError, notice
from lpakit.facts import prompts
from lpakit.facts.columns import COLUMNS, LABELS, PROMPTS, TARGETS, column_names, key
from lpakit.facts.controls import CONTROLS, STUDIED
from lpakit.facts.records import Records, Row, listed, text, titles, written
from lpakit.pairs import NEEDED, is_empty

MAX_ROWS = 500_000


def to_pairs(
    name: str, records: Records, sheet: bool = False, keep_blanks: bool = False, final: bool = False
) -> pd.DataFrame:
    """One pair for each record, with any other columns kept. Faulty rows are reported together.

    The prompts of a published set are `final`: they are taken as written, as lpakit's results are.
    """
    rows: dict[str, Row] = {}
    problems = []
    first_places: dict[tuple, str] = {}  # of each id and condition
    doubts = defaultdict(list)  # for each doubt, the places that raise it
    for where, row in _rows(name, records, sheet).items():
        if not any(map(row.get, NEEDED)):
            doubts["Left out, for want of a prompt and a target"].append(where)
            continue
        rows[where] = row
        row["id"] = row["id"] or f"pair-{len(rows)}"
        first = first_places.setdefault((row["id"], row.get("condition")), where)
        if first != where:
            problems.append(f"{where}: its id {row['id']!r} is also that of {first}")
        try:
            for doubt in prompts.finish(row, keep_blanks, final or _is_result(row)):
                doubts[doubt].append(where)
        except InputError as error:
            problems.append(f"{where}: {error}")
    if problems:
        raise InputError(f"{name}, {listed(problems)}. Mend or remove these rows.")
    if not rows:
        raise InputError(f"{name} holds no pair that can be measured. Add rows below the header.")
    pairs = pd.DataFrame(rows.values(), index=list(rows))
    pairs["relation"] = pairs.relation.groupby(pairs.relation.str.casefold()).transform("first")
    for doubt, doubtful in _table_doubts(pairs).items():
        doubts[doubt] += list(pairs.index[doubtful])
    for doubt, places in doubts.items():
        if places and not final:
            notice(f"{name}: {doubt}: {listed(places)}.")
    return pairs.reset_index(drop=True)


def _rows(name: str, records: Records, sheet: bool) -> dict[str, Row]:
    """The records that are not empty, as text, all with the same columns under lpakit's names."""
    records = {
        where: dict(zip(column_names(name, tuple(record)), record.values(), strict=True))
        for where, record in records.items()
    }
    found = titles(records)
    missing = [column for column in NEEDED if column not in found]
    if records and missing:
        raise InputError(
            f"{name} has no column {' or '.join(missing)}. Add or rename one. "
            f"It has: {', '.join(found):.200}."
        )
    if len(records) > MAX_ROWS:
        raise InputError(f"{name} has more than {MAX_ROWS:,} rows. Split it.")
    empty = dict.fromkeys(COLUMNS + found, "")
    return {
        where: _cells(f"{name}, {where}", empty | record, sheet)
        for where, record in records.items()
        if not all(map(is_empty, record.values()))
    }


def _is_result(record: dict) -> bool:
    return not is_empty(record.get("negated_logprob"))


def _cells(where: str, record: dict, sheet: bool) -> Row:
    row = {}
    for column, value in record.items():
        if sheet and isinstance(value, str):
            if _is_result(record):  # results.csv has an apostrophe before any formula
                value = re.sub(r"\A'(?='*\s*[=+@-])", "", value)
            else:
                value = value.rstrip()  # a line end that closes a cell is a slip
        place = f"{where}, {column}"
        if column in PROMPTS:
            row[column] = prompts.tidy(written(value, place))
        elif column in TARGETS:
            row[column] = prompts.tidy(written(value, place)).strip()
        elif column in LABELS:
            row[column] = text(value, place)
        else:
            row[column] = "" if is_empty(value) else str(value).strip()
    if "condition" in row:
        condition = key(row["condition"]) or "negation"
        if condition in STUDIED | CONTROLS:
            row["condition"] = condition
    return row


def _table_doubts(pairs: pd.DataFrame) -> dict[str, pd.Series]:
    """The rows that would skew a mean, an interval or a comparison of one fact's rows."""
    unnamed = pairs.relation == ""
    repeated = pairs.filter([*PROMPTS, *TARGETS, "condition"]).duplicated()
    other_fact = pairs.id.duplicated() & ~pairs.duplicated(["id", "prompt", "target"])
    return {
        "Repeats of an earlier pair, which count again": repeated,
        "No relation (a merged cell counts only in its first row)": unnamed & ~unnamed.all(),
        "The id of an earlier row, but another prompt or target": other_fact,
    }


def typed_pair(prompt: str, negated_prompt: str, target: str, **columns: str) -> pd.DataFrame:
    """A table of one pair, from text that is checked as a spreadsheet's row is.

    >>> typed_pair("[X] is in [MASK].", "[X] is not in", "Italy", subject="Rome").prompt[0]
    'Rome is in'
    """
    cells = ["pair-1", "", "", prompt, negated_prompt, target]
    return pd.DataFrame([_typed(dict(zip(COLUMNS, cells, strict=True)) | columns)])


def typed_query(prompt: str, target: str, subject: str = "") -> tuple[str, str]:
    """A prompt and its target, from text that is checked as a spreadsheet's row is.

    >>> typed_query("It costs $[MASK] now.", " 5")
    ('It costs $[MASK]', '5')
    """
    row = _typed({"prompt": prompt, "target": target, "subject": subject})
    return row["prompt"], row["target"]


def _typed(record: dict) -> Row:
    row = _cells("The text", record, sheet=True)
    try:
        for doubt in prompts.finish(row):
            notice(f"{doubt}.")
    except InputError as error:
        cause = str(error).removeprefix("the ").replace("negated_prompt", "negation")
        raise InputError(f"The {cause}.") from None
    return row
