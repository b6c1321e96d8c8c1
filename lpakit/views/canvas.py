"""Where an explorer's figure is shown: live on a canvas, and as a still once the kernel is gone."""

import os
import sys
from collections.abc import Callable
from functools import cache
from pathlib import Path
from threading import Timer
from typing import Any
from uuid import uuid4

import anywidget
import ipywidgets as widgets
import traitlets
from IPython.display import display
from plotly.offline import get_plotlyjs

from lpakit.plot.theme import PLOTLY, bundle

WIDGET = "application/vnd.jupyter.widget-view+json"
_SCRIPTS = [Path(__file__).parents[1] / "plot" / "draw.js", Path(__file__).with_name("canvas.js")]
# JupyterLab shows an error for a saved widget whatever else its output holds. So the still has
# outputs of its own after the widget's, and these rules show one or the other.
_LIVE = ".jp-OutputArea-child:has(.lpakit-widget:not(.jupyter-widgets-disconnected))"
_RULES = f"""<style>
{_LIVE} + .jp-OutputArea-child:has(.lpakit-still),
{_LIVE} + .jp-OutputArea-child:has(+ .jp-OutputArea-child .lpakit-still.of-figure),
{_LIVE} + * + .jp-OutputArea-child:has(.lpakit-still.of-figure),
.jp-OutputArea-child:has(+ * .lpakit-still.alone):not({_LIVE}),
.jp-OutputArea-child:has(+ * + * .lpakit-still.of-figure):not({_LIVE})
{{ display: none !important }}
</style>"""


class _Painter(anywidget.AnyWidget):
    """Runs canvas.js in each canvas. On Colab, making it switches on the custom widget manager."""

    _esm = "".join(path.read_text(encoding="utf-8") for path in _SCRIPTS)
    _css = """
        .lpakit-stale { opacity: 0.25 }
        .lpakit-working { display: flex; align-items: center; gap: 12px }
        .lpakit-explorer .lpakit-stop { width: auto; flex: none; display: none }
        .lpakit-explorer:has(.lpakit-can-stop):has(.lpakit-working) .lpakit-stop { display: block }
        .lpakit-explorer:has(.lpakit-working) .mod-primary { opacity: 0.4 }
    """
    library = traitlets.Unicode().tag(sync=True)


@cache
def _painter() -> _Painter:
    """One for each kernel, with a widget that is never shown and carries plotly.js."""
    return _Painter(library=widgets.Label(get_plotlyjs()).model_id)


class Canvas(widgets.VBox):
    """A figure that is replaced whole, in one message, without flicker.

    Plotly's own FigureWidget redraws once for each trace added or removed, and ships 5 MB with each
    copy. An anywidget that takes over 2 s to start, as on a busy page, logs an error and ignores
    every later message. So all canvases share one, and messages go through a hidden core widget.
    """

    def __init__(self, gesture: str, touch: Callable[[float, float], None]) -> None:
        super().__init__([_painter()])
        self.gesture = gesture  # "click", "drag" or ""
        self._carrier = widgets.Label('{"data": [], "layout": {"height": 10}}', description=gesture)
        self.add_class(f"lpakit-carrier-{self._carrier.model_id}")

        def answer(_: object, message: dict[str, Any], __: object) -> None:
            try:
                touch(*message["point"])
            finally:  # canvas.js holds back the next point of a drag until this changes
                self._carrier.placeholder = uuid4().hex

        self._carrier.on_msg(answer)

    @property
    def figure(self) -> str:
        """As JSON."""
        return self._carrier.value

    @figure.setter
    def figure(self, text: str) -> None:
        self._carrier.value = text


class WithStill:
    """A `widget` whose saved output shows without a kernel, as `still()`: HTML, maybe a figure."""

    widget: widgets.Widget
    summary: str
    _shown: tuple[list[Any], ...] = ()
    _timer: Timer | None = None

    def still(self) -> dict[str, Any]:
        raise NotImplementedError

    def _ipython_display_(self) -> None:
        # Written out, since ipywidgets 7 has no `_repr_mimebundle_`.
        view = {"version_major": 2, "version_minor": 0, "model_id": self.widget.model_id}
        live = {WIDGET: view, "text/plain": self.summary}
        if "google.colab" in sys.modules:
            display(live, raw=True)
        elif "JPY_SESSION_NAME" in os.environ:  # set by Jupyter's server, and by no other front end
            self.widget.add_class("lpakit-widget")
            display(live, raw=True)
            self._shown += ([display(each, raw=True, display_id=True) for each in self._outputs()],)
        else:  # the widget comes first, since VS Code takes the first type that it knows
            display(live | self.still(), raw=True)

    def _outputs(self) -> list[dict[str, Any]]:
        figure = self.still()
        words = figure.pop("text/html")
        kind = "of-figure" if figure else "alone"
        html = {"text/html": f'{_RULES}<div class="lpakit-still {kind}">{words}</div>'}
        return [bundle(figure[PLOTLY]), html] if figure else [html]

    def keep_still(self) -> None:
        """Bring the saved still up to date, once the controls have come to rest."""

        def update() -> None:
            for handles in self._shown:
                for handle, output in zip(handles, self._outputs(), strict=True):
                    handle.update(output, raw=True)

        if self._timer:
            self._timer.cancel()
        if self._shown:
            self._timer = Timer(1, update)  # drawing it takes the browser as long as a redraw
            self._timer.start()
