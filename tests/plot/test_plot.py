"""The vocabulary of figures shows what it is given, and leaves plotly's settings alone."""

import subprocess
import sys

import nbformat
import numpy as np
import pandas as pd
import pytest
from nbconvert import HTMLExporter

from lpakit import InputError, plot

EVIL = "<b>$x$</b> %{y}"
MEANS = pd.DataFrame(
    {"mean": [0.5, 0.2], "low": [0.4, 0.0], "high": [0.7, 0.3]}, index=[EVIL, "007"]
)


def test_importing_and_drawing_changes_no_setting_of_plotly():
    program = """
import plotly.io as pio
renderer = pio.renderers["plotly_mimetype"]
settings = lambda: (pio.templates.default, pio.renderers.default, dict(renderer.config))
before = settings()
import lpakit
lpakit.plot.bars([1])._repr_mimebundle_()
assert settings() == before
"""
    subprocess.run([sys.executable, "-c", program], check=True)


def test_restyling_one_figure_leaves_the_next_as_it_was():
    before = plot.bars([1]).to_json()
    plot.bars([1]).layout.template.layout.font.size = 40
    assert plot.bars([1]).to_json() == before


@pytest.mark.parametrize(
    "draw",
    [
        lambda: plot.bars(MEANS, title=EVIL, x_title=EVIL),
        lambda: plot.checks(MEANS.low, [True, False]),
        lambda: plot.intervals(MEANS, guides={EVIL: 0}),
        lambda: plot.curves({EVIL: [1, 2]}, y_title=EVIL),
        lambda: plot.dots([1], [EVIL], groups=[EVIL], texts=[EVIL]),
        lambda: plot.histogram([1, np.nan], x_title=EVIL),
        lambda: plot.grid([[1]], [EVIL], [EVIL], text=[[EVIL]]),
        lambda: plot.table(pd.DataFrame({EVIL: [EVIL]})),
        lambda: plot.vectors({EVIL: (1, 0)}),
        lambda: plot.two_paths(1, 2, corners=[EVIL] * 3, edges=[EVIL] * 4),
        lambda: plot.row(plot.message(EVIL, title=EVIL), plot.bars([1]), title=EVIL),
    ],
)
def test_a_users_text_is_never_markup(draw):
    shown = str(draw().to_dict())
    assert "&lt;b&gt;&#36;x&#36;" in shown and "$x$" not in shown and "%{y}" not in shown


def test_intervals_reach_from_low_to_high():
    [dots] = plot.intervals(MEANS).data
    assert np.subtract(dots.x, dots.error_x.arrayminus) == pytest.approx(MEANS.low)
    assert np.add(dots.x, dots.error_x.array) == pytest.approx(MEANS.high)


def test_marks_follow_their_names_and_not_their_order():
    bars, marks, _ = plot.bars({"a": 1, "b": 2}, wanted={"b": 20, "a": 10}).data
    assert list(bars.x) == [1, 2] and list(marks.x) == [10, 20]


def test_a_histogram_counts_every_finite_value():
    assert plot.histogram([-1, 0, 1, np.nan], edges=np.linspace(-1, 1, 5)).data[0].y.tolist() == [
        1,
        0,
        1,
        1,
    ]


def test_a_row_gives_each_panel_its_own_axes_and_keeps_its_caption():
    figure = plot.row(plot.bars([1], title="left"), plot.two_paths(1, -1))
    assert {trace.xaxis for trace in figure.data} == {"x", "x2"}
    assert figure.layout.xaxis.domain[1] < figure.layout.xaxis2.domain[0]
    assert figure.layout.meta["caption"] == "The two paths end 2 apart."


@pytest.mark.parametrize(
    ("result", "kind"),
    [
        (3.5, "scatter"),
        (np.True_, "scatter"),
        ("words", "scatter"),
        ((1, 2), "bar"),
        ({"a": 1}, "bar"),
        (np.arange(50), "scatter"),
        (np.eye(3), "heatmap"),
        (np.ones((2, 3, 3)), "heatmap"),
        (MEANS, "table"),
    ],
)
def test_the_default_drawing_fits_the_result(result, kind):
    assert plot.auto(result).data[0].type == kind


@pytest.mark.parametrize(
    "result", [None, object(), [[1], [1, 2]], np.ones((2, 2, 2, 2)), np.array([1j])]
)
def test_a_result_with_no_default_drawing_is_refused_with_the_cure(result):
    with pytest.raises(InputError, match="drawing function"):
        plot.auto(result)


