import numpy as np
import pandas as pd

from lpakit import plot
from lpakit.plot.cosines import in_bar


def texts(figure):
    return [trace.text[0] for trace in figure.data if trace.type == "scatter" and trace.text]


def test_two_models_are_never_pooled():
    results = pd.DataFrame({"model": ["a/one", "a/one", "b/two"], "cosine": [0.8, 1.0, -0.5]})
    figure = plot.alignment(results)
    assert [trace.y.sum() for trace in figure.data if trace.type == "bar"] == [2, 1]
    assert {"mean here: +0.90", "mean here: −0.50"} <= set(texts(figure))
    assert "two: The cosine is negative in 1 of 1 pair" in figure.layout.annotations[1].text


def test_the_orange_bar_holds_the_facts_that_in_bar_picks():
    cosines = pd.Series([*np.random.default_rng(0).uniform(-1, 1, 300), 1 + 1e-7, -1, np.nan])
    for chosen in -1.05, -0.3, 0.875, 1:
        bars = plot.alignment(cosines.to_frame("cosine"), chosen=chosen).data[0]
        orange = bars.marker.color.index(plot.ORANGE)
        assert bars.y.sum() == 302 and bars.y[orange] == in_bar(cosines, chosen).sum()
        assert (cosines[in_bar(cosines, chosen)] - bars.x[orange]).abs().max() < 0.02501


def test_only_what_logic_asks_is_a_line_and_it_is_clear_of_the_axis():
    figure = plot.alignment(pd.DataFrame({"cosine": [1.0]}), {"paper": 0.85})
    lines = [trace.x for trace in figure.data[1:] if trace.mode == "lines"]
    assert lines == [(-1, -1)] and figure.layout.xaxis.range[0] < -1.05


def test_ripples_mark_the_side_that_logic_asks_for():
    rows = pd.DataFrame({"query": ["a", "b", "c"], "actual": [1.0, 0.8, 0.1]})
    figure = plot.ripples(rows, {"a": "should rise", "b": "should fall"})
    rise, fall = (trace.x for trace in figure.data[1:] if trace.fill)
    assert min(rise) == 0 == max(fall) and max(rise) > 1 and min(fall) < -1
