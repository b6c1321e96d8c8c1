"""Reads CSV and TSV files, and turns the rows of any sheet into records."""

import csv
import io
import re
from collections.abc import Iterable, Sequence
from itertools import product, zip_longest

from lpakit.errors import InputError, notice
from lpakit.facts import columns
from lpakit.facts.columns import key
from lpakit.facts.records import MAX_BYTES, Records, listed

TITLE_ROWS = 50  # how far down a header is looked for
NO_HEADER = "needs a header row with the columns prompt, negated_prompt and target"
CURE = (
    "Put a cell that holds the delimiter or a quotation mark in quotes, with no space after them, "
    "and double those within it. Or save the file as .xlsx."
)
# Where cells are joined by a zero byte: the signs of a comma in a sentence, or in 1,000.
SPLIT = re.compile(r"\0 \S|\b\d{1,3}\0\d{3}\b")


def is_header(row: Sequence) -> bool:
    return columns.is_header(row) or len(columns.REVERSAL.intersection(map(key, row))) >= 2


def table(name: str, header: Sequence, rows: Iterable[tuple[int, Sequence]]) -> Records:
    """The numbered rows below a header. Text that stands under no title is named in a notice."""
    titles = [title if key(title) else "" for title in header]
    columns.column_names(name, tuple(filter(None, titles)))  # refuses a repeated title
    records, untitled = {}, []
    for number, row in rows:
        cells = list(zip_longest(titles, row, fillvalue=""))
        records[f"row {number}"] = {title: cell for title, cell in cells if title}
        untitled += [
            f"row {number}: {cell!s:.30}"
            for title, cell in cells
            if not title and str(cell).strip()
        ]
    if untitled:
        notice(
            f"{name}: Text under no title is left out. If a comma has split it from its cell, put "
            f"that cell in quotes: {listed(untitled)}."
        )
    return records


def read(name: str, source: str) -> Records:
    """The header shows where the table starts, and which delimiter it has."""
    if "\0" in source:
        raise InputError(f"{name} has zero bytes, as UTF-16 does. Save it as UTF-8.")
    csv.field_size_limit(MAX_BYTES)
    lines = io.StringIO(source).readlines()
    for (start, line), delimiter in product(enumerate(lines[:TITLE_ROWS]), ",;\t|"):
        if is_header(next(csv.reader([line], delimiter=delimiter))):
            # A person may type a space after each comma. In a program's file, spaces are text.
            spaced = f"{delimiter} " in line or re.search(f'[{delimiter}] +"[^",;\n]', source)
            reader = csv.reader(
                lines[start:], delimiter=delimiter, skipinitialspace=bool(spaced), strict=True
            )
            return table(name, *_rows(name, reader, start + 1))
    raise InputError(f"{name} {NO_HEADER}. It begins {source.strip()[:120]!r}.")


def _rows(name: str, reader: Iterable[list], number: int) -> tuple[list, list[tuple[int, list]]]:
    """The header, which is row `number`, and the numbered rows below it that are not empty."""
    rows = []
    try:
        for row in reader:
            if "".join(row).strip():
                rows.append((number, row))
            number += 1
    except csv.Error:
        raise InputError(f"{name}, row {number}: A quotation mark is stray. {CURE}") from None
    (_, header), *rows = rows
    # A row may leave out its last cells. But then a longer row may have a cell that is split.
    shortest = min((len(row) for _, row in rows), default=0)
    for number, row in rows:
        overflows = "".join(row[len(header) :]).strip()
        if overflows or (len(row) > shortest and SPLIT.search("\0".join(row))):
            raise InputError(
                f"{name}, row {number}: This row has more cells than the header or than another "
                f"row, as if a comma had split one. {CURE}"
            )
    return header, rows
