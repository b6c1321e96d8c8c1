"""An explorer: the reader's function, a drawing of its result, and controls for its arguments."""

import inspect
from collections.abc import Callable, Iterator, Sequence
from functools import partial
from io import IOBase
from typing import Any, TypeAlias

import ipywidgets as widgets
import plotly.graph_objects as go
from IPython.display import display

from lpakit import plot
from lpakit.errors import InputError, TooLarge, collected_notices
from lpakit.plot.layout import caption_of, captioned, title_of, titled
from lpakit.plot.theme import PLOTLY, as_json
from lpakit.reports.words import alert, download_links, marked, paragraph
from lpakit.views.canvas import Canvas, WithStill
from lpakit.views.controls import SPACED, as_controls, set_value, setting
from lpakit.views.touch import Touch, touched
from lpakit.views.working import progress_in

View: TypeAlias = go.Figure | tuple[go.Figure, str]
Caption: TypeAlias = Callable[..., str] | str | None
REVIVE = "This is a saved picture. To bring the controls back, choose Run ▸ Run All Cells."


def explore(
    compute: Callable[..., Any],
    draw: Callable[..., View] | None = None,
    *,
    caption: Caption = None,
    stored: Callable[[], Any] | None = None,
    **options_and_controls: Any,
) -> "Explorer":
    """Show `draw(compute(**values of the controls))`, and draw again whenever a control moves.

    Controls are written as for `ipywidgets.interact`, and start at `compute`'s defaults. A tuple
    is spread over the arguments of a `draw` or a `caption` that needs several. If `compute`
    yields, each result is drawn as it comes.

    `click` or `drag` is a function of a point (x, y) in the figure's first panel. It returns a
    dict of new values for some controls, or None. On an axis of rows or columns it gets an index.
    Its further arguments, if named like controls, get their present values.

    With `button`, changes wait for a click. With `wait` the first drawing does too, and until then
    the result of `stored()` is shown, marked as stored. `download` names a CSV file that offers
    the tables in the result. `watch` lists controls elsewhere on the page that `compute` reads.
    """
    present = partial(figure_of, draw=draw, caption=caption)

    def stand_in() -> go.Figure:
        return labelled(present(stored()), "Stored result, not live")  # type: ignore[misc]

    return Explorer(compute, present, stored and stand_in, **options_and_controls)


def figure_of(result: Any, draw: Callable[..., View] | None, caption: Caption) -> go.Figure:
    """A result's figure, which carries its caption."""
    drawn_already = isinstance(result, tuple) and result and isinstance(result[0], go.Figure)
    view = result if drawn_already and not draw else _called(draw or plot.auto, result)
    figure, words = view if isinstance(view, tuple) else (view, None)
    if not isinstance(figure, go.Figure):
        raise InputError(
            f"The drawing function returned {figure!r:.60}. It must return a plotly figure."
        )
    if caption:
        words = _called(caption, result) if callable(caption) else caption
    return figure if words is None else captioned(figure, str(words))


def labelled(figure: go.Figure, source: str) -> go.Figure:
    """The figure, with a title that begins with what made it."""
    title = title_of(figure)
    if source in title:
        return figure
    return titled(figure, f"{source}: {title}" if title else source)


def each_result(results: Any) -> Iterator[Any]:
    """What a function yields, or the one thing that it returns."""
    return results if isinstance(results, Iterator) else iter([results])


def _called(function: Callable[..., Any], result: Any) -> Any:
    """`function(result)`, or `function(*result)` for a tuple if it needs several arguments."""
    spread = False
    if isinstance(result, tuple):
        try:
            inspect.signature(function).bind(result)
        except TypeError:
            spread = True
    return function(*result) if spread else function(result)


