"""The measured results that ship in data/reference, for lessons that have no model to run."""

import pandas as pd

from lpakit.paths import DATA


def stored(table: str = "pairs", model: str | None = None) -> pd.DataFrame:
    """A stored table, for one model or for all. `python -m tools.reference` remakes them."""
    results = pd.read_parquet(DATA / "reference" / f"{table}.parquet")
    return results if model is None else results[results.model == model].reset_index(drop=True)


def stored_negations(model: str) -> pd.DataFrame:
    """The 410 built-in facts against their negations."""
    return stored("pairs", model).query("condition == 'negation'").reset_index(drop=True)
