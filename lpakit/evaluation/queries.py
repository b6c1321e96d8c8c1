"""The queries that `lpakit compare` scores, from a benchmark's file or from a table of pairs."""

from pathlib import Path
from typing import Any

import pandas as pd

from lpakit.arguments import whole_number
from lpakit.errors import InputError, notice
from lpakit.evaluation import benchmarks
from lpakit.facts import files, sources
from lpakit.facts.controls import add_controls

COLUMNS = ["record", "id", "relation", "subject", "condition", "test"]
COLUMNS += ["prompt", "target", "foil", "old_target"]
# The score that each second query of an edited fact tests.
TESTS = {
    "fact": "efficacy",
    "negation": "negation fell",
    "paraphrase": "generalization",
    "converse": "portability",
    "two_hop": "portability",
    "multi_hop": "portability",
}
MARKS = dict.fromkeys(["yes", "true", "1", "1.0", "x"], True)
MARKS |= dict.fromkeys(["no", "false", "0", "0.0", ""], False)


def load_edits(source: Any, per_relation: Any, seed: int) -> tuple[pd.DataFrame, str]:
    """A row for each fact and each of its other queries, and the name of the file's benchmark."""
    path, records = Path(source if isinstance(source, str | Path) else "").expanduser(), {}
    if path.suffix.lower() in (".json", ".jsonl", ".ndjson", ".parquet"):  # these can nest
        records = files.read(path.name, files.read_bytes(path))
    layout = benchmarks.layout_of(records)
    if layout:
        rows = benchmarks.read(path.name, records, layout)
        if per_relation not in (None, "all"):
            whole_number("per_relation", per_relation)
            firsts = rows.assign(id=rows.record).drop_duplicates("id")
            rows = rows[rows.record.isin(sources.sample(firsts, per_relation, seed).id)]
    else:
        rows = _from_pairs(sources.load_pairs(source, per_relation, seed), seed)
    return rows.reindex(columns=COLUMNS, fill_value="").reset_index(drop=True), layout


def _from_pairs(pairs: pd.DataFrame, seed: int) -> pd.DataFrame:
    pairs = add_controls(_with_edits(pairs), seed)
    _refuse(
        pairs[pairs.condition == "fact"],
        "its condition is “fact”, but a condition names the second query. Write negation, or "
        "leave it empty.",
    )
    # Rows may share an id and still differ in their first query. Each such query is its own fact.
    pairs["record"] = pairs.groupby(["id", "prompt", "target"], sort=False).ngroup()
    number = pairs.record.groupby(pairs.id).rank("dense")
    pairs["id"] = pairs.id.where(number == 1, pairs.id + number.map(" ({:.0f})".format))
    facts = pairs.drop_duplicates("record").assign(condition="fact")
    seconds = pairs.assign(prompt=pairs.negated_prompt, target=pairs.negated_target)
    rows = pd.concat([facts, seconds]).sort_index(kind="stable").reset_index(drop=True)
    rows["test"] = rows.condition.map(TESTS).where(rows.edited).fillna("")
    rows.loc[~rows.edited & (rows.condition == "fact"), "test"] = "locality"
    return rows


def _refuse(rows: pd.DataFrame, fault: str) -> None:
    for row in rows.itertuples():
        raise InputError(f"Row with id {row.id} ({row.prompt[:30]!r}): {fault}")


def _with_edits(pairs: pd.DataFrame) -> pd.DataFrame:
    """The pairs with the edit's own targets, and with `edited` true for the facts it aimed at."""
    edited = pd.Series(True, pairs.index)
    if "new_target" in pairs:
        notice("The facts have a new_target, so that is what is scored.")
        edited = pairs.new_target != ""
        old = pairs.target
        for column in pairs.filter(["target", "negated_target"]):
            pairs[column] = pairs[column].mask(edited & (pairs[column] == old), pairs.new_target)
    for column in pairs.filter(regex=r"(?i)(\b|_)(new|edited|alt)(\b|_|target)"):
        if column.lower() == "edited":
            marks = pairs[column].str.lower().map(MARKS)
            _refuse(pairs[marks.isna()], f"{column} is neither yes nor no. Write one of the two.")
            _refuse(pairs[marks & ~edited], "it is edited, but has no new_target. Fill that in.")
            edited = marks.astype(bool)
        elif "new_target" not in pairs:
            notice(
                f"The column {column} is not scored. If it holds the edit's targets, call it "
                "new_target. If it marks the edited facts, call it edited, and write yes or no."
            )
    if not edited.any():
        notice("No fact is marked as edited, so all of them count as edited.")
        edited = ~edited
    return pairs.assign(edited=edited)
