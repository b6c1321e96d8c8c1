"""A small vocabulary of figures. Arrays or tables go in, and a plotly figure comes out.

Nothing here loads data, runs a model or decides a result. Titles and names are never markup.
"""

from lpakit.plot.charts import bars, checks, curves, dots, histogram, intervals
from lpakit.plot.cosines import alignment, angle, in_bar, module_map, report_card, ripples
from lpakit.plot.diagrams import landscape, two_paths, vectors, wires
from lpakit.plot.layout import captioned, column, overlay, row
from lpakit.plot.tables import auto, grid, grids, message, table
from lpakit.plot.theme import (
    BLUE,
    FAINT,
    GREEN,
    GREY,
    ORANGE,
    PINK,
    SKY,
    VERMILION,
    counted,
    percent,
    signed,
)

__all__ = [
    "alignment",
    "angle",
    "auto",
    "bars",
    "captioned",
    "checks",
    "column",
    "counted",
    "curves",
    "dots",
    "grid",
    "grids",
    "histogram",
    "in_bar",
    "intervals",
    "landscape",
    "message",
    "module_map",
    "overlay",
    "percent",
    "report_card",
    "ripples",
    "row",
    "signed",
    "table",
    "two_paths",
    "vectors",
    "wires",
    "BLUE",
    "FAINT",
    "GREEN",
    "GREY",
    "ORANGE",
    "PINK",
    "SKY",
    "VERMILION",
]
