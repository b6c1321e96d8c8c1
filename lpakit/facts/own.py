"""Makes a table of pairs of the user's own records."""

import warnings
from collections import defaultdict

import pandas as pd

from lpakit.errors import InputError, Notice
from lpakit.facts.columns import COLUMNS, OPTIONAL, column_names
from lpakit.facts.controls import CONTROLS, STUDIED
from lpakit.facts.records import Records, check_cells, key, titles
from lpakit.facts.rows import Row, cells, finish
from lpakit.pairs import NEEDED


def to_pairs(
    name: str, records: Records, sheet: bool = False, keep_blanks: bool = False, final: bool = False
) -> pd.DataFrame:
    """One pair for each record, with any other columns kept. All faulty rows are reported together.

    The prompts of a published set are `final`.
    """
    check_cells(name, len(records) * len(titles(records)), sum(map(len, records.values())))
    records = {
        where: dict(zip(column_names(name, tuple(record)), record.values(), strict=True))
        for where, record in records.items()
    }
    found = titles(records)
    if records and (missing := [column for column in NEEDED if column not in found]):
        has = ", ".join(found)[:200]
        raise InputError(f"{name} has no column {' or '.join(missing)}. Add or rename one. It has: {has}.")
    rows, seen, relations = dict[str, Row](), dict[tuple, str](), dict[str, str]()
    problems, doubtful = [], defaultdict[str, list[str]](list)
    for where, record in records.items():
        row = dict.fromkeys([*COLUMNS, *found], "") | cells(f"{name}, {where}", record, sheet)
        if not any(row[column] for column in NEEDED):
            doubtful["Left out, for want of a prompt and a target"] += [where] if any(row.values()) else []
            continue
        row["id"] = row["id"] or f"pair-{len(rows) + 1}"
        row["relation"] = relations.setdefault(row["relation"].casefold(), row["relation"])
        if "condition" in row and (condition := key(row["condition"]) or "negation") in STUDIED | CONTROLS:
            row["condition"] = condition
        rows[where] = row
        try:
            for doubt in finish(row, keep_blanks, final):
                doubtful[doubt].append(where)
            if (first := seen.setdefault((row["id"], row.get("condition")), where)) != where:
                raise InputError(f"its id {row['id']!r} is also that of {first}")
        except InputError as error:
            problems.append(f"{where}: {error}")
    if problems:
        raise InputError(f"{name}, {_listed(problems)}. Mend or remove these rows.")
    pairs = pd.DataFrame(rows.values(), index=list(rows))
    if rows and not final:
        _mention_doubts(name, pairs, doubtful)
    return pairs.reset_index(drop=True)


def _mention_doubts(name: str, pairs: pd.DataFrame, doubtful: dict[str, list[str]]) -> None:
    """Rows that can be measured, but that may not be what was meant, or would skew a mean or an interval."""
    repeated, unnamed = pairs.filter(NEEDED + OPTIONAL).duplicated(), pairs.relation == ""
    for doubt, places in [
        *doubtful.items(),
        ("Repeats of an earlier pair, which count again", pairs.index[repeated]),
        ("No relation (a merged cell counts only in its first row)", pairs.index[unnamed & ~unnamed.all()]),
    ]:
        if len(places):
            warnings.warn(f"{name}: {doubt}: {_listed(list(places))}.", Notice, stacklevel=3)


def _listed(items: list[str]) -> str:
    return "; ".join(items[:10]) + (f"; and {len(items) - 10} more" if len(items) > 10 else "")
