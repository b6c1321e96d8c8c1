"""Means of results with bootstrap intervals, and comparisons of controls on the same facts."""

import pandas as pd

from lpakit.errors import InputError, notice
from lpakit.facts import CONTROLS
from lpakit.statistics import ratio_interval

FEWEST_RELATIONS = 5
NO_CONTROLS = (
    "These results have no controls to compare with. "
    "Run with --controls, or measure add_controls(pairs)."
)


def interval(results: pd.DataFrame, column: str = "cosine") -> dict[str, float | int | str]:
    """The mean of a column and its 95% interval.

    Facts of one relation share a template and are not independent, so whole relations are
    resampled. With too few relations for that, single pairs are.
    """
    rows = results.dropna(subset=column).reset_index(drop=True)
    by_relation = "relation" in rows and rows.relation.nunique() >= FEWEST_RELATIONS
    groups = rows.groupby(rows.relation if by_relation else rows.index, dropna=False)[column]
    low, high = ratio_interval(groups.sum().to_numpy(), groups.size().to_numpy())
    return {
        "pairs": len(rows),
        "mean": rows[column].mean(),
        "low": low,
        "high": high,
        "resampled": "relations" if by_relation else "pairs",
    }


def summarize(results: pd.DataFrame, column: str = "cosine") -> pd.DataFrame:
    """The mean of a column and its 95% interval, for each model and condition."""
    keys = list(results.filter(["model", "own_condition", "condition"]))
    groups = results.groupby(keys, sort=False, dropna=False) if keys else [((), results)]
    means = [dict(zip(keys, key, strict=True)) | interval(rows, column) for key, rows in groups]
    return pd.DataFrame(means, columns=[*keys, "pairs", "mean", "low", "high", "resampled"])


def main_condition(results: pd.DataFrame) -> str:
    """What the controls are compared with: the negation, or else the first condition."""
    conditions = list(results.condition.unique()) if "condition" in results else []
    return "negation" if "negation" in conditions or not conditions else conditions[0]


def _paired(results: pd.DataFrame, column: str) -> pd.DataFrame:
    """Each fact's other rows, with its `own_condition`, and its value under that as `_own`.

    A fact's own condition is the main one, or else its first that is no control.
    """
    if not {"id", "condition"} <= set(results):
        raise InputError(NO_CONTROLS)
    keys = list(results.filter(["model", "id"]))
    if results.dropna(subset=column).duplicated([*keys, "condition"]).any():
        raise InputError(
            "Several rows share an id, a condition and a model. Give one run at a time."
        )
    is_main = results.condition == main_condition(results)
    own = pd.concat([results[is_main], results[~results.condition.isin(list(CONTROLS))]])
    own = own.drop_duplicates(keys)[[*keys, "condition", column]]
    paired = results.merge(own.set_axis([*keys, "own_condition", "_own"], axis=1), on=keys)
    return paired[paired.condition != paired.own_condition].dropna(subset=[column, "_own"])


def paired_differences(results: pd.DataFrame, column: str = "cosine") -> pd.DataFrame:
    """For each model and control, the negation's value less the control's, fact by fact.

    A fact without a negation is taken under its own condition, such as the converse. If the facts
    have several, the column `own_condition` tells them apart.
    """
    paired = _paired(results, column)
    if paired.empty:
        notice(NO_CONTROLS)
    if paired.own_condition.nunique() < 2:
        paired = paired.drop(columns="own_condition")
    return summarize(paired.assign(difference=paired._own - paired[column]), "difference")


def like_with_like(results: pd.DataFrame, column: str = "cosine") -> list[pd.DataFrame]:
    """Summaries in which an own condition and some controls are averaged over the same facts.

    There is one for each own condition, unless a control exists for only some facts. That with the
    most facts is first.
    """
    by_facts: dict[frozenset, list[pd.DataFrame]] = {}
    for _, rows in _paired(results, column).groupby(["own_condition", "condition"], sort=False):
        first = rows.assign(condition=rows.own_condition, **{column: rows._own})
        facts = frozenset(rows.filter(["model", "id"]).itertuples(index=False))
        by_facts.setdefault(facts, [first]).append(rows)
    return [
        summarize(pd.concat(by_facts[facts]).drop(columns="own_condition"), column)
        for facts in sorted(by_facts, key=len, reverse=True)
    ]
