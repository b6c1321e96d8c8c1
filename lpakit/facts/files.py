"""Reads a file of any known kind into records."""

import io
from pathlib import Path

from lpakit.errors import InputError
from lpakit.facts import json_files, sheets, workbooks
from lpakit.facts.records import Records, check_rows, check_size, of_frame

DELIMITED, WORKBOOKS = (".csv", ".tsv", ".tab", ".txt"), (".xlsx", ".xlsm")


def read_bytes(path: Path) -> bytes:
    try:
        check_size(path.name, path.stat().st_size)
        return path.read_bytes()
    except OSError as error:
        raise InputError(
            f"Cannot read {path}: {error.strerror}. Check the path and its permissions."
        ) from None


def read(name: str, content: bytes) -> Records:
    """The records of a CSV, TSV, xlsx, JSON, JSON Lines or Parquet file."""
    check_size(name, len(content))
    suffix = Path(name).suffix.lower()
    if suffix in (".json", ".jsonl", ".ndjson"):
        return json_files.read(name, content)
    if suffix in DELIMITED:
        return sheets.delimited(name, content)
    if suffix not in (*WORKBOOKS, ".parquet"):
        raise InputError(
            f"{name} is of no known kind. Save it as .csv, .tsv, .xlsx, .json, .jsonl or .parquet."
        )
    try:
        return _parquet(name, content) if suffix == ".parquet" else workbooks.read(name, content)
    except InputError:
        raise
    except Exception as error:
        raise InputError(f"{name} is damaged, or is no {suffix} file ({error}). Save it again.") from None


def _parquet(name: str, content: bytes) -> Records:
    from pyarrow import parquet

    file = parquet.ParquetFile(io.BytesIO(content))
    check_rows(name, file.metadata.num_rows)
    check_size(name, sum(file.metadata.row_group(n).total_byte_size for n in range(file.num_row_groups)))
    return of_frame(name, file.read().to_pandas())