def test_no_value_is_drawn_in_anothers_place_or_dropped_unseen():
    holds = pd.Series({"b": False, "a": True})
    assert plot.checks({"a": 0, "b": 1}, holds).data[0].text == ("✓ holds", "✗ 1")
    assert plot.curves(pd.Series([3, 2, 1], [30, 20, 10]), at=15).data[1].y == (1.5,)
    assert plot.dots([1, 2, 3], [5.0, None, 1.0]).data[0].y[::2] == (5, 1)
    assert plot.dots([1, 2], ["a", None]).layout.yaxis.ticktext == ("a", "nan")
    assert [trace.x for trace in plot.dots([1, 2], [1, 2], groups=["a", None]).data] == [(1,), (2,)]
    assert (
        plot.histogram([-1, 0.5, np.nan], edges=[0, 1]).layout.title.text
        == "(1 value outside the bins)"
    )


def test_data_that_does_not_fit_is_answered_with_what_the_figure_draws():
    for draw in plot.bars, plot.curves, plot.grid, plot.histogram, plot.intervals, plot.module_map:
        with pytest.raises(
            InputError, match=f"plot.{draw.__name__} cannot draw this .* It draws: "
        ):
            draw(pd.DataFrame({"prompt": ["Rome is in"], "cosine": [0.9]}))
    with pytest.raises(InputError, match="Length"):
        plot.bars([1, 2], wanted=[1])


def test_a_series_is_a_table_and_a_format_may_have_a_sign():
    assert plot.table(MEANS.low.rename_axis("low")).data[0].cells.values[1] == ["0.400", "0.000"]
    assert list(plot.grid([[0.5, -1e-9]], text="+.1f").data[0].text[0]) == ["+0.5", "+0.0"]


@pytest.mark.parametrize(
    ("draw", "axis"),
    [
        (lambda x: plot.bars([x], limits=(-2, 2)), "xaxis"),
        (lambda x: plot.bars([0], predicted=[x], limits=(-2, 2)), "xaxis"),
        (lambda x: plot.intervals(MEANS.assign(low=x, high=x), limits=(-2, 2)), "xaxis"),
        (lambda x: plot.curves([0, x, np.nan], limits=(-2, 2)), "yaxis"),
        (lambda x: plot.dots([x], [0], limits=(-2, 2)), "xaxis"),
        (lambda x: plot.vectors({"v": (0, x)}, reach=2), "yaxis"),
        (
            lambda x: plot.overlay(plot.landscape(np.eye(2), 2), plot.vectors({"v": (x, 0)})),
            "xaxis",
        ),
    ],
)
def test_a_range_holds_still_and_never_hides_a_value(draw, axis):
    assert draw(1).layout[axis].range == (-2, 2)
    for value in (-7, 7):
        low, high = draw(value).layout[axis].range
        assert low < value < high and low <= -2 and high >= 2


def test_a_diamond_is_a_prediction_and_a_stroke_is_what_was_wanted_and_both_are_labelled():
    _, *marks, first, second = plot.bars([1], predicted=[2], wanted=[3]).data
    assert [(each.marker.symbol, each.x) for each in marks] == [
        ("diamond", (2,)),
        ("line-ns-open", (3,)),
    ]
    assert (first.x, second.x) == ((2,), (3,))
    assert "predicted" in first.text[0] and "wanted" in second.text[0]


@pytest.mark.parametrize(
    "draw",
    [
        lambda **more: plot.intervals(MEANS, limits=(0, 1), **more),
        lambda **more: plot.histogram([0.5, 0.9], **more),
        lambda **more: plot.curves({"rising": [0, 1]}, **more),
    ],
)
def test_what_logic_asks_is_a_green_line_with_its_name(draw):
    traces = draw(wanted=-1).data
    [line] = [
        each
        for each in traces
        if each.type == "scatter" and each.mode == "lines" and each.line.color == plot.GREEN
    ]
    assert {*line.x} == {-1} or {*line.y} == {-1}
    assert any("logic asks for −1" in (each.name, *(each.text or ())) for each in traces)


def test_nbconvert_exports_a_figure_and_not_the_word():
    cell = nbformat.v4.new_code_cell()
    shown = plot.bars({"a rare name": 1})._repr_mimebundle_()
    cell.outputs = [nbformat.v4.new_output("display_data", shown)]
    page, _ = HTMLExporter().from_notebook_node(nbformat.v4.new_notebook(cells=[cell]))
    assert "Plotly.newPlot" in page and "a rare name" in page
