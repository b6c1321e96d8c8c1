"""An explorer is a pure function from control values to a figure, plus this one wrapper."""

from collections.abc import Callable, Iterator
from functools import cache
from html import escape
from pathlib import Path
from typing import Any, TypeAlias

import anywidget
import ipywidgets as widgets
import plotly.graph_objects as go
import traitlets
from plotly.offline import get_plotlyjs

from lpakit.errors import InputError
from lpakit.views.theme import CONFIG, RED, figure

View: TypeAlias = go.Figure | tuple[go.Figure, str]
_STYLE = {"description_width": "initial"}
_SPACED = {"width": "auto", "margin": "2px 24px 2px 0"}


@cache
def _library() -> widgets.Widget:
    """A widget that is never shown: it carries plotly.js to the browser, once for each kernel."""
    return widgets.Label(get_plotlyjs())


class Canvas(anywidget.AnyWidget):
    """A figure that is replaced whole, in one message, without flicker.

    Plotly's own FigureWidget redraws once for each trace added or removed, and ships 5 MB with each copy.
    The figure travels in a hidden core widget, because an anywidget that takes over 2 s to start, as on a
    busy page, ignores every later message.
    """

    _esm = Path(__file__).with_name("canvas.js").read_text(encoding="utf-8")
    library = traitlets.Unicode().tag(sync=True)
    carrier = traitlets.Unicode().tag(sync=True)
    config = traitlets.Dict({**CONFIG, "displayModeBar": False}).tag(sync=True)

    def __init__(self) -> None:
        self._carrier = widgets.Label('{"data": [], "layout": {}}')
        super().__init__(library=_library().model_id, carrier=self._carrier.model_id)

    @property
    def figure(self) -> str:
        """As JSON."""
        return self._carrier.value

    @figure.setter
    def figure(self, text: str) -> None:
        self._carrier.value = text


class Explorer:
    """Shows `draw(**values of the controls)`, and draws again whenever a control moves.

    `draw` returns a figure, or a figure and a caption in plain text. It may also yield several, to show
    progress. With `button`, the controls wait for a click, which suits work that takes seconds.
    """

    def __init__(
        self,
        draw: Callable[..., View | Iterator[View]],
        /,
        *,
        button: str | None = None,
        **controls: widgets.ValueWidget,
    ) -> None:
        self.draw, self.controls = draw, controls
        self.figure = figure()
        self.error: Exception | None = None
        self.canvas = Canvas()
        self.caption = widgets.HTML()
        self.button: widgets.Button | None = None
        row = list(controls.values())
        if button:
            self.button = widgets.Button(description=button, button_style="primary", layout=_SPACED)
            self.button.on_click(self.redraw)
            row.append(self.button)
        else:
            for control in row:
                control.observe(self.redraw, "value")
        panel = widgets.HBox(row, layout={"flex_flow": "row wrap"})
        self.widget = widgets.VBox([panel, self.canvas, self.caption]).add_class("lpakit-explorer")
        self.redraw()
        if self.error and not isinstance(self.error, InputError):
            raise self.error

    def redraw(self, _: object = None) -> None:
        """Draw for the controls' present values. ipywidgets would only log an error, so it is shown here."""
        self.error = None
        try:
            views = self.draw(**{name: control.value for name, control in self.controls.items()})
            for view in views if isinstance(views, Iterator) else [views]:
                self.figure, caption = view if isinstance(view, tuple) else (view, "")
                self.canvas.figure = self.figure.to_json()
                self.caption.value = paragraph(caption)
        except Exception as error:
            self.error = error
            self.caption.value = alert(error)

    def _repr_mimebundle_(self, **kwargs: Any) -> dict[str, Any]:
        """The live widget, with a still figure for pages that have no kernel."""
        return {
            **self.figure._repr_mimebundle_(),
            **self.widget._repr_mimebundle_(**kwargs),
            "text/html": self.caption.value,
            "text/plain": "Explorer: run the notebook to get its figure and controls.",
        }


def paragraph(text: str, style: str = "") -> str:
    """Plain text as HTML, with its line breaks kept."""
    css = f"white-space:pre-wrap;line-height:1.45;{style}"
    return f'<div class="tex2jax_ignore mathjax_ignore" style="{css}">{escape(text)}</div>'


def alert(error: Exception) -> str:
    """An error as HTML, marked so that it stands out."""
    text = str(error) if isinstance(error, InputError) else f"{type(error).__name__}: {error}"
    return (
        f'<div class="lpakit-error">{paragraph(text, f"border-left:4px solid {RED};padding-left:8px")}</div>'
    )


def slider(label: str, low: float, high: float, value: float, step: float = 1, **more: Any) -> widgets.Widget:
    """A labelled slider, of whole numbers if all its numbers are whole."""
    whole = all(isinstance(number, int) for number in (low, high, value, step))
    kind = widgets.IntSlider if whole else widgets.FloatSlider
    layout = {**_SPACED, "width": f"{230 + 7 * len(label)}px"}
    return kind(value, min=low, max=high, step=step, description=label, style=_STYLE, layout=layout, **more)


def choice(label: str, options: Any, value: Any = None) -> widgets.Dropdown:
    """A labelled menu of values, or of (name, value) pairs."""
    menu = widgets.Dropdown(options=options, description=label, style=_STYLE, layout=_SPACED)
    if value is not None:
        menu.value = value
    return menu


def toggle(label: str, value: bool = False) -> widgets.Checkbox:
    """A labelled checkbox."""
    return widgets.Checkbox(value, description=label, indent=False, layout=_SPACED)


def textbox(label: str, value: str, width: int = 420) -> widgets.Text:
    """A labelled line of text, which counts as changed on Enter or on leaving it."""
    layout = {**_SPACED, "width": f"{width}px"}
    return widgets.Text(value, description=label, continuous_update=False, style=_STYLE, layout=layout)
