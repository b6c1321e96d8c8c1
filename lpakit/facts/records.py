"""Records that know their place in a file, the limits on them, and their cells as text."""

import re
import unicodedata
from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass
from numbers import Number
from typing import Any

import numpy as np
import pandas as pd

from lpakit.errors import InputError
from lpakit.facts.columns import column_names, key

MAX_BYTES = 200_000_000
MAX_CHARACTERS = 100_000  # in a cell that is measured: about 25,000 tokens
Row = dict[str, str]
Records = dict[str, dict[str, Any]]  # by place, such as "row 7"


@dataclass(frozen=True)
class Unclear:
    """A cell whose text cannot be told. It is an error only in a column that is measured."""

    stored: object
    why: str

    def __str__(self) -> str:
        return str(self.stored)


def check_size(name: str, size: int) -> None:
    if size > MAX_BYTES:
        raise InputError(f"{name} holds more than 200 MB, which is the limit. Split it.")


def listed(places: list[str]) -> str:
    """The first ten, for a message."""
    if len(places) > 10:
        places = [*places[:10], f"and {len(places) - 10} more"]
    return "; ".join(places)


def titles(records: Records) -> list:
    """Every column that any record has."""
    return list(dict.fromkeys(title for record in records.values() for title in record))


def fields(record: dict) -> dict[str, Any]:
    """A record whose titles are in snake case."""
    return {key(title): value for title, value in record.items()}


def converted(
    name: str, records: Records, rows_of: Callable[[dict], Iterable[dict]]
) -> Iterator[tuple[str, dict]]:
    """The rows that a published data set's records give, each with its record's place."""
    for where, record in records.items():
        try:
            yield from ((where, row) for row in rows_of(fields(record)))
        except (LookupError, TypeError, AttributeError, InputError) as error:
            raise InputError(
                f"{name}, {where}: A field is missing or odd ({error}). Use it as published."
            ) from None


def written(value: Any, where: str) -> str:
    """A cell as the text that was typed into it."""
    if pd.api.types.is_list_like(value) and not isinstance(value, dict) and len(value) == 1:
        [value] = value  # as in LAMA's masked_sentences
    if pd.isna(value) is True:
        return ""
    if isinstance(value, float) and value.is_integer():
        value = int(value)
    if not isinstance(value, str | Number | np.bool_):
        why = getattr(value, "why", f"is a {type(value).__name__}")
        raise InputError(f"{where}: {str(value)[:60]} {why}. Store it as text.")
    typed = str(value)
    if len(typed) > MAX_CHARACTERS:
        raise InputError(f"{where}: It has more than {MAX_CHARACTERS:,} characters. Shorten it.")
    # Invisible characters go. Excel stores the first half of a Windows line end as _x000D_.
    typed = re.sub("[\0\u200b\ufeff]", "", typed).replace("_x000D_", "\r")
    if typed.rstrip(" \n").endswith("\r"):
        typed = typed.rstrip()
    return unicodedata.normalize("NFC", re.sub("\r\n?", "\n", typed))


def text(value: Any, where: str) -> str:
    """A name or a label, less stray spaces."""
    return re.sub(r"[^\S\n]+", " ", written(value, where)).strip()


def of_frame(name: str, frame: pd.DataFrame) -> Records:
    """Rows are named by their labels. An index that has a name counts as a column."""
    places = frame.index if frame.index.is_unique else range(len(frame))
    named = [level for level in frame.index.names if level and level not in frame]
    frame = frame.reset_index(named)
    column_names(name, tuple(frame))  # refuses a repeated title, of which to_dict would lose one
    for column, values in frame.items():
        dtype = values.dropna().to_numpy().dtype
        if dtype in (np.float16, np.float32):  # or 1.1 would arrive as 1.100000023841858
            frame[column] = values.astype(dtype).astype(str).astype(float)
    return dict(zip(map("row {}".format, places), frame.to_dict("records"), strict=True))
