"""From a point in a figure to new values of an explorer's controls."""

import inspect
from collections.abc import Callable
from typing import Any, TypeAlias

import ipywidgets as widgets
import numpy as np
import plotly.graph_objects as go

from lpakit.errors import InputError

Touch: TypeAlias = Callable[..., dict[str, Any] | None] | None


def touched(
    function: Any, figure: go.Figure, x: float, y: float, controls: dict[str, Any]
) -> dict[str, Any]:
    """The values that a click or drag function asks for at (x, y)."""
    further = list(inspect.signature(function).parameters)[2:]
    present = {name: controls[name].value for name in further if name in controls}
    asked = function(_along(figure.layout.xaxis, x), _along(figure.layout.yaxis, y), **present)
    if not isinstance(asked or {}, dict) or set(asked or {}) - set(controls):
        raise InputError(
            f"The click or drag function returned {asked!r:.60}. It must return None, or a dict "
            f"of new values for some of these controls: {', '.join(controls)}."
        )
    return {name: _on_a_step(controls[name], value) for name, value in (asked or {}).items()}


def _along(axis: Any, place: float) -> float:
    """On an axis of rows or columns, which ends half a row after the last, the nearest's index."""
    last = max(axis.range or [0]) - 0.5
    if axis.tickvals is None or last % 1 or min(axis.range) > -0.5 or axis.zeroline is not False:
        return place
    return round(np.clip(place, 0, last))


def _on_a_step(control: Any, value: Any) -> Any:
    """A slider takes the nearest value that the keyboard could give it."""
    if not isinstance(control, widgets.IntSlider | widgets.FloatSlider):
        return value
    steps = round((value - control.min) / control.step)
    return min(max(round(control.min + steps * control.step, 10), control.min), control.max)
