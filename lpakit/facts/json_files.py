"""Reads JSON and JSON Lines. Numbers stay as they are spelled."""

import json
import re
from typing import Any

import pandas as pd

from lpakit.errors import InputError
from lpakit.facts.columns import is_header
from lpakit.facts.records import Records

# An object with one of these keys is a record, whatever lists it holds.
OF_A_RECORD = {"prompt", "target", "src", "sub_label", "requested_rewrite"}


def read(name: str, source: str) -> Records:
    """An object on each line, a list of objects, or an object that holds the list or columns."""
    if re.search(r"\} *\n\s*\{", source):  # within one value, a comma would stand between them
        records = {
            f"line {number}": _parse(name, line, number)
            for number, line in enumerate(source.split("\n"), 1)
            if line.strip()
        }
    else:
        listed = _listed(name, _parse(name, source, 1))
        records = {f"record {number}": record for number, record in enumerate(listed, 1)}
    for where, record in records.items():
        if not isinstance(record, dict):
            raise InputError(f"{name}, {where}: This is no object. Give an object for each pair.")
    return records


def _parse(name: str, source: str, first_line: int) -> Any:
    def unique(items: list[tuple[str, Any]]) -> dict[str, Any]:
        record = dict(items)
        if len(record) < len(items):
            raise InputError(f"{name}: An object has a key twice: {items!s:.80}. Remove one.")
        return record

    try:
        return json.loads(source, parse_int=str, parse_float=str, object_pairs_hook=unique)
    except json.JSONDecodeError as error:
        raise InputError(
            f"{name}, line {first_line + error.lineno - 1}: This is not JSON ({error.msg}). "
            "Give one list of objects, or a whole object on each line, in UTF-8."
        ) from None


def _listed(name: str, value: Any) -> list:
    """The records in a file's one value."""
    if not isinstance(value, dict):
        return value if isinstance(value, list) else [value]
    if is_header(value) and all(isinstance(part, dict | list) for part in value.values()):
        try:
            return pd.DataFrame(value).to_dict("records")  # columns, as pandas writes them
        except ValueError:
            raise InputError(f"{name} has columns of unequal length. Fill them up.") from None
    lists = [part for part in value.values() if isinstance(part, list)]
    return lists[0] if len(lists) == 1 and OF_A_RECORD.isdisjoint(value) else [value]
