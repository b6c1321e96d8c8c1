"""What every reader of a table of pairs agrees on: the columns that it needs, and which cells are empty."""

from typing import Any

import pandas as pd

from lpakit.errors import InputError

NEEDED = ["prompt", "negated_prompt", "target"]


def require_pairs(pairs: Any) -> None:
    if not isinstance(pairs, pd.DataFrame) or not set(NEEDED) <= set(pairs):
        raise InputError(f"The pairs must be a data frame with the columns {', '.join(NEEDED)}.")


def is_empty(value: Any) -> bool:
    return not value.strip() if isinstance(value, str) else pd.isna(value) is True
