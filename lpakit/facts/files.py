"""Reads a file as people really save it, into records that know their place in it. Text stays text."""

import codecs
import csv
import datetime
import io
import json
import re
import unicodedata
import warnings
import zipfile
from collections.abc import Callable, Iterable
from itertools import islice
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from lpakit.errors import InputError, Notice

MAX_BYTES, MAX_ROWS = 200_000_000, 500_000
TITLE_ROWS = 50  # how far down a header is looked for
Records = dict[str, dict[str, Any]]  # by place, such as "row 7"
IsHeader = Callable[[list[str]], bool]


def check_size(name: str, size: int) -> None:
    if size > MAX_BYTES:
        raise InputError(
            f"{name} holds {size / 1e6:.0f} MB, and the limit is {MAX_BYTES // 10**6}. Split it."
        )


def check_rows(name: str, rows: int) -> None:
    if rows > MAX_ROWS:
        raise InputError(f"{name} has more than {MAX_ROWS:,} rows, which is the limit. Split it.")


def read_bytes(path: Path) -> bytes:
    try:
        check_size(path.name, path.stat().st_size)
        return path.read_bytes()
    except OSError as error:
        raise InputError(
            f"Cannot read {path}: {error.strerror}. Check the path and its permissions."
        ) from None


def key(header: object) -> str:
    """
    >>> key(" Negated Prompt "), key("negatedPrompt")
    ('negated_prompt', 'negated_prompt')
    """
    return re.sub(r"[\W_]+", "_", re.sub(r"(?<=[a-z])(?=[A-Z])", "_", str(header or ""))).strip("_").lower()


def text(value: Any, where: str) -> str:
    """A cell as the text that was typed into it, less stray spaces."""
    if isinstance(value, list | tuple | np.ndarray) and len(value) == 1:
        value = value[0]
    if not isinstance(value, str):
        if not pd.api.types.is_scalar(value) or isinstance(value, datetime.date | datetime.time | bytes):
            raise InputError(f"{where}: {str(value)[:60]} is a {type(value).__name__}. Store it as text.")
        whole = isinstance(value, float) and value.is_integer()
        value = "" if pd.isna(value) else str(int(value) if whole else value)
    value = unicodedata.normalize("NFC", re.sub("[\u200b\ufeff]", "", value)).replace("\r\n", "\n")
    return re.sub(r"[^\S\n]+", " ", value).strip()


def decode(name: str, content: bytes) -> str:
    if content.startswith((codecs.BOM_UTF32_LE, codecs.BOM_UTF32_BE)):
        encodings = ["utf-32"]
    elif content.startswith((codecs.BOM_UTF16_LE, codecs.BOM_UTF16_BE)):
        encodings = ["utf-16"]
    elif b"\0" in content[:200]:
        encodings = ["utf-16-le" if content[1:200:2].count(0) > content[:200:2].count(0) else "utf-16-be"]
    else:
        encodings = ["utf-8-sig", "cp1252"]
    for encoding in encodings:
        try:
            decoded = content.decode(encoding)
        except UnicodeError:
            continue
        if encoding == "cp1252":
            # Windows-1252 accepts nearly any bytes, so UTF-8 with one bad byte would be garbled in silence.
            if not content.decode("utf-8", "ignore").isascii():
                break
            warnings.warn(f"{name} is not UTF-8, so it was read as Windows-1252.", Notice, stacklevel=2)
        return decoded.rstrip("\x1a")
    line = content.decode("utf-8", "replace").partition("\ufffd")[0].count("\n") + 1
    raise InputError(f"{name}, line {line}: The encoding is mixed or unknown. Save the file as UTF-8.")


def read(name: str, content: bytes, is_header: IsHeader) -> Records:
    """The records of a CSV, TSV, xlsx, JSON, JSON Lines or Parquet file."""
    check_size(name, len(content))
    suffix = Path(name).suffix.lower()
    if suffix in (".json", ".jsonl", ".ndjson"):
        return json_records(name, content)
    if suffix in (".csv", ".tsv", ".tab", ".txt"):
        return _delimited(name, decode(name, content), is_header)
    if suffix not in (".xlsx", ".xlsm", ".parquet"):
        raise InputError(
            f"{name} is of no known kind. Save it as .csv, .tsv, .xlsx, .json, .jsonl or .parquet."
        )
    try:
        return _parquet(name, content) if suffix == ".parquet" else _workbook(name, content, is_header)
    except InputError:
        raise
    except Exception as error:
        raise InputError(f"{name} is damaged, or is no {suffix} file ({error}). Save it again.") from None


def frame_records(name: str, frame: pd.DataFrame) -> Records:
    check_rows(name, len(frame))
    _refuse_repeats(name, list(frame.columns))
    labels = frame.index if frame.index.is_unique else range(len(frame))
    return {f"row {label}": row for label, row in zip(labels, frame.to_dict("records"), strict=True)}


def json_records(name: str, content: bytes) -> Records:
    """A list of objects, one object to a line, or an object that holds the list or the columns."""
    source = decode(name, content).strip()
    decoder = json.JSONDecoder(parse_int=str, parse_float=str, parse_constant=lambda _: None)
    values, position, gap = [], 0, re.compile(r"\s*")
    try:
        while position < len(source):
            value, position = decoder.raw_decode(source, position)
            position = gap.match(source, position).end()  # type: ignore[union-attr]
            values.append(value)
            check_rows(name, len(values))
    except json.JSONDecodeError as error:
        raise InputError(f"{name}, line {error.lineno}: This is not JSON ({error.msg}). Mend it.") from None
    except RecursionError:
        raise InputError(f"{name} is nested too deeply. Give a list of flat objects.") from None
    records = _unwrap(values[0]) if len(values) == 1 else values
    check_rows(name, len(records))
    for number, record in enumerate(records, 1):
        if not isinstance(record, dict):
            raise InputError(f"{name}, record {number}: This is no object. Give an object for each pair.")
    return {f"record {number}": record for number, record in enumerate(records, 1)}