class Explorer(WithStill):
    """What `explore` returns: the `controls`, and the last `result`, `figure` and `error`."""

    summary = "Explorer: run the notebook to get its figure and controls."
    needs_model = False

    def __init__(
        self,
        compute: Callable[..., Any],
        present: Callable[[Any], go.Figure],
        stand_in: Callable[[], go.Figure] | None,
        /,
        *,
        click: Touch = None,
        drag: Touch = None,
        button: str | None = None,
        wait: bool = False,
        download: str | None = None,
        watch: Sequence[widgets.ValueWidget] = (),
        **controls: Any,
    ) -> None:
        if not isinstance(button or "", str) or not isinstance(download or "", str):
            raise InputError(
                'Give button a label and download a file name, such as "Run" and "results.csv".'
            )
        if click and drag:
            raise InputError("Give click or drag, and not both. A drag answers a click too.")
        self.compute, self.controls = as_controls(compute, controls)
        self.present, self.stand_in, self.on_touch = present, stand_in, click or drag
        self.wait, self.download, self.watch = wait, download, watch
        self.result: Any = None
        self.error: BaseException | None = None
        self.settings = ""  # the controls' values for which the figure was drawn
        self._drawn_for = self.values
        self._held = False
        self.canvas = Canvas("click" if click else "drag" if drag else "", self.touch)
        self._lay_out(button or ("Run" if wait else None))
        for control in self.controls.values():
            control.observe(self._moved, "value")
        for control in watch:
            control.observe(self._outdated, "value")

        if wait:
            self._show_stand_in()
            self._mark(paragraph(f"{self._invitation} to begin."))
        else:
            self._show(plot.message("There is no result for these settings."))
            self.redraw()
        if isinstance(self.error, KeyboardInterrupt):
            display(self)
        if self.error and not isinstance(self.error, InputError):
            raise self.error

    def _lay_out(self, button: str | None) -> None:
        self.caption = widgets.HTML()
        self.status = widgets.HTML()
        self.links = widgets.HTML()
        self.button = None
        self._invitation = f"Press {button}" if button else "Move a control or run the cell again"
        row = list(self.controls.values())
        if button:
            self.button = widgets.Button(description=button, button_style="primary", layout=SPACED)
            self.button.on_click(self.redraw)
            row.append(self.button)
        # A busy kernel hears no click, so canvas.js answers this button by interrupting the kernel.
        stop = widgets.Button(description="Stop").add_class("lpakit-stop")
        self.picture = widgets.VBox([self.canvas, self.caption, self.links])
        top = widgets.HBox([*row, stop], layout={"flex_flow": "row wrap"})
        self.widget = widgets.VBox([top, self.status, self.picture]).add_class("lpakit-explorer")

    @property
    def values(self) -> dict[str, Any]:
        """The controls' present values, by name."""
        return {name: control.value for name, control in self.controls.items()}

    def set(self, /, **values: Any) -> None:
        """Give several controls new values, and draw once."""
        self._held = True
        try:
            for name, value in values.items():
                set_value(self.controls[name], value)
        finally:
            self._held = False
        self.redraw()

    def touch(self, x: float, y: float) -> None:
        """Answer a click or a drag at a point of the first panel."""
        try:
            asked = touched(self.on_touch, self.figure, x, y, self.controls)
            if self.values | asked != self.values:
                self.set(**asked)
        except Exception as error:
            self.error = error
            self._mark(alert(error))

    def redraw(self, _: object = None) -> None:
        """Draw for the controls' present values. An error is shown, as ipywidgets only logs it."""
        self.error, self.result, self.links.value = None, None, ""
        inputs = [*self.watch, *self.controls.values()]
        settings = "; ".join(setting(each) for each in inputs if each.value is not None)
        slow = bool(self.button or self.needs_model)
        if slow:
            self._mark("", stale=True)
        drawn = False
        try:
            with collected_notices() as notices, progress_in(self.status, slow):
                for result in each_result(self.compute(**self.values)):
                    self.result = result
                    self._show(self.present(result), notices)
                    self.settings, self._drawn_for, drawn = settings, self.values, True
            if not drawn:
                raise InputError("The function yielded nothing for these settings.")
            self._mark("")
        except (Exception, KeyboardInterrupt) as error:
            self.error = error
            self._explain(error, drawn)
            if drawn:
                self.settings += "; PARTIAL: stopped before the end"
        if self.download:
            self.links.value = download_links(self.result, self.download, self.settings)
        self.keep_still()

    def _explain(self, error: BaseException, drawn: bool) -> None:
        """Say why the work ended, and what the figure now shows."""
        cause = alert(error)
        changed = [
            control
            for name, control in self.controls.items()
            if control.value is not self._drawn_for[name]
        ]
        if isinstance(error, KeyboardInterrupt):
            cause = marked("Stopped.", plot.ORANGE)
        elif len(changed) == 1 and _is_blank(changed[0]) and not isinstance(error, TooLarge):
            # The error speaks of rows and lists, where the reader has only emptied a box.
            cause += paragraph(f"The box “{changed[0].description}” is empty.")

        if drawn:
            self._mark(cause + paragraph("The figure shows only what was finished."))
        elif isinstance(error, TooLarge) and self.stand_in:
            self._show_stand_in()
            self._mark(cause + paragraph("The figure shows a stored result instead."))
        else:
            self._mark(cause + self._from_before(), stale=True)

    def _show(self, figure: go.Figure, notices: Sequence[str] = ()) -> None:
        self.figure = figure
        self.canvas.figure = figure.to_json()
        lines = [caption_of(figure), *dict.fromkeys(notices)]
        self.caption.value = paragraph("\n".join(filter(None, lines)))
        self.picture.remove_class("lpakit-stale")

    def _show_stand_in(self) -> None:
        self.settings = ""
        if self.stand_in:
            self._show(self.stand_in())
        else:
            self._show(plot.message(f"{self._invitation}, and the figure is drawn here."))

    def _mark(self, status: str, stale: bool = False) -> None:
        self.status.value = status
        (self.picture.add_class if stale else self.picture.remove_class)("lpakit-stale")

    def _from_before(self) -> str:
        if not self.settings:
            return ""
        return paragraph(f"The faded figure is from before ({self.settings}).")

    def _moved(self, change: Any) -> None:
        if self._held:
            return
        if self.button and not isinstance(change.new, IOBase):  # a file is as good as a click
            self._outdated(change)
        else:
            self.redraw()

    def _outdated(self, _: object) -> None:
        self.error = None  # its traceback would keep a replaced model in memory
        invitation = paragraph(f"{self._invitation} to draw for the present settings.")
        self._mark(invitation + self._from_before(), stale=True)

    def still(self) -> dict[str, Any]:
        """The last figure, with its caption and the settings that it was drawn for."""
        note = f"Drawn for {self.settings}. " if self.settings else ""
        if self.controls or self.button:
            note += REVIVE
        words = self.caption.value + paragraph(note, "font-size:90%;font-style:italic")
        return {PLOTLY: as_json(self.figure), "text/html": self.status.value + words}


def _is_blank(control: widgets.ValueWidget) -> bool:
    return isinstance(control, widgets.Text | widgets.Textarea) and not control.value.strip()
