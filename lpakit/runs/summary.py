"""Means of results, with bootstrap intervals."""

import numpy as np
import pandas as pd
from scipy import stats

FEWEST_RELATIONS = 5


def interval(results: pd.DataFrame, column: str = "cosine") -> dict[str, float | int | str]:
    """The mean of a column and its 95% interval.

    Facts of one relation share a template and are not independent, so whole relations are resampled. With
    too few relations for that, single pairs are.
    """
    rows = results.dropna(subset=column).reset_index(drop=True)
    by_relation = "relation" in rows and rows.relation.nunique() >= FEWEST_RELATIONS
    groups = rows.groupby(rows.relation if by_relation else rows.index)[column]
    low = high = np.nan
    if groups.ngroups > 1:
        low, high = stats.bootstrap(
            (groups.sum().to_numpy(), groups.size().to_numpy()),
            lambda sums, sizes, axis: sums.sum(axis) / sizes.sum(axis),
            paired=True,
            method="percentile",
            n_resamples=2000,
            batch=100,
            rng=0,
        ).confidence_interval
    resampled = "relations" if by_relation else "pairs"
    return {"pairs": len(rows), "mean": rows[column].mean(), "low": low, "high": high, "resampled": resampled}


def summarize(results: pd.DataFrame, column: str = "cosine") -> pd.DataFrame:
    """`interval` for each model and condition."""
    keys = [key for key in ("model", "condition") if key in results]
    groups = results.groupby(keys, sort=False) if keys else [((), results)]
    return pd.DataFrame([dict(zip(keys, key, strict=True)) | interval(rows, column) for key, rows in groups])


def main_condition(results: pd.DataFrame) -> str:
    """What the controls are compared with: the negation, or else the first condition."""
    conditions = list(results.condition.unique()) if "condition" in results else []
    return "negation" if "negation" in conditions or not conditions else conditions[0]


def paired_differences(results: pd.DataFrame, column: str = "cosine") -> pd.DataFrame:
    """For each model and control, the main condition's value less the control's, fact by fact."""
    keys = [key for key in ("model", "id") if key in results]
    is_main = results.condition == main_condition(results)
    paired = results[~is_main].merge(
        results.loc[is_main, [*keys, column]], on=keys, suffixes=("_control", "")
    )
    return summarize(paired.assign(difference=paired[column] - paired[f"{column}_control"]), "difference")