def _unwrap(value: Any) -> list:
    if not isinstance(value, dict):
        return value if isinstance(value, list) else [value]
    parts = list(value.values())
    if len(parts) > 1 and all(isinstance(part, dict) and part.keys() == parts[0].keys() for part in parts):
        by_column = all(label.isdigit() for label in parts[0])  # as pandas writes it
        return [{name: part[row] for name, part in value.items()} for row in parts[0]] if by_column else parts
    if len(parts) > 1 and all(isinstance(part, list) and len(part) == len(parts[0]) for part in parts):
        return [dict(zip(value, row, strict=True)) for row in zip(*parts, strict=True)]
    lists = [part for part in parts if isinstance(part, list) and part and isinstance(part[0], dict)]
    is_record = {"sub_label", "requested_rewrite", "target"} & set(value)
    return lists[0] if len(lists) == 1 and not is_record else [value]


def _parquet(name: str, content: bytes) -> Records:
    from pyarrow import parquet

    file = parquet.ParquetFile(io.BytesIO(content))
    check_rows(name, file.metadata.num_rows)
    check_size(name, sum(file.metadata.row_group(n).total_byte_size for n in range(file.num_row_groups)))
    return frame_records(name, file.read().to_pandas().reset_index(drop=True))


def _delimited(name: str, source: str, is_header: IsHeader) -> Records:
    check_rows(name, max(source.count("\n"), source.count("\r")) - TITLE_ROWS)

    def rows(delimiter: str, **dialect: Any) -> Any:
        return csv.reader(
            io.StringIO(source, newline=""), delimiter=delimiter, skipinitialspace=True, **dialect
        )

    for delimiter in ",;\t|":
        top = (
            next(csv.reader([line[:9999]], delimiter=delimiter), [])
            for line in source.splitlines()[:TITLE_ROWS]
        )
        if any(is_header(row) for row in top):
            break
    else:
        raise _no_header(name, source.strip().partition("\n")[0])
    reader = rows(delimiter, strict=True)
    parsed: list[list[str]] = []
    try:
        parsed.extend(reader)
    except csv.Error as error:
        if delimiter == "\t" and "expected after" in str(error):  # such files are often written unquoted
            parsed = list(rows(delimiter, quoting=csv.QUOTE_NONE))
        else:
            raise InputError(
                f"{name}, row {len(parsed) + 1}: A quotation mark is stray or unclosed ({error}). "
                "Put the cell in quotes, and double the quotes within it."
            ) from None
    return _table(name, parsed, is_header)


def _workbook(name: str, content: bytes, is_header: IsHeader) -> Records:
    import openpyxl

    check_size(name, sum(entry.file_size for entry in zipfile.ZipFile(io.BytesIO(content)).infolist()))
    book = openpyxl.load_workbook(io.BytesIO(content), read_only=True, data_only=True)
    for sheet in book:
        sheet.reset_dimensions()  # some programs state them wrongly

    def rows(sheet: Any) -> Iterable[list]:
        return ([_shown(cell) for cell in row] for row in sheet.iter_rows())

    sheets = [sheet for sheet in book if any(is_header(row) for row in islice(rows(sheet), TITLE_ROWS))]
    if len(sheets) > 1:
        raise InputError(f"{name} has pairs on sheets {[s.title for s in sheets]}. Keep them on one sheet.")
    return _table(name, rows(sheets[0] if sheets else book.worksheets[0]), is_header)


def _shown(cell: Any) -> Any:
    """A spreadsheet stores 007 as the number 7 in the format 000."""
    if type(cell.value) is int and set(cell.number_format) == {"0"}:
        return str(cell.value).zfill(len(cell.number_format))
    return str(cell.value).upper() if isinstance(cell.value, bool) else cell.value


def _table(name: str, rows: Iterable[list], is_header: IsHeader) -> Records:
    numbered = enumerate(rows, 1)
    header = next((row for _, row in islice(numbered, TITLE_ROWS) if is_header(row)), None)
    if header is None:
        raise _no_header(name, "")
    _refuse_repeats(name, header)
    named = {index: title for index, title in enumerate(header) if key(title)}
    records = {}
    for number, row in numbered:
        filled = [index for index, cell in enumerate(row) if cell is not None and str(cell).strip()]
        if filled and filled[-1] > max(named):
            raise InputError(
                f"{name}, row {number}: It has more cells than the header. Quote text with commas."
            )
        if filled and row != header:
            records[f"row {number}"] = {title: row[i] if i < len(row) else "" for i, title in named.items()}
            check_rows(name, len(records))
    return records


def _refuse_repeats(name: str, header: list) -> None:
    keys = [key(title) for title in header if key(title)]
    if repeated := [title for title in keys if keys.count(title) > 1]:
        raise InputError(f"{name} has two columns called {repeated[0]}. Rename or remove one.")


def _no_header(name: str, first: str) -> InputError:
    found = f" It begins {first[:80]!r}." if first else ""
    return InputError(f"{name} needs a header row with the columns prompt, negated_prompt and target.{found}")
