"""Results as a CSV file that is safe to open in a spreadsheet."""

import re

import pandas as pd

FORMULA = re.compile(r"(?!-[0-9.]+\Z)'*\s*[=+@-]")  # -40 is a number


def _defused(value: object) -> object:
    return f"'{value}" if isinstance(value, str) and FORMULA.match(value) else value


def to_csv(results: pd.DataFrame) -> bytes:
    """Text that a spreadsheet would run as a formula gets a leading apostrophe.

    load_pairs takes it off again. Excel needs the byte-order mark.
    """
    return results.map(_defused).rename(columns=_defused).to_csv(index=False).encode("utf-8-sig")
