"""A run's or a comparison's figures as PDF and SVG, and its tables as LaTeX, for one column."""

import asyncio
import os
import re
import sys
import textwrap
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from typing import Any

import pandas as pd

from lpakit import files
from lpakit.errors import InputError, notice
from lpakit.plot.layout import title_of
from lpakit.plot.theme import as_json
from lpakit.reports import latex, sections, verdict
from lpakit.reports.page import Table
from lpakit.runs.record import load_run, read_table

# In pixels, of which a PDF has 96 to the inch: a column of 3.25 inches, and text of 8.25 points.
WIDTH, FONT, LINE = 312, 11, 19
FOOT = 14  # beneath the legend, since kaleido's PDF loses the lowest ten pixels


def export(run: str | os.PathLike, out: str | os.PathLike | None = None) -> list[Path]:
    """Write them to `out`, or else to the folder export within `run`, and return their paths."""
    source = Path(run).expanduser()
    folder = source / "export" if out is None else Path(out).expanduser()
    tables: dict[str, bytes] = {}
    figures: dict[str, dict] = {}
    for section, part in _parts(source):
        if isinstance(part, Table) and not part.for_paper.empty:
            tables[_stem(section, part.name, tables)] = latex.tabular(part.for_paper).encode()
        elif hasattr(part, "layout"):
            figures[_stem(section, title_of(part), figures)] = _for_a_column(as_json(part))
    contents = {f"{stem}.tex": table for stem, table in tables.items()}
    contents["tables.tex"] = latex.document(list(contents)).encode()
    if any(b"[U+" in table for table in tables.values()):
        notice(
            "pdfLaTeX prints some letters as codes. For those, use XeLaTeX or LuaLaTeX with a font "
            "that has them."
        )
    with files.claimed(folder, "export"), ThreadPoolExecutor(1) as thread:
        try:  # in a thread, since a notebook's own has an event loop already
            contents |= thread.submit(asyncio.run, _pictures(figures)).result()
        except Exception as error:  # kaleido may be missing, and has many errors of its own
            place = files.write_export(folder, contents)[0].parent
            raise InputError(
                f"The tables are in {place}, but no figure was drawn: {error!r:.200}. The figures "
                "need kaleido (pip install 'kaleido>=1'), and Chrome or Chromium: install one, run "
                "kaleido_get_chrome, or set BROWSER_PATH."
            ) from None
        return files.write_export(folder, contents)


def _parts(source: Path) -> list[tuple[str, Any]]:
    """Each part of the report, with the name of its section."""
    if (source / "comparison.json").exists():
        subject: Any = _newest_comparison(source)
        makers: list[Any] = verdict.SECTIONS
    else:
        subject, makers = load_run(source), sections.EXPORTED
    return [(maker.__name__, part) for maker in makers for part in maker(subject)]


def _newest_comparison(folder: Path) -> pd.DataFrame:
    """By the time that each records, or else by its name: .new, .new2 and so on."""
    found = {}
    paths = [*folder.glob("ripples.parquet"), *folder.glob("ripples.new*.parquet")]
    for path in paths or [folder / "ripples.parquet"]:
        rows = read_table(path)
        if rows is None or not rows.attrs:
            raise InputError(f"{path} is missing or damaged. Repeat its command, in a new folder.")
        found[rows.attrs.get("finished", ""), len(path.name), path] = rows
    newest = max(found)
    print("This exports", newest[-1], "of", found[newest].attrs["edited"], file=sys.stderr)
    return found[newest]


def _stem(section: str, title: str, taken: dict[str, Any]) -> str:
    """A file name that is safe on every system and in LaTeX, and is new."""
    words = re.findall("[a-z0-9]+", f"{section} {title}".lower().partition(" (")[0])
    stem = "-".join(words)[:80]
    return f"{stem}-{len(taken) + 1}" if stem in taken else stem


def _for_a_column(figure: dict) -> dict:
    """The figure at the size at which it is printed. Its title is left to the paper's caption."""
    layout = figure["layout"]
    x, y = layout["xaxis"], layout["yaxis"]
    names = y.get("ticktext", [])
    height = 260.0
    if names:  # in smaller letters, so that 60 relations fit a page
        y["tickfont"] = {"size": 9.5}
        lines = max(1 + name.count("<br>") for name in names)
        height = 80 + len(names) * max(11 * lines, min(130 / len(names), 30))
    x["title"]["text"] = "<br>".join(textwrap.wrap(x["title"]["text"], 22 if names else 48))
    for axis in (x, y):
        axis["title"]["font"] = {"size": FONT}
    for trace in figure["data"]:
        trace.setdefault("textfont", {})["size"] = FONT
        if "size" in trace.get("marker", {}):
            trace["marker"]["size"] *= 0.5
        if "error_x" in trace:
            trace["error_x"] |= {"thickness": 1, "width": 4}
    height += LINE * sum(bool(trace.get("showlegend")) for trace in figure["data"])
    layout |= {
        "title": {},
        "width": WIDTH,
        "height": height,
        "font": {"size": FONT},
        "margin": {"l": 4, "r": 10, "t": 6, "b": 56 + FOOT},
        "legend": {"orientation": "v", "y": FOOT / height, "yanchor": "bottom"},
    }
    return figure


async def _pictures(figures: dict[str, dict]) -> dict[str, bytes]:
    import kaleido

    async with kaleido.Kaleido(mathjax=False) as browser:
        return {
            f"{stem}.{kind}": await browser.calc_fig(figure, {"format": kind})
            for stem, figure in figures.items()
            for kind in ("pdf", "svg")
        }
