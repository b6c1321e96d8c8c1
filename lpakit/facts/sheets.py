"""Reads CSV, TSV and xlsx files as people really save them."""

import csv
import io
import re
import warnings
import zipfile
from collections.abc import Callable, Iterable, Iterator
from itertools import islice
from typing import Any

from lpakit.errors import InputError, Notice
from lpakit.facts.encoding import decode
from lpakit.facts.records import Records, Unclear, check_header, check_rows, check_size, key

TITLE_ROWS = 50  # how far down a header is looked for
IsHeader = Callable[[list[str]], bool]


def delimited(name: str, content: bytes, is_header: IsHeader) -> Records:
    source = decode(name, content)
    last = len(source.rstrip(",;\t| \r\n"))  # a spreadsheet may add a million empty rows
    source = source[:last] + source[last:].replace("\r", "\n").partition("\n")[0]
    check_rows(name, max(source.count("\n"), source.count("\r")) - TITLE_ROWS)
    top = [line[:9999] for line in islice(io.StringIO(source[:1_000_000], newline=""), TITLE_ROWS)]
    for delimiter in ",;\t|":
        if any(is_header(next(csv.reader([line], delimiter=delimiter), [])) for line in top):
            return _table(name, _split(name, source, delimiter), is_header, may_shift=True)
    raise _no_header(name, top)


def _split(name: str, source: str, delimiter: str) -> list[list[str]]:
    attempts = [
        (source, csv.QUOTE_MINIMAL),
        (re.sub(rf'(?<!")" +(?=[{delimiter}\r\n]|$)', '"', source), csv.QUOTE_MINIMAL),  # "a" ,"b"
    ]
    if delimiter == "\t":  # such files are often written unquoted
        attempts.append((source, csv.QUOTE_NONE))
    for attempt, quoting in attempts:
        dialect: Any = {"delimiter": delimiter, "quoting": quoting, "skipinitialspace": True, "strict": True}
        rows: list[list[str]] = []
        try:
            rows.extend(csv.reader(io.StringIO(attempt, newline=""), **dialect))
            return rows
        except csv.Error as error:
            cause = str(error)
            if "expected after" not in cause:
                break
    raise InputError(
        f"{name}, row {len(rows) + 1}: A quotation mark is stray or unclosed, or a cell is too long ({cause}). "
        "Put the cell in quotes, and double the quotes within it."
    )


def workbook(name: str, content: bytes, is_header: IsHeader) -> Records:
    import openpyxl

    archive = zipfile.ZipFile(io.BytesIO(content))
    check_size(name, sum(entry.file_size for entry in archive.infolist()))
    for entry in archive.namelist():  # openpyxl would take a minute to reach the limit
        check_rows(name, archive.read(entry).count(b"</c></row>") - TITLE_ROWS)
    values, formulas = (
        openpyxl.load_workbook(io.BytesIO(content), read_only=True, data_only=data_only)
        for data_only in (True, False)
    )
    for sheet in [*values, *formulas]:
        sheet.reset_dimensions()  # some programs state them wrongly

    def rows(title: str) -> Iterator[list]:
        for cells, typed in zip(values[title].iter_rows(), formulas[title].values, strict=True):
            yield list(map(_shown, cells, typed))

    tops = {sheet.title: list(islice(rows(sheet.title), TITLE_ROWS)) for sheet in values}
    found = [title for title, top in tops.items() if any(map(is_header, top))]
    if len(found) > 1:
        raise InputError(f"{name} has pairs on sheets {found}. Keep them on one sheet.")
    if not found:
        cells = ([str(cell) for cell in row if cell is not None] for top in tops.values() for row in top)
        raise _no_header(name, map(", ".join, cells))
    return _table(name, rows(found[0]), is_header, may_shift=False)


def _shown(cell: Any, typed: Any) -> Any:
    """What a spreadsheet shows. It stores 007 as the number 7 in the format 000."""
    value = cell.value
    if value is None and typed is not None and cell.data_type == "n":
        return Unclear(typed, "is a formula that was never calculated")
    if cell.data_type == "e":
        return Unclear(value, "is a spreadsheet's error value")
    if isinstance(value, bool):
        return str(value).upper()
    if not isinstance(value, int | float):
        return value
    if cell.number_format.lower() in ("general", "@"):
        return f"{value:.15g}" if isinstance(value, float) else value
    if digits := re.fullmatch(r"0+(?:\.(0+))?", cell.number_format):
        shown = f"{value:0{len(digits[0]) + (value < 0)}.{len(digits[1] or '')}f}"
        if float(shown) == value:
            return shown
    return Unclear(value, f"is shown differently, in the number format {cell.number_format}")


def _table(name: str, rows: Iterable[list], is_header: IsHeader, may_shift: bool) -> Records:
    """The rows below the header. Cells that have no title, such as notes in the margin, are left out."""
    numbered = enumerate(rows, 1)
    header = next((row for _, row in islice(numbered, TITLE_ROWS) if is_header(row)), None)
    if header is None:
        raise _no_header(name, [])
    check_header(name, header)
    body = {}
    for number, row in numbered:
        if row != header and any(cell is not None and str(cell).strip() for cell in row):
            body[number] = row
            check_rows(name, len(body))
    if may_shift:
        _check_shifts(name, len(header), body)
    named = {index: title for index, title in enumerate(header) if key(title)}
    return {
        f"row {number}": {title: row[index] if index < len(row) else "" for index, title in named.items()}
        for number, row in body.items()
    }


def _check_shifts(name: str, width: int, body: dict[int, list[str]]) -> None:
    """An unquoted comma pushes the cells after it along. An empty last cell then looks like a stray comma."""
    may_end_empty = any(len(row) == width and not row[-1].strip() for row in body.values())
    for number, row in body.items():
        if len(row) > width and (may_end_empty or "".join(row[width:]).strip()):
            raise InputError(
                f"{name}, row {number}: It has more cells than the header. Quote text with commas."
            )
    # Where rows leave their last columns out, the pushed cells fit under the header, and may be meant.
    shortest = min([width, *map(len, body.values())])
    if longer := [number for number, row in body.items() if "".join(row[shortest:]).strip()]:
        warnings.warn(
            f"{name}, row {longer[0]}: It has more cells than some other rows ({len(longer)} of {len(body)} "
            "rows do). If a comma in its text has split a cell, put that text in quotes.",
            Notice,
            stacklevel=2,
        )


def _no_header(name: str, lines: Iterable[str]) -> InputError:
    first = [line.strip()[:80] for line in lines if line.strip()][:2]
    found = f" It begins {' / '.join(first)!r}." if first else ""
    return InputError(f"{name} needs a header row with the columns prompt, negated_prompt and target.{found}")
