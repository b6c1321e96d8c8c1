"""A report as one HTML page, which needs no network and can be read on a phone."""

import json
from collections.abc import Iterable, Iterator
from html import escape
from importlib.resources import files
from typing import Any

import pandas as pd
import plotly.graph_objects as go
from IPython.display import HTML
from plotly.offline import get_plotlyjs

from lpakit.plot.theme import PLOTLY, as_json
from lpakit.reports.words import paragraph

STYLE = """
body { font: 16px/1.5 system-ui, sans-serif; color: #222 }
body { max-width: 900px; margin: 1em auto; padding: 0 12px }
table { border-collapse: collapse; font-size: 14px; margin: 1em 0 }
th, td { padding: 3px 8px; text-align: left; vertical-align: top; border-bottom: 1px solid #ddd }
td { max-width: 36em; overflow-wrap: break-word }
@media (max-width: 560px) { table { font-size: 12px } th, td { padding: 3px } }
.figure { margin: 1.5em 0 }
.undrawn { padding: 1em; border: 1px dashed #777; background: #f5f5f5 }
"""
UNDRAWN = (
    "A figure belongs here, but this viewer has blocked the script that draws it. In JupyterLab, "
    "press “Trust HTML” at the top left. Or download this file, and open it in a browser. The "
    "tables need no script."
)
DRAW = """
for (const holder of document.querySelectorAll(".figure")) {
  const source = holder.querySelector("script").textContent;
  holder.replaceChildren();
  keepDrawn(holder, () => drawFigure(Plotly, holder, source));
  drawFigure(Plotly, holder, source);
}
"""


class Table(HTML):
    """A table in which text is never markup or mathematics.

    `paper` names the few columns that are exported, if not all. With none, the table is left out.
    """

    def __init__(self, rows: pd.DataFrame, name: str = "", paper: list[str] | None = None) -> None:
        html = rows.to_html(index=False, float_format="{:z.3f}".format, border=0, na_rep="")
        super().__init__(
            f'<div class="tex2jax_ignore mathjax_ignore" style="overflow-x:auto">{html}</div>'
        )
        self.for_paper, self.name = rows if paper is None else rows.filter(paper), name


def text(words: str) -> HTML:
    return HTML(paragraph(words, "margin:1em 0"))


def heading(words: str, level: int = 2) -> HTML:
    return HTML(f"<h{level}>{escape(words)}</h{level}>")


def page(title: str, parts: Iterable[Any]) -> bytes:
    """Each part is HTML as text or as an IPython object, or a figure or its JSON."""
    body = "\n".join(map(_html, parts))
    script = get_plotlyjs() + "\n" + (files("lpakit.plot") / "draw.js").read_text(encoding="utf-8")
    return (
        '<!DOCTYPE html><html lang="en"><head><meta charset="utf-8">'
        '<meta name="viewport" content="width=device-width, initial-scale=1">'
        f"<title>{escape(title)}</title><style>{STYLE}</style><script>{script}</script></head>"
        f"<body>{body}<script>{DRAW}</script></body></html>"
    ).encode()


def _html(part: Any) -> str:
    if not isinstance(part, go.Figure | dict):
        return part if isinstance(part, str) else part.data
    source = json.dumps(part if isinstance(part, dict) else as_json(part)).replace("<", "\\u003c")
    return (
        f'<div class="figure"><p class="undrawn">{UNDRAWN}</p>'
        f'<script type="application/json">{source}</script></div>'
    )


def report_page(notebook: Any) -> bytes:
    """The text and the outputs of an executed report.ipynb."""
    from mistune import html

    def parts() -> Iterator[Any]:
        for cell in notebook.cells:
            if cell.cell_type == "markdown":
                yield html(cell.source)
            for output in cell.get("outputs", []):
                shown = output.get("data", {})
                yield shown.get(PLOTLY) or shown.get("text/html", "")

    return page("Gradient alignment", parts())
