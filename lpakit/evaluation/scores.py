"""The scores of an edit, each defined as its benchmark defines it. See docs/compare.md."""

import numpy as np
import pandas as pd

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


def passed(rows: pd.DataFrame, layout: str, found: pd.DataFrame, base: pd.DataFrame) -> pd.Series:
    """How far each query passes its test, from 0 to 1, by what was `found` in one model."""
    locality = rows.test == "locality"
    if layout == "CounterFact":
        outcome = found.lead.mask(locality, -found.lead) > 0
    elif layout == "MQuAKE":
        outcome = found.is_top
    else:
        wanted = base.top.where(locality, found.tokens)
        outcome = found.top.combine(wanted, lambda top, tokens: np.equal(top, tokens).mean())
    outcome = outcome.mask(rows.test == "negation fell", found.score < base.score)
    return outcome.astype(float).where(rows.test != "")


def miss(rows: pd.DataFrame) -> float:
    """‖predicted − actual‖ / ‖actual‖."""
    error = np.linalg.norm(rows.predicted - rows.actual)
    return float(error / (np.linalg.norm(rows.actual) or np.nan))


def scores(rows: pd.DataFrame, layout: str) -> pd.DataFrame:
    """Each score is a mean within each record, and then over the records."""
    tested = rows[rows.test != ""]
    lines = []
    for (test, condition), group in tested.groupby(["test", "condition"], sort=False):
        within = "max" if (layout, test) == ("MQuAKE", "portability") else "mean"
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
    """Means over the edited facts that moved, or all if none did, in each fact's own direction."""
    rows = rows[rows.record.isin(rows.record[rows.test == "efficacy"])]
    moved = rows.fact_change.abs() >= MOVED
    lines = []
    for condition, group in (rows[moved] if moved.any() else rows).groupby("condition", sort=False):
        direction = np.sign(group.fact_change)
        actual = group.actual * direction
        lines.append(
            {
                "query": condition_label(condition),
                "facts": len(group.drop_duplicates(["record", "id"])),
                "queries": len(group),
                "moved with": (actual >= MOVED).sum(),
                "against": (actual <= -MOVED).sum(),
                "actual": actual.mean(),
                "predicted": (group.predicted * direction).mean(),
                "share": actual.sum() / (group.fact_change.abs().sum() or np.nan),
            }
        )
    return pd.DataFrame(lines)
