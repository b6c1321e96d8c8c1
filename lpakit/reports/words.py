"""Text and tables as HTML, in which a user's words are never markup or mathematics."""

from base64 import b64encode
from collections.abc import Mapping
from html import escape
from typing import Any

import pandas as pd

from lpakit.errors import InputError
from lpakit.plot import VERMILION
from lpakit.plot.tables import with_named_index


def paragraph(text: str, style: str = "") -> str:
    """Plain text as HTML, with its line breaks kept."""
    css = f"white-space:pre-wrap;overflow-wrap:anywhere;line-height:1.45;{style}"
    return f'<div class="tex2jax_ignore mathjax_ignore" style="{css}">{escape(text)}</div>'


def marked(text: str, colour: str) -> str:
    """A paragraph with a coloured bar beside it."""
    return paragraph(text, f"border-left:4px solid {colour};padding:2px 8px")


def alert(error: BaseException) -> str:
    """An error as HTML, marked so that it stands out."""
    text = str(error) if isinstance(error, InputError) else f"{type(error).__name__}: {error}"
    return f'<div class="lpakit-error">{marked(text, VERMILION)}</div>'


def download_links(result: Any, name: str, made_with: str = "") -> str:
    """A link to a CSV file for a table, or for each table in a dict or a tuple.

    `made_with` fills a last column, so that the file says what made it.
    """
    from lpakit.spreadsheet import to_csv

    stem = name.removesuffix(".csv")
    if isinstance(result, tuple):
        tables = [part for part in result if isinstance(part, pd.DataFrame)]
        result = tables[0] if len(tables) == 1 else dict(enumerate(tables, 1))
    if isinstance(result, Mapping):
        return "".join(download_links(result[key], f"{stem}-{key}", made_with) for key in result)
    if not isinstance(result, pd.DataFrame):
        return ""
    table = with_named_index(result)
    if made_with:
        table = table.assign(made_with=made_with)
    address = "data:text/csv;base64," + b64encode(to_csv(table)).decode()
    name = escape(f"{stem}.csv")
    style = "color:var(--jp-content-link-color);margin-right:16px"
    return f'<a download="{name}" href="{address}" style="{style}">Download {name}</a>'
