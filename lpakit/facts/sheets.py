"""Reads CSV and TSV files as people really save them, and finds the table among a sheet's rows."""

import re
import warnings
from collections.abc import Iterable, Iterator, Sequence
from itertools import islice, takewhile

from lpakit.errors import InputError, Notice
from lpakit.facts import columns
from lpakit.facts.encoding import decode
from lpakit.facts.records import Records, check_cells, check_rows, key

TITLE_ROWS = 50  # how far down a header is looked for


def is_header(row: Sequence) -> bool:
    return columns.is_header(row) or len(set(map(key, row)) & columns.REVERSAL) >= 2


def delimited(name: str, content: bytes) -> Records:
    source = re.sub("\r\n?", "\n", decode(name, content))
    last = len(source.rstrip(",;\t| \n"))  # a spreadsheet may add a million empty rows
    source = source[:last] + source[last:].partition("\n")[0] + "\n"
    check_rows(name, source.count("\n") - TITLE_ROWS)
    top = [line[:9999] for line in source.split("\n", TITLE_ROWS)[:TITLE_ROWS]]
    for delimiter in ",;\t|":
        if any(is_header(line.split(delimiter)) for line in top):
            return table(name, _checked(name, list(_split(source, delimiter)), delimiter))
    raise no_header(name, top)


def _split(source: str, delimiter: str) -> Iterator[list[str]]:
    """Rows of cells, still in their quotes. The csv module would lose the spaces that `_checked` goes by."""
    row = []
    for cell, end in re.findall(rf'( *+"(?:[^"]++|"")*+" *+|[^{delimiter}\n]*+)([{delimiter}\n])', source):
        row.append(cell)
        if end == "\n":
            yield row
            row = []


def _checked(name: str, rows: list[list[str]], delimiter: str) -> Iterator[list[str]]:
    """The rows without their quotes. A stray comma or quote moves the borders of cells, so it is looked for."""
    header, full, moved = [], 0, []
    for number, raw in enumerate(rows, 1):
        row = [cell.strip()[1:-1].replace('""', '"') if _QUOTED.fullmatch(cell) else cell for cell in raw]
        if columns.is_header(row, 3) or (not header and is_header(row)):
            header, titled = raw, max(index + 1 for index, title in enumerate(row) if key(title))
            padded = any(title.startswith(" ") for title in raw[1:])  # as in "prompt, negation, target"
            border = re.compile(f"[{delimiter}]" + "(?! )" * (not padded))
            body = list(takewhile(lambda row: not columns.is_header(row, 3), islice(rows, number, None)))
            full = min([titled, *(len(row) for row in body if len(row) > 2 and row[0].strip())])
            may_end_empty = any(len(row) == len(header) and not row[-1].strip() for row in body)
        elif header and "".join(row).strip():
            lines = delimiter.join(raw).split("\n")
            unclosed = any(cell.lstrip().startswith('"') and cell.count('"') % 2 for cell in raw)
            if unclosed or (
                len(lines) > 1 and all(len(border.findall(line)) >= full - 1 for line in lines if line)
            ):
                raise InputError(
                    f"{name}, row {number}: A quotation mark is stray or unclosed, and would join cells or rows. "
                    "Put the cell in quotes, and double the quotes within it."
                )
            spaced = [
                index for index, cell in enumerate(raw) if index and re.match(r' [^\s"]', cell) and not padded
            ]
            extra = len(row) > len(header) and (may_end_empty or "".join(row[len(header) :]).strip())
            if extra or ("".join(row[titled:]).strip() and (spaced or row[titled].isdigit())):
                raise InputError(
                    f"{name}, row {number}: It has more cells than the header. Quote text with commas."
                )
            if "".join(row[full:]).strip() or (
                len(spaced) == 1 and titled > 3 and "".join(row[titled - 1 :]).strip()
            ):
                moved.append(number)
            row = [cell.lstrip(" ") if padded and cell in raw else cell for cell in row]
        yield row
    if moved:
        warnings.warn(
            f"{name}, row {moved[0]}: A comma in its text may have split a cell, and moved the rest along "
            f"(such rows: {len(moved)}). If so, put that text in quotes.",
            Notice,
            stacklevel=2,
        )


_QUOTED = re.compile(r' *+"(?:[^"]++|"")*+" *+')


def table(name: str, rows: Iterable[Sequence]) -> Records:
    """The rows below the header, or below the nearest of several. Cells that have no title are left out."""
    numbered = enumerate(rows, 1)
    header = next((row for _, row in islice(numbered, TITLE_ROWS) if is_header(row)), None)
    if header is None:
        raise no_header(name, [])
    records, given, titles = {}, 0, _titles(name, header)
    for number, row in numbered:
        if not any(cell is not None and str(cell).strip() for cell in row):
            continue
        if columns.is_header(row, 3):  # two files were joined
            titles = _titles(name, row)
            continue
        records[f"row {number}"] = {title: row[n] if n < len(row) else "" for n, title in titles.items()}
        given += len(row)
        check_rows(name, len(records))
        check_cells(name, len(records) * len(titles), given)
    return records


def _titles(name: str, header: Sequence) -> dict[int, object]:
    columns.column_names(name, tuple(filter(key, header)))  # refuses a repeated title
    return {index: title for index, title in enumerate(header) if key(title)}


def no_header(name: str, lines: Iterable[str]) -> InputError:
    first = [line.strip()[:80] for line in lines if line.strip()][:2]
    found = f" It begins {' / '.join(first)!r}." if first else ""
    return InputError(f"{name} needs a header row with the columns prompt, negated_prompt and target.{found}")
