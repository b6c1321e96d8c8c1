"""An explorer's figures over a grid of control values, as scripts for a page with no server."""

import inspect
import json
import math
import time
from itertools import product
from pathlib import Path
from typing import Any

import ipywidgets as widgets
import numpy as np

from lpakit.errors import InputError
from lpakit.views import Explorer
from lpakit.views.touch import touched
from tests.lesson_audit import across, explorers

SECONDS_A_STATE = 0.15  # a slower explorer gets fewer states
STILL = "A still picture. This figure needs {}, so its controls work only in JupyterLab."
UNTOUCHABLE = (
    "On this page, use the controls. Clicking and dragging in this figure need JupyterLab."
)
SPOTS = 60  # along each axis of a figure that can be touched


def all_values(control: Any) -> list[tuple[str, Any]] | None:
    """Each value that a slider, a menu or a box can take, with its label. Others give None."""
    if isinstance(control, widgets.Checkbox):
        return [("no", False), ("yes", True)]
    if hasattr(control, "options") and not isinstance(control, widgets.SelectMultiple):
        return [
            (str(each[0]), each[1]) if isinstance(each, tuple) else (str(each), each)
            for each in control.options
        ]
    if not isinstance(control, widgets.IntSlider | widgets.FloatSlider | widgets.FloatLogSlider):
        return None
    values = np.arange(control.min, control.max + control.step / 2, control.step).round(10)
    if isinstance(control, widgets.FloatLogSlider):
        values = float(control.base) ** values
    values = sorted({*values[~np.isclose(values, control.value, atol=0)].tolist(), control.value})
    return [(f"{value:z.4g}".replace("-", "−"), value) for value in values]


def thinned(sizes: list[int], starts: list[int], sliding: list[bool], most: int) -> list[list[int]]:
    """Which of each control's values to keep, for about `most` states. Only sliders lose any.

    A slider keeps its start and its ends, and an odd number of even steps, so its middle too.

    >>> thinned([101, 2], [10, 0], [True, False], most=12)
    [[0, 10, 25, 50, 75, 100], [0, 1]]
    """

    def kept(count: int) -> list[list[int]]:
        return [
            sorted({start, *np.linspace(0, size - 1, count).round().astype(int).tolist()})
            if slides and size > count
            else list(range(size))
            for size, start, slides in zip(sizes, starts, sliding, strict=True)
        ]

    fitting = (count for count in range(41, 2, -2) if math.prod(map(len, kept(count))) <= most)
    return kept(next(fitting, 2))


def describe(explorer: Explorer, folder: Path, most: int) -> dict[str, Any]:
    """Writes a script for each state, and returns what the page needs to know of the controls."""
    controls = list(explorer.controls.values())
    options = [all_values(control) or [] for control in controls]
    drawn_for = f"Drawn for {explorer.settings}. " * bool(explorer.settings)
    if explorer.needs_model:
        return {"note": drawn_for + STILL.format("a live model")}
    if explorer.wait:  # every state would be a long run
        return {"note": drawn_for + STILL.format("a long computation")}
    if not all(options):
        return {"note": drawn_for + STILL.format("typed text")}
    starts = [
        getattr(control, "index", None)
        if hasattr(control, "options")
        else [v for _, v in values].index(control.value)
        for control, values in zip(controls, options, strict=True)
    ]
    kinds = [_kind(control) for control in controls]
    began = time.process_time()
    explorer.redraw()
    most = int(most * min(1, SECONDS_A_STATE / (time.process_time() - began)))
    grid = thinned(list(map(len, options)), starts, [kind == "slider" for kind in kinds], most)
    if math.prod(map(len, grid)) > 1100:
        raise ValueError(
            f"The menus and boxes of an explorer make too many states: {explorer.settings}"
        )
    kept_values = [[values[i][1] for i in kept] for values, kept in zip(options, grid, strict=True)]
    touch = touches(explorer, kept_values) if explorer.on_touch else {}
    folder.mkdir(parents=True)
    for number, state in enumerate(product(*grid)):
        chosen = zip(explorer.controls, options, state, strict=True)
        explorer.set(**{name: values[index][1] for name, values, index in chosen})
        if explorer.error and not isinstance(explorer.error, InputError):
            raise explorer.error
        figure = "null" if explorer.error else explorer.canvas.figure
        words = json.dumps(explorer.status.value if explorer.error else explorer.caption.value)
        script = f'lpakitState("{folder.name}/{number}", {figure}, {words});'
        (folder / f"{number}.js").write_text(script, encoding="utf-8")
    listed = [
        {
            "label": control.description,
            "kind": kind,
            "values": [values[i][0] for i in kept],
            "at": kept.index(start),
        }
        for control, kind, values, kept, start in zip(
            controls, kinds, options, grid, starts, strict=True
        )
    ]
    return {"states": folder.name, "controls": listed, **touch}


def touches(explorer: Explorer, kept: list[list[Any]]) -> dict[str, Any]:
    """For each spot of the first panel, the place among `kept` to which it moves each control."""
    figure, function = explorer.figure, explorer.on_touch
    axes = [figure.layout.xaxis, figure.layout.yaxis]
    reads_controls = set(list(inspect.signature(function).parameters)[2:]) & set(explorer.controls)
    if reads_controls or any(axis.type == "log" for axis in axes):
        return {"note": UNTOUCHABLE}

    def place(values: list[Any], value: Any) -> int:
        return (
            values.index(value)
            if value in values
            else int(np.abs(np.subtract(values, value)).argmin())
        )

    xs, ys = (across(figure, axis, SPOTS) for axis in "xy")
    moves = []
    for x, y in product(xs, ys):
        asked = touched(function, figure, x, y, explorer.controls)
        pairs = zip(explorer.controls, kept, strict=True)
        moves.append(
            [place(values, asked[name]) if name in asked else -1 for name, values in pairs]
        )
    gesture = explorer.canvas.gesture
    touch = {"gesture": gesture, "xs": xs, "ys": ys, "moves": moves}
    return {"touch": touch, "note": f"You can {gesture} in this figure."}


def _kind(control: Any) -> str:
    return (
        "box"
        if isinstance(control, widgets.Checkbox)
        else "slider"
        if "Slider" in type(control).__name__
        else "menu"
    )


def write_states(folder: str, stem: str, most: int) -> None:
    """Runs in a lesson's kernel, after its last cell. The index is keyed by widget."""
    index = {}
    for number, explorer in enumerate(explorers()):
        words = explorer.caption.value
        more = (
            describe(explorer, Path(folder, f"{stem}-{number}"), most) if explorer.controls else {}
        )
        index[explorer.widget.model_id] = {"words": words, **more}
    Path(folder, f"{stem}.json").write_text(json.dumps(index), encoding="utf-8")
