"""The queries that `compare` and `evaluate` score, from a benchmark's file or a table of pairs."""

from pathlib import Path
from typing import Any

import pandas as pd

from lpakit.arguments import flags
from lpakit.errors import InputError, notice
from lpakit.evaluation import benchmarks
from lpakit.facts import files, sources
from lpakit.facts.controls import add_controls
from lpakit.facts.records import of_frame
from lpakit.facts.templates import builtin_relations, fill

COLUMNS = ["record", "id", "relation", "subject", "condition", "test"]
COLUMNS += ["prompt", "target", "foil", "old_target", "worded_by"]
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
# The columns of data/relations.csv that word an edit on request, and the condition of each.
OURS = {"template_negated": "negation", "template": "our wording, not negated"}


def load_edits(
    source: Any, per_relation: Any = None, seed: int = 0, negations: bool = False
) -> pd.DataFrame:
    """A row for each fact and each of its other queries. Its attrs name the file's benchmark."""
    flags(negations=negations)
    is_path = isinstance(source, str | Path)
    name, records = Path(source).name if is_path else "The data frame", {}
    if isinstance(source, pd.DataFrame):
        records = of_frame(name, source)
    elif Path(name).suffix.lower() in (".json", ".jsonl", ".ndjson", ".parquet"):  # these can nest
        records = files.read_path(Path(source).expanduser())
    layout = benchmarks.layout_of(name, records)
    if layout:
        rows = benchmarks.read(name, records, layout)
        drawn = sources.sample(rows.assign(id=rows.record), per_relation, seed)
        rows = rows[rows.record.isin(drawn.id)]
    else:
        pairs = _with_edits(sources.load_pairs(source, per_relation and "all", seed))
        kept = pairs.edited & (not pairs.edited.all())  # if only some are edited, those all stay
        drawn = sources.sample(pairs[~kept], per_relation, seed)
        pairs = pairs[kept | pairs.id.isin(drawn.id)]
        rows = _from_pairs(pairs, seed)
    rows = rows.reindex(columns=COLUMNS, fill_value="")
    rows = (_with_negations(rows) if negations else rows).reset_index(drop=True)
    data = str(source) if is_path else "a table"
    rows.attrs = {"data": data, "layout": layout, "per_relation": per_relation, "seed": seed}
    return rows


def _with_negations(rows: pd.DataFrame) -> pd.DataFrame:
    """An edit without a negation gets ours, and the same words without "not" to set beside it."""
    has_one = (rows.condition == "negation").groupby([rows.record, rows.id]).transform("any")
    facts, relations = rows[(rows.test == "efficacy") & ~has_one], builtin_relations()
    known = facts.relation.isin(relations) & (facts.subject != "")
    if not known.all():
        notice(
            f"No negation is worded for {(~known).sum()} of the edits, such as "
            f"{facts.id[~known].iloc[0]}. That needs a subject and a Wikidata relation of "
            "data/relations.csv."
        )
    ours = [
        fact
        | {"condition": condition, "test": TESTS.get(condition, ""), "worded_by": "lpakit"}
        | {"prompt": fill(relations[fact["relation"]][column], fact["subject"])}
        for fact in facts[known].to_dict("records")
        for column, condition in OURS.items()
    ]
    added = pd.DataFrame(ours, facts.index[known].repeat(len(OURS)))
    return pd.concat([rows, added]).sort_index(kind="stable")


def _from_pairs(pairs: pd.DataFrame, seed: int) -> pd.DataFrame:
    pairs = add_controls(pairs, seed)
    _refuse(
        pairs[pairs.condition == "fact"],
        "its condition is “fact”, but a condition names the second query. Write negation, or "
        "leave it empty.",
    )
    # Rows may share an id and still differ in their first query. Each such query is its own fact.
    pairs["record"] = pairs.groupby(["id", "prompt", "target"], sort=False).ngroup()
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
