"""The measured tables that ship in data/reference, so that the lessons can draw without a model."""

import warnings

import pandas as pd

from lpakit.errors import InputError, Notice
from lpakit.paths import DATA


def stored(table: str = "pairs", model: str | None = None) -> pd.DataFrame:
    """A stored table, for one model or for all. data/README.md lists the tables and says how to remake them."""
    paths = {path.stem: path for path in (DATA / "reference").glob("*.parquet")}
    if table not in paths:
        raise InputError(f"No table is stored as {table!r}. Use one of {', '.join(sorted(paths))}.")
    results = pd.read_parquet(paths[table])
    if model is None:
        return results
    if model not in (models := list(results.model.unique())):
        message = f"The table {table!r} has no rows for {model!r}. It holds {', '.join(models)}."
        warnings.warn(message, Notice, stacklevel=2)
    return results[results.model == model].reset_index(drop=True)


def stored_negations(model: str) -> pd.DataFrame:
    """The 410 built-in facts against their negations."""
    return stored("pairs", model).query("condition == 'negation'").reset_index(drop=True)
