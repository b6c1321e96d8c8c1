"""The scores of an edit, each defined as its benchmark defines it. See docs/evaluate.md."""

import numpy as np
import pandas as pd

from lpakit.errors import InputError
from lpakit.facts import condition_label
from lpakit.statistics import wilson

MOVED = 0.5  # nats by which a score must change, to count as moved
# By layout, the definitions in words. `passed` computes them.
DEFINITIONS = {
    "CounterFact": "As in ROME's evaluation, a prompt passes if the new target has a higher mean "
    "log-probability per token than the old one. For locality, the old one must be the higher.",
    "MQuAKE": "A prompt passes if the model's greedy answer begins with the whole target. As in "
    "MQuAKE, a record passes portability if any of its questions gets the new answer or an alias. "
    "The questions are asked with no examples before them.",
    "": "As in EasyEdit, a prompt's score is the share of its target's tokens that the model ranks "
    "first, given the true tokens before each. For locality, it is the share of those places at "
    "which the model ranks first what the base model did.",
}


def passed(rows: pd.DataFrame, found: pd.DataFrame, base: pd.DataFrame) -> pd.Series:
    """How far each query passes its test, from 0 to 1, by what was `found` in one model."""
    layout, locality = rows.attrs["layout"], rows.test == "locality"
    if layout == "CounterFact":
        outcome = found.lead.mask(locality, -found.lead) > 0
    elif layout == "MQuAKE":
        outcome = found.top == found.tokens
    else:
        wanted = base.top.where(locality, found.tokens)
        outcome = found.top.combine(wanted, lambda top, tokens: np.equal(top, tokens).mean())
    outcome = outcome.mask(rows.test == "negation fell", found.score <= base.score - MOVED)
    return outcome.astype(float).where(rows.test != "")


def miss(rows: pd.DataFrame) -> float:
    """‖predicted − actual‖ / ‖actual‖."""
    error = np.linalg.norm(rows.predicted - rows.actual)
    return float(error / (np.linalg.norm(rows.actual) or np.nan))


def edit_scores(rows: pd.DataFrame) -> pd.DataFrame:
    """Efficacy, locality and the other scores of an edit, from `evaluate`'s or `compare`'s table.

    Each is a mean within each record and then over the records, before and after the edit, with a
    95% interval for the latter. `miss` is ‖predicted − actual‖ / ‖actual‖.
    """
    if "layout" not in rows.attrs:
        raise InputError("Give a table from evaluate or compare, or read their ripples.parquet.")
    tested = rows[rows.test != ""]
    lines = []
    for (test, condition), group in tested.groupby(["test", "condition"], sort=False):
        within = "max" if (rows.attrs["layout"], test) == ("MQuAKE", "portability") else "mean"
        records = group.groupby("record")[["passed_before", "passed_after"]].agg(within)
        before, after = records.mean()
        low, high = wilson(after, len(records))
        several = tested.condition[tested.test == test].nunique() > 1
        name = f"{test}: {condition_label(condition)}" if several else test
        lines.append([name, len(records), before, after, low, high, miss(group)])
    return pd.DataFrame(
        lines, columns=["score", "records", "before", "after", "95% from", "to", "miss"]
    )


def summary(rows: pd.DataFrame) -> pd.DataFrame:
    """Means over the edited facts that moved, or all if none did. Facts that fell stand apart."""
    rows = rows[rows.record.isin(rows.record[rows.test == "efficacy"])]
    moved = rows.fact_change.abs() >= MOVED
    rows = rows[moved] if moved.any() else rows
    lines = []
    for (fell, condition), group in rows.groupby([rows.fact_change < 0, "condition"], sort=False):
        along = -group.actual if fell else group.actual
        lines.append(
            {
                "query": condition_label(condition) + (" (the fact fell)" if fell else ""),
                "facts": len(group.drop_duplicates(["record", "id"])),
                "queries": len(group),
                "moved with": (along >= MOVED).sum(),
                "against": (along <= -MOVED).sum(),
                "actual": group.actual.mean(),
                "predicted": group.predicted.mean(),
                "share": group.actual.sum() / (group.fact_change.sum() or np.nan),
            }
        )
    return pd.DataFrame(lines)
