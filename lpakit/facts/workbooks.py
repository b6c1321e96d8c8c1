"""Reads xlsx files. pandas would drop the number formats, and so read 007 as 7 and 50% as 0.5."""

import io
import re
import zipfile
from typing import Any

from lpakit.errors import InputError, notice
from lpakit.facts import sheets
from lpakit.facts.records import Records, Unclear, check_size

# A sheet that is formatted down to its last row would take openpyxl minutes. Without its stated
# dimension, a row ends at its own last cell.
EMPTY_CELL = re.compile(rb'<c r="[^>]*+(?:(?<=/)>|></c>)|<dimension [^>]*/>')
EMPTY_ROW = re.compile(rb'<row r="[^>]*+(?:(?<=/)>|></row>)')
STRICT = re.compile(rb"purl\.oclc\.org/ooxml/(\w+)/")  # Strict Open XML has other namespaces


def read(name: str, content: bytes) -> Records:
    """The records of the one sheet that has a header."""
    import openpyxl

    file = _for_openpyxl(name, content)
    values = openpyxl.load_workbook(file, read_only=True, data_only=True)
    formulas = openpyxl.load_workbook(file, read_only=True)
    tables = {}
    others: dict[str, list] = {}
    for sheet in values:
        rows = [list(map(_shown, *both)) for both in zip(sheet, formulas[sheet.title], strict=True)]
        for number, row in enumerate(rows[: sheets.TITLE_ROWS], 1):
            if sheets.is_header(row):
                tables[sheet.title] = row, enumerate(rows[number:], number + 1)
                break
            others.setdefault(sheet.title, row)
    if not tables:
        raise InputError(f"{name} {sheets.NO_HEADER}. Its sheets begin {others!s:.200}.")
    if len(tables) > 1:
        raise InputError(f"{name} has pairs on sheets {list(tables)}. Keep them on one sheet.")
    for title in others.keys() - tables:
        notice(f"{name}: The sheet {title} is left out, since it has no header.")
    return sheets.table(name, *tables.popitem()[1])


def _for_openpyxl(name: str, content: bytes) -> io.BytesIO:
    archive, lean = zipfile.ZipFile(io.BytesIO(content)), io.BytesIO()
    check_size(name, sum(entry.file_size for entry in archive.infolist()))
    with zipfile.ZipFile(lean, "w") as copy:
        for entry in archive.namelist():
            part = EMPTY_ROW.sub(b"", EMPTY_CELL.sub(b"", archive.read(entry)))
            copy.writestr(entry, STRICT.sub(rb"schemas.openxmlformats.org/\1/2006/", part))
    return lean


def _shown(cell: Any, formula: Any) -> Any:
    """What a spreadsheet shows. It stores 007 as the number 7 in the format 000."""
    value = cell.value
    if value is None and formula.value and cell.data_type == "n":
        return Unclear(formula.value, "is a formula that was never calculated")
    if cell.data_type == "e":
        return Unclear(value, "is a spreadsheet's error value")
    if isinstance(value, bool):
        return str(value).upper()
    if not isinstance(value, int | float):
        return value or ""
    if cell.number_format.lower() in ("general", "@"):
        return f"{value:.15g}" if isinstance(value, float) else value
    if re.fullmatch(r"0+(\.0+)?", cell.number_format):
        width = len(cell.number_format) + (value < 0)
        decimals = len(cell.number_format.partition(".")[2])
        shown = f"{value:0{width}.{decimals}f}"
        if float(shown) == value:
            return shown
    return Unclear(value, f"is shown differently, in the number format {cell.number_format}")
