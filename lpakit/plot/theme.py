"""The one look of every figure, and how text gets into it."""

import json
import sys
import textwrap
from copy import deepcopy
from html import escape
from typing import Any

import plotly.graph_objects as go
from plotly.io import to_html
from plotly.offline import get_plotlyjs_version

# Okabe and Ito's colours, which colour-blind readers can tell apart.
COLOURS = ["#0072B2", "#E69F00", "#009E73", "#CC79A7", "#56B4E9", "#D55E00"]
BLUE, ORANGE, GREEN, PINK, SKY, VERMILION = COLOURS
GREY, FAINT = "#7A7A7A", "rgba(128,128,128,0.22)"
# No colour has a contrast of 4.5 to 1 on both white and black, so text has two versions of each.
_INKS = {
    GREY: ("#444445", "#DDDDDE"),
    BLUE: ("#00659F", "#6CBFF1"),
    ORANGE: ("#8F5F00", "#F2B53B"),
    GREEN: ("#007052", "#3FD0A5"),
    PINK: ("#9F4476", "#E7A3C9"),
    SKY: ("#1B6C9A", "#8FD1F6"),
    VERMILION: ("#A94700", "#FF9A4D"),
}
PAPER = "#FFFFFE"
ON_DARK = dict(_INKS.values()) | {PAPER: "rgba(0,0,0,0)"}  # draw.js's swaps on a dark page

# Zero is a translucent grey, which fades into either background. A small value keeps its hue.
ZERO = "rgba(150,150,150,0.12)"
SIGNED = [
    [0.0, VERMILION],
    [0.46, "rgba(213,94,0,0.18)"],
    [0.5, ZERO],
    [0.54, "rgba(0,114,178,0.18)"],
    [1.0, BLUE],
]
CONFIG = {"displayModeBar": False, "showSendToCloud": False, "responsive": True}
PLOTLY = "application/vnd.plotly.v1+json"


def ink(colour: str = GREY) -> str:
    """The version of a colour that is for text."""
    return _INKS.get(colour, (colour,))[0]


_TITLE = {"size": 15, "weight": 600}
_AXIS = {
    "gridcolor": FAINT,
    "zerolinecolor": GREY,
    "zerolinewidth": 1,
    "automargin": True,
    "fixedrange": True,
    "ticks": "",
    "ticklabelstandoff": 3,
    "title": {"font": {"size": 13}, "standoff": 8},
}
_TEMPLATE = go.layout.Template(
    layout={
        "paper_bgcolor": PAPER,
        "plot_bgcolor": "rgba(0,0,0,0)",
        "font": {"color": ink(), "size": 13, "family": "system-ui, sans-serif"},
        "title": {"x": 0.01, "y": 1, "yanchor": "top", "pad": {"t": 18}, "font": _TITLE},
        "colorway": COLOURS,
        "xaxis": _AXIS,
        "yaxis": _AXIS,
        "legend": {
            "orientation": "h",
            "x": 0.5,
            "xanchor": "center",
            "y": 0,
            "yref": "container",
        },
        "margin": {"l": 30, "r": 20, "t": 50, "b": 30},
        "hoverlabel": {"namelength": -1},
        "dragmode": False,  # a swipe scrolls the page
        "meta": {"dark": ON_DARK, "inks": _INKS},
    }
).to_plotly_json()


class Figure(go.Figure):
    """A plotly figure that shows itself without the global renderer, which is the user's to set."""

    def _repr_mimebundle_(self, *_: Any, **__: Any) -> dict[str, Any]:
        return bundle(as_json(self))

    def _ipython_display_(self) -> None:
        from IPython.display import display

        if "google.colab" in sys.modules:  # which has no viewer for plotly's own type
            self.show("colab", config=CONFIG)
        else:
            display(self._repr_mimebundle_(), raw=True)
        if isinstance(self.layout.meta, dict) and self.layout.meta.get("caption"):
            print(self.layout.meta["caption"])


def as_json(drawn: go.Figure) -> dict[str, Any]:
    """What a browser needs to draw a figure."""
    return {**json.loads(drawn.to_json()), "config": CONFIG}


def bundle(drawn: dict[str, Any]) -> dict[str, Any]:
    """A figure's JSON as a cell's output. nbconvert takes the HTML, which fetches plotly.js."""
    script = f"https://cdn.plot.ly/plotly-{get_plotlyjs_version()}.min.js"
    html = to_html(drawn, CONFIG, include_plotlyjs=script, full_html=False, validate=False)
    return {PLOTLY: drawn, "text/html": html, "text/plain": "Figure"}


def figure(*traces: Any, height: int = 380, **layout: Any) -> go.Figure:
    """A themed figure of the given traces."""
    drawn = Figure(list(traces), {"height": height, "template": {}, **layout})
    drawn._layout["template"] = deepcopy(_TEMPLATE)  # checking it again would take most of a redraw
    return drawn


def plain(text: object, width: int | None = None) -> str:
    """A user's text, made safe for plotly, which takes tags, `$...$` and `%{...}` as markup.

    >>> plain("<b>$5</b> a day", width=10)
    '&lt;b&gt;&#36;5&lt;/b&gt;<br>a day'
    """
    lines = str(text).split("\n")
    if width:
        lines = [
            part for line in lines for part in textwrap.wrap(line, width, break_on_hyphens=False)
        ]
    safe = (
        escape(line, quote=False).replace("$", "&#36;").replace("%{", "&#37;{") for line in lines
    )
    return "<br>".join(safe)


def signed(value: float, digits: int = 2) -> str:
    """A number with its sign, and none on zero.

    >>> signed(0.5), signed(-1, 1), signed(-1e-9)
    ('+0.50', '−1.0', '0.00')
    """
    return f"{value:+.{digits}f}".replace("-", "−") if round(value, digits) else f"{0:.{digits}f}"


def counted(number: int, one: str, many: str = "") -> str:
    """A number with its noun, in the singular or the plural.

    >>> counted(1, "pair"), counted(2, "pair"), counted(0, "family", "families")
    ('1 pair', '2 pairs', '0 families')
    """
    return f"{number:,} {one if number == 1 else many or one + 's'}"


def percent(probability: float) -> str:
    """A probability to two significant digits, so that a small one is never shown as zero.

    >>> [percent(each) for each in (0.00046, 0.123, 0.997, 0.0)]
    ['0.046%', '12%', 'over 99%', '0%']
    """
    if 0.995 <= probability < 1:
        return "over 99%"
    if 0 < probability < 1e-6:
        return "under 0.0001%"
    return f"{float(f'{100 * probability:.2g}'):g}%"
