"""`explore`, from the kernel's side. test_browser.py has the reader's."""

import io
import re
import warnings
from base64 import b64decode

import ipywidgets as widgets
import pandas as pd
import pytest

from lpakit import InputError, Notice, explore, plot
from lpakit.views import progress, slider, textbox


def paths(length, sign=-1.0):
    return sign * length, sign**2 * length


def is_stale(explorer):
    return "lpakit-stale" in explorer.picture._dom_classes


def test_controls_are_written_as_for_interact_and_start_at_the_defaults():
    def compute(a, c, d, e, f, g, h, b=0.3):
        return a

    written = {
        "a": (0, 10),
        "b": (0.0, 1.0, 0.05),
        "c": ["x", "y"],
        "d": True,
        "e": "text",
        "f": {"one": 1},
    }
    controls = explore(compute, **written, g=slider("gee", 1, 3, 2), h=widgets.fixed(9)).controls
    values = {name: control.value for name, control in controls.items()}
    assert values == {"a": 5, "b": 0.3, "c": "x", "d": True, "e": "text", "f": 1, "g": 2}
    assert controls["b"].step == 0.05 and controls["g"].description == "gee"


def test_the_picture_and_its_caption_follow_the_readers_function():
    right = explore(paths, plot.two_paths, length=(0.0, 2.0), sign=(-1.0, 1.0))
    wrong = explore(lambda sign=-1.0: (sign, sign), plot.two_paths, sign=(-1.0, 1.0))
    assert "2 apart" in right.caption.value and "same place" in wrong.caption.value
    right.controls["sign"].value = 1
    assert right.result == (1, 1) and "same place" in right.caption.value


def test_a_tuple_is_passed_whole_to_a_drawing_of_one_argument():
    explorer = explore(
        paths, plot.bars, caption=lambda first, second: f"{first}|{second}", length=[2]
    )
    assert list(explorer.figure.data[0].x) == [-2, 2] and "-2.0|2.0" in explorer.caption.value


@pytest.mark.parametrize(
    ("controls", "cause"),
    [
        ({"lenght": (0, 1)}, "length"),
        ({"length": (1, 0)}, "no control"),
        ({"length": None}, "no control"),
    ],
)
def test_a_mistaken_control_is_named(controls, cause):
    with pytest.raises(InputError, match=cause):
        explore(paths, **controls)


def test_an_error_fades_the_old_figure_and_names_its_settings():
    explorer = explore(lambda x=1: 1 / x, x=(0, 2))
    explorer.controls["x"].value = 0
    assert (
        is_stale(explorer)
        and "ZeroDivisionError" in explorer.status.value
        and "x: 1" in explorer.status.value
    )
    explorer.controls["x"].value = 2
    assert not is_stale(explorer) and not explorer.status.value and explorer.result == 0.5


def test_slow_work_waits_for_its_button():
    calls = []
    explorer = explore(lambda x=1: calls.append(x) or x, button="Go", wait=True, x=(0, 2))
    explorer.controls["x"].value = 2
    assert calls == [] and "Press Go" in explorer.status.value
    explorer.button.click()
    assert calls == [2] and not is_stale(explorer) and not explorer.status.value


def test_an_interrupt_keeps_the_finished_rows_for_download():
    def rows(stop=False):
        yield pd.DataFrame({"text": ["=1+1"]})
        if stop:
            raise KeyboardInterrupt

    explorer = explore(rows, download="rows.csv", stop=False)
    explorer.controls["stop"].value = True
    content = b64decode(re.search(r'base64,([^"]*)', explorer.links.value)[1])
    assert "PARTIAL" in pd.read_csv(io.BytesIO(content)).made_with[0]
    assert "Stopped" in explorer.status.value and list(pd.read_csv(io.BytesIO(content)).text) == [
        "'=1+1"
    ]


def test_a_notice_joins_the_caption():
    explorer = explore(lambda: warnings.warn("Not <quite>.", Notice, stacklevel=1) or 1)
    assert "Not &lt;quite&gt;." in explorer.caption.value


def test_a_function_that_yields_nothing_leaves_the_old_figure_faded():
    explorer = explore(lambda count=2: iter(range(count)), count=(0, 3))
    explorer.controls["count"].value = 0
    assert is_stale(explorer) and "yielded nothing" in explorer.status.value


