"""Numbers in rows and columns, and the drawing that an explorer falls back on."""

from collections.abc import Mapping, Sequence
from fractions import Fraction
from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike
from plotly.graph_objects import Figure

from lpakit.errors import InputError
from lpakit.plot.charts import bars, curves
from lpakit.plot.layout import captioned, column, drawing, named_axis, panel, sketch, titled
from lpakit.plot.marks import labels, line
from lpakit.plot.theme import (
    FAINT,
    GREEN,
    PAPER,
    SIGNED,
    ZERO,
    figure,
    ink,
    plain,
)

# Cells that carry text stay pale enough for it to be read.
_PALE = [[0.0, "rgba(213,94,0,0.5)"], [0.5, ZERO], [1.0, "rgba(0,114,178,0.48)"]]
MOST_ROWS = 40


@drawing
def grid(
    values: Any,
    rows: Sequence[object] | None = None,
    columns: Sequence[object] | None = None,
    *,
    text: ArrayLike | str | None = None,
    boxes: Sequence[Sequence[int]] = (),
    limit: float | None = None,
    square: bool = True,
    title: str = "",
    x_title: str = "",
    y_title: str = "",
    height: int = 340,
) -> Figure:
    """A matrix, blue where positive and orange where negative, in full colour at `limit`.

    A data frame brings its own `rows` and `columns`. `text` is an array to write in the cells, or
    a format such as ".2f". Each of `boxes` outlines some cells: (top, left, height, width).
    """
    if isinstance(values, pd.DataFrame):
        rows = list(values.index) if rows is None else rows
        columns = list(values.columns) if columns is None else columns
    z = np.asarray(values, dtype=float)
    limit = limit or np.abs(z[np.isfinite(z)]).max(initial=0) or 1
    gap = 2 if max(z.shape) <= 20 else 0
    cells = {
        "type": "heatmap",
        "z": z.astype("float32"),
        "zmin": -limit,
        "zmax": limit,
        "xgap": gap,
        "ygap": gap,
        "colorscale": SIGNED,
        "showscale": False,
        "hovertemplate": "%{z:.3~g}<extra></extra>",
    }
    traces = [cells]
    if isinstance(text, str):
        form = f"+z{text[1:]}" if text.startswith("+") else f"z{text}"
        text = [[format(x, form).replace("-", "−") for x in each] for each in z]
    if text is not None:
        cells["text"] = [list(map(plain, each)) for each in np.asarray(text)]
        cells |= {"texttemplate": "%{text}", "textfont": {"color": ink()}, "colorscale": _PALE}
    for top, left, tall, wide in boxes:
        corners = np.array([(0, 0), (wide, 0), (wide, tall), (0, tall), (0, 0)])
        traces.append(line(corners + (left - 0.5, top - 0.5), GREEN, 3))

    x = named_axis([] if columns is None else columns, x_title)
    y = named_axis([] if rows is None else rows, y_title)
    x |= {"tickfont": {"size": 11}, "range": [-0.5, z.shape[1] - 0.5], "autotickangles": [0, 90]}
    y |= {"tickfont": {"size": 11}, "range": [z.shape[0] - 0.5, -0.5]}
    return panel(traces, title, x, y, square=square, height=height)


@drawing
def grids(
    matrices: Mapping[str, ArrayLike],
    rows: Sequence[object] | None = None,
    columns: Sequence[object] | None = None,
    *,
    title: str = "",
    height: int = 260,
    **more: Any,
) -> Figure:
    """A `grid` for each named matrix, all on one colour scale, and four in a row at most."""
    largest = max(np.nanmax(np.abs(np.asarray(each, dtype=float))) for each in matrices.values())
    more["limit"] = max(largest, more.get("limit") or 0)
    panels = [grid(matrix, rows, columns, title=name, **more) for name, matrix in matrices.items()]
    lines = [panels[start : start + 4] for start in range(0, len(panels), 4)]
    return column(*lines, title=title, height=height)


def with_named_index(rows: pd.DataFrame) -> pd.DataFrame:
    """The table with its index as a column, unless that only numbers the rows."""
    numbered = rows.index.dtype.kind == "i" and not rows.index.name
    return rows if numbered else rows.reset_index(allow_duplicates=True)


@drawing
def table(rows: pd.DataFrame, *, title: str = "", digits: int = 3) -> Figure:
    """A table of a few columns. It shows its first 40 rows, and says so if there are more."""
    rows = pd.DataFrame(rows)
    shown = with_named_index(rows.head(MOST_ROWS))

    def cell(value: object) -> str:
        return plain(f"{value:z.{digits}f}" if isinstance(value, float) else value)

    look = {"align": "left", "line": {"color": FAINT}, "fill": {"color": PAPER}, "height": 26}
    cells = [[cell(value) for value in values] for _, values in shown.items()]
    trace = {
        "type": "table",
        "header": {"values": [f"<b>{plain(name)}</b>" for name in shown], **look},
        "cells": {"values": cells, **look},
        "columnwidth": [min(40, max([8, *map(len, each)])) for each in cells],
    }
    drawn = figure(trace, height=110 + 28 * len(shown), margin={"l": 5, "r": 5, "b": 5})
    if len(rows) > MOST_ROWS:
        captioned(drawn, f"The first {MOST_ROWS} of {len(rows):,} rows.")
    return titled(drawn, title)


def message(text: object, *, title: str = "", size: int = 15) -> Figure:
    """A few words or a number, in place of a picture."""
    words = plain(text, 36)
    trace = labels([(0, 0)], [words], textfont={"color": ink(), "size": size})
    return sketch(
        [trace], title, (-1, 1), (-1, 1), height=100 + 2 * size * (1 + words.count("<br>"))
    )


def auto(result: Any) -> Figure:
    """A plain drawing of a number, a text, an array, named numbers, named matrices or a table."""
    if isinstance(result, Figure):
        return result
    if isinstance(result, pd.DataFrame):
        numeric = all(kind.kind in "iuf" for kind in [*result.dtypes, result.index.dtype])
        return curves(result) if numeric and len(result) > 12 else table(result)
    if isinstance(result, str | Fraction):
        return message(result)
    named = isinstance(result, Mapping)
    numbers = as_numbers(list(result.values()) if named else result)
    if numbers is None or not numbers.size or numbers.ndim > 3:
        raise InputError(
            f"There is no ready drawing for {result!r:.60}. Return a number, an array or a table, "
            "or give explore a drawing function."
        )
    if numbers.ndim == 0:
        return message(f"{numbers:z.6g}" if numbers.dtype.kind == "f" else numbers, size=28)
    if numbers.ndim == 1:
        values = pd.Series(result if named or isinstance(result, pd.Series) else numbers)
        along_a_line = values.index.dtype.kind in "iuf" and len(values) > 12
        return curves(values) if along_a_line else bars(values)
    if numbers.ndim == 3:
        return grids(result if named else {str(n): each for n, each in enumerate(numbers)})
    if named:
        return curves(result)
    return grid(numbers, text=".3g" if max(numbers.shape) <= 8 else None)


def as_numbers(value: Any) -> Any:
    """A tensor, a list or a number as an array of real numbers. Anything else gives None."""
    try:
        array = np.asarray(value.tolist() if hasattr(value, "detach") else value)
    except (ValueError, RuntimeError):
        return None
    return array if array.dtype.kind in "biuf" else None
