"""The one look of every figure: Okabe-Ito colours, no background, and a grey that reads on light and dark."""

from html import escape
from typing import Any

import plotly.graph_objects as go
import plotly.io as pio

BLUE, ORANGE, GREEN, PINK, SKY, RED = "#0072B2", "#E69F00", "#009E73", "#CC79A7", "#56B4E9", "#D55E00"
GREY, FAINT = "#7A7A7A", "rgba(128,128,128,0.22)"
COLOURS = [BLUE, ORANGE, GREEN, PINK, SKY, RED]
# Zero is a translucent grey, which fades into either background. A small value keeps its sign's hue.
ZERO, PALE_RED, PALE_BLUE = "rgba(150,150,150,0.12)", "rgba(213,94,0,0.18)", "rgba(0,114,178,0.18)"
SIGNED = [[0.0, RED], [0.46, PALE_RED], [0.5, ZERO], [0.54, PALE_BLUE], [1.0, BLUE]]
UNSIGNED = [[0.0, ZERO], [0.08, PALE_BLUE], [1.0, BLUE]]
CONFIG = {"displaylogo": False, "showSendToCloud": False, "responsive": True}

_AXIS = {"gridcolor": FAINT, "zerolinecolor": GREY, "zerolinewidth": 1, "automargin": True}
_AXIS |= {"title": {"font": {"size": 13}, "standoff": 8}}
pio.templates["lpakit"] = go.layout.Template(
    layout={
        "paper_bgcolor": "rgba(0,0,0,0)",
        "plot_bgcolor": "rgba(0,0,0,0)",
        "font": {"color": GREY, "size": 13, "family": "system-ui, sans-serif"},
        "title": {"x": 0.01, "font": {"size": 15}},
        "colorway": COLOURS,
        "colorscale": {"diverging": SIGNED, "sequential": UNSIGNED},
        "xaxis": _AXIS,
        "yaxis": _AXIS,
        "margin": {"l": 60, "r": 20, "t": 50, "b": 50},
        "modebar": {"bgcolor": "rgba(0,0,0,0)", "color": GREY, "activecolor": BLUE},
        "hoverlabel": {"namelength": -1},
    }
)
pio.templates.default = "lpakit"
# The default renderer would embed 5 MB of JavaScript in every notebook.
pio.renderers.default = "plotly_mimetype"
pio.renderers["plotly_mimetype"].config = CONFIG


def figure(*traces: Any, height: int = 380, **layout: Any) -> go.Figure:
    """A themed figure of the given traces."""
    return go.Figure(list(traces), {"height": height, **layout})


def plain(text: object) -> str:
    """A user's text, made safe for a figure: plotly reads tags, and takes `$...$` and `%{...}` as markup."""
    return escape(str(text), quote=False).replace("$", "&#36;").replace("%{", "&#37;{")


def signed(value: float, digits: int = 2) -> str:
    """A number with its sign, and none on zero.

    >>> signed(0.5), signed(-1, 1), signed(-1e-9)
    ('+0.50', '−1.0', '0.00')
    """
    return f"{value:+.{digits}f}".replace("-", "−") if round(value, digits) else f"{0:.{digits}f}"