def test_a_caption_may_be_given_as_it_is_and_a_button_needs_a_label():
    assert "Words" in explore(paths, length=2, caption="Words").caption.value
    assert "2.0" in explore(paths, length=2, caption=lambda ends: ends[1]).caption.value
    with pytest.raises(InputError, match="a label"):
        explore(paths, length=2, button=True)


def test_a_waiting_explorer_shows_its_stored_result_as_stored_or_else_plain_words():
    explorer = explore(lambda: 1, wait=True, stored=lambda: 7)
    assert explorer.figure.layout.title.text == "Stored result, not live"
    assert explorer.figure.data[0].text == ("7",) and explorer.result is None
    explorer.button.click()
    assert not explorer.figure.layout.title.text and explorer.result == 1
    assert "Press Run" in explore(lambda: 1, wait=True).figure.data[0].text[0]


def test_a_result_fades_when_a_watched_control_moves_and_its_file_says_what_made_it():
    box = textbox("text", "one")
    explorer = explore(
        lambda editor: pd.DataFrame({"text": [box.value]}),
        download="rows.csv",
        watch=[box],
        editor=["ROME", "LoRA"],
    )
    box.value = "two"
    assert is_stale(explorer) and "text: one" in explorer.status.value
    content = b64decode(re.search(r'base64,([^"]*)', explorer.links.value)[1])
    assert list(pd.read_csv(io.BytesIO(content)).made_with) == ["text: one; editor: ROME"]


def test_an_emptied_box_is_named_as_the_reader_sees_it():
    explorer = explore(lambda new_target, note: new_target[0], new_target="Rome", note="")
    explorer.controls["new_target"].value = ""
    assert "The box “new target” is empty" in explorer.status.value


def test_work_behind_a_button_shows_its_progress():
    def work():
        progress("Step 1 of 4.", 0.25)
        return explorer.status.value

    explorer = explore(work, wait=True)
    explorer.button.click()
    assert all(part in explorer.result for part in ("Step 1 of 4", 'value="0.25"'))
    assert not explorer.status.value


def test_a_drag_sets_several_sliders_on_their_steps_with_one_redraw():
    calls = []

    def arrow(across=0.0, up=0):
        calls.append((across, up))
        return {"tip": (across, up)}

    explorer = explore(
        arrow,
        plot.vectors,
        drag=lambda x, y: {"across": x, "up": y},
        across=(-1.0, 1.0, 0.1),
        up=(-3, 3),
    )
    explorer.touch(0.27, 1.8)
    explorer.touch(0.31, 2.2)  # the same steps
    explorer.touch(9, -9)
    assert calls == [(0, 0), (0.3, 2), (1, -3)]


def test_a_click_in_a_grid_gets_indices_and_the_present_value_of_a_control():
    explorer = explore(
        lambda cells: [[1, 2, 3], [4, 5, 6]],
        click=lambda column, row, cells: {"cells": f"{cells}({row}, {column})"},
        cells="",
    )
    explorer.touch(1.7, 0.4)
    explorer.touch(-0.5, 1.5)
    assert explorer.controls["cells"].value == "(0, 2)(1, 0)"


@pytest.mark.parametrize(
    ("click", "cause"),
    [
        (lambda x, y: {"lenght": x}, "these controls: length"),
        (lambda x, y: x, "must return None, or a dict"),
        (lambda x, y: 1 / 0, "ZeroDivisionError"),
    ],
)
def test_a_faulty_click_function_is_explained(click, cause):
    explorer = explore(paths, click=click, length=(0, 2))
    explorer.touch(1, 1)
    assert cause in explorer.status.value and explorer.result == (-1, 1)


def test_an_error_in_a_drawing_of_several_arguments_stands_alone():
    with pytest.raises(ZeroDivisionError) as raised:
        explore(paths, lambda first, second: 1 / 0, length=1)
    assert raised.value.__context__ is None


def test_an_empty_box_is_not_blamed_for_a_fault_in_another():
    explorer = explore(lambda note, number: int(number), note="optional", number="1")
    explorer.controls["note"].value = ""
    explorer.controls["number"].value = "one"
    assert "invalid literal" in explorer.status.value and "empty" not in explorer.status.value
