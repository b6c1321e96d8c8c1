"""The older name of `plot.pair`."""

import pandas as pd
import plotly.graph_objects as go

from lpakit import plot


def pair_figure(row: pd.Series, title: str) -> go.Figure:
    return plot.pair(row, title=title)
