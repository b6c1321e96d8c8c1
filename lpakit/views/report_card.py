"""The picture of what `check_slp` found, for a toy or for a language model."""

import plotly.graph_objects as go

from lpakit.algebra import SLPReport
from lpakit.views.panels import Panel, arrange
from lpakit.views.theme import BLUE, GREEN, GREY, RED, plain

_SYMMETRIES = {
    ("odd", "even"): "<b>NOT flips it,<br>converse keeps it</b>",
    ("odd", "odd"): "NOT flips it,<br>converse flips it",
    ("even", "even"): "NOT keeps it,<br>converse keeps it",
    ("even", "odd"): "NOT keeps it,<br>converse flips it",
}


def report_card(report: SLPReport, name: str = "") -> go.Figure:
    """The three conditions of SLP with their errors, beside the share of the gradients in each symmetry."""
    conditions = {
        "negation<br>φ(¬q) = −φ(q)": report.negation,
        "converse<br>φ(rev q) = φ(q)": report.converse,
        f"independence<br>rank {report.rank} of {report.families}": report.independence,
    }
    bars = {"type": "bar", "orientation": "h", "textposition": "outside", "cliponaxis": False}
    errors = {
        **bars,
        "y": list(conditions),
        "x": [condition.error for condition in conditions.values()],
        "text": ["✓ holds" if c.holds else f"✗ {c.error:.2g}" for c in conditions.values()],
        "textfont": {"color": [GREEN if c.holds else RED for c in conditions.values()], "size": 14},
        "hovertext": ["" if c.holds else f"most at {plain(c.where)}" for c in conditions.values()],
        "hoverinfo": "text",
        "marker": {"color": [GREEN if c.holds else RED for c in conditions.values()]},
    }
    values = [report.shares[symmetry] for symmetry in _SYMMETRIES]
    shares = {
        **bars,
        "y": list(_SYMMETRIES.values()),
        "x": values,
        "text": [f"{value:.1%}" if 0.0005 < value < 0.01 else f"{value:.0%}" for value in values],
        "marker": {"color": [BLUE, GREY, GREY, GREY]},
        "hoverinfo": "x",
    }
    ticks = ["0", "25%<br>(chance)", "50%", "75%", "100%<br>(SLP)"]
    axis = {"range": [0, 1.25], "tickvals": [0, 0.25, 0.5, 0.75, 1]}
    down = {"autorange": "reversed", "showgrid": False, "ticklabelstandoff": 6}
    verdict = "SLP holds" if report.holds else "SLP fails"
    return arrange(
        [
            Panel(
                f"{plain(name)}: {verdict}" if name else verdict,
                [errors],
                {**axis, "title": "error (0 is exact, 1 is worst)"},
                down,
            ),
            Panel(
                "The gradients, split by symmetry",
                [shares],
                {**axis, "ticktext": ticks, "tickangle": 0, "title": "share of squared length"},
                down,
            ),
        ],
        height=340,
        gap=0.2,
    )
