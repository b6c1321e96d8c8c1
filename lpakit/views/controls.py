"""Labelled controls for an explorer, and the short ways of writing them."""

import inspect
from collections.abc import Callable
from functools import partial
from textwrap import shorten
from typing import Any

import ipywidgets as widgets
import numpy as np
from traitlets import TraitError

from lpakit.errors import InputError

_STYLE = {"description_width": "initial"}
SPACED = {"width": "auto", "max_width": "100%", "margin": "2px 24px 2px 0"}


def as_controls(
    compute: Callable[..., Any], written: dict[str, Any]
) -> tuple[Callable[..., Any], dict[str, widgets.ValueWidget]]:
    """`compute` with its `fixed` arguments filled in, and a widget for each of the others."""
    signature = inspect.signature(compute)
    try:
        signature.bind(**written)
    except TypeError as error:
        raise InputError(
            f"The controls do not fit the function: {error}. Give one for each of its arguments."
        ) from None
    defaults = {name: parameter.default for name, parameter in signature.parameters.items()}
    controls = {}
    for name, each in written.items():
        if isinstance(each, widgets.fixed):
            compute = partial(compute, **{name: each.value})
        else:
            controls[name] = _control(name, each, defaults.get(name, signature.empty))
    return compute, controls


def _control(name: str, written: Any, start: Any) -> widgets.ValueWidget:
    """A widget for a range, a list, a bool, a string or a widget, at `start` if it can be."""
    label = name.replace("_", " ")
    if isinstance(written, widgets.ValueWidget):
        written.description = getattr(written, "description", "") or label
        return written
    if isinstance(written, dict):
        written = list(written.items())
    try:
        control = widgets.interactive.widget_from_abbrev(written, start)
    except (TypeError, ValueError, TraitError):
        control = None
    if control is None:
        raise InputError(
            f"{name}={written!r:.60} is no control. Write a range such as (0.0, 1.0), "
            "a list of choices, True or False, a string, or a widget."
        )
    if isinstance(control, widgets.FloatSlider) and np.size(written) < 3:
        control.step = min(control.step, (control.max - control.min) / 10)
    if isinstance(control, widgets.FloatSlider | widgets.IntSlider):
        return slider(label, control.min, control.max, control.value, control.step)
    if isinstance(control, widgets.Checkbox):
        return toggle(label, control.value)
    if isinstance(control, widgets.Text):
        return textbox(label, control.value)
    return choice(label, control.options, control.value)


def set_value(control: widgets.ValueWidget, value: Any) -> None:
    """Set a control so that the browser sends nothing back.

    A continuous slider would return the value with a rounding error, and cause a second redraw.
    """
    continuous = getattr(control, "continuous_update", False)
    control.continuous_update = False
    try:
        control.value = value
    finally:
        control.continuous_update = continuous


def setting(control: widgets.ValueWidget) -> str:
    """A control and its value, in words."""
    value = getattr(control, "label", None) or control.value
    if isinstance(value, bool):
        value = "yes" if value else "no"
    words = f"{value:g}" if isinstance(value, float) else str(getattr(value, "name", value))
    return f"{control.description}: {shorten(words, 80, placeholder='…')}"


def slider(label: str, low: float, high: float, value: float, step: float = 1) -> widgets.Widget:
    """A labelled slider, of whole numbers if all its numbers are whole."""
    whole = all(isinstance(number, int) for number in (low, high, value, step))
    kind = widgets.IntSlider if whole else widgets.FloatSlider
    layout = {**SPACED, "width": f"{230 + 7 * len(label)}px"}
    made = kind(value, min=low, max=high, step=step, description=label, style=_STYLE, layout=layout)
    if step < 0.01:
        made.readout_format = ".3g"
    return made


def choice(label: str, options: Any, value: Any = None) -> widgets.Dropdown:
    """A labelled menu of values, or of (name, value) pairs."""
    menu = widgets.Dropdown(options=options, description=label, style=_STYLE, layout=SPACED)
    if value is not None:
        menu.value = value
    return menu


def toggle(label: str, value: bool = False) -> widgets.Checkbox:
    """A labelled checkbox."""
    return widgets.Checkbox(value, description=label, indent=False, layout=SPACED)


def textbox(label: str, value: str, width: int = 420) -> widgets.Text:
    """A labelled line of text, which counts as changed on Enter or on leaving it."""
    layout = {**SPACED, "width": f"{width}px"}
    return widgets.Text(
        value, description=label, continuous_update=False, style=_STYLE, layout=layout
    )


def textarea(label: str, value: str, rows: int = 4) -> widgets.Textarea:
    """Labelled lines of text, which count as changed on leaving them."""
    layout = {**SPACED, "width": "640px"}
    return widgets.Textarea(
        value, description=label, rows=rows, continuous_update=False, style=_STYLE, layout=layout
    )
