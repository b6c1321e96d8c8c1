"""Reads a file of any known kind into records."""

import io
from pathlib import Path

from lpakit.errors import InputError
from lpakit.facts import json_files, sheets, workbooks
from lpakit.facts.records import MAX_BYTES, Records, check_size, of_frame

DELIMITED = (".csv", ".tsv", ".tab", ".txt")
WORKBOOKS = (".xlsx", ".xlsm")
JSON = (".json", ".jsonl", ".ndjson")


def read_path(path: Path) -> Records:
    """`read`, for a file on disk."""
    if not path.is_file():
        raise InputError(f"There is no file {path}. Check the path.")
    with path.open("rb") as file:
        return read(path.name, file.read(MAX_BYTES + 1))


def read(name: str, content: bytes) -> Records:
    """The records of a CSV, TSV, xlsx, JSON, JSON Lines or Parquet file."""
    check_size(name, len(content))
    suffix = Path(name).suffix.lower()
    if suffix in JSON:
        return json_files.read(name, _text(name, content))
    if suffix in DELIMITED:
        return sheets.read(name, _text(name, content))
    try:
        if suffix in WORKBOOKS:
            return workbooks.read(name, content)
        if suffix == ".parquet":
            from pyarrow import parquet

            table = parquet.ParquetFile(io.BytesIO(content)).read()
            return of_frame(name, table.to_pandas(integer_object_nulls=True))
    except InputError:
        raise
    except Exception as error:  # the libraries raise many kinds
        raise InputError(
            f"{name} is damaged, or is no {suffix} file ({error}). Save it again."
        ) from None
    raise InputError(
        f"{name} is of no known kind. Save it as .csv, .tsv, .xlsx, .json, .jsonl or .parquet."
    )


def _text(name: str, content: bytes) -> str:
    try:
        return io.TextIOWrapper(io.BytesIO(content), "utf-8-sig").read()
    except UnicodeDecodeError as error:
        line = content.count(b"\n", 0, error.start) + 1
        raise InputError(
            f"{name}, line {line}: This is not UTF-8. Save the file as UTF-8: in Excel, "
            'choose "CSV UTF-8" or .xlsx.'
        ) from None
