"""The model of a live lesson: choosing it, and what to show when it cannot serve."""

import gc
import inspect
from collections.abc import Callable, Iterator, Sequence
from functools import partial
from typing import Any

import ipywidgets as widgets
import plotly.graph_objects as go
import torch

from lpakit import plot
from lpakit.catalogue import MODELS, SMALL, short_name
from lpakit.errors import InputError, TooLarge
from lpakit.gradients.probe import GradientProbe
from lpakit.models import checkpoints, loading
from lpakit.models.memory import gb, ran_out
from lpakit.options import Options
from lpakit.reports.words import alert, paragraph
from lpakit.views.canvas import WithStill
from lpakit.views.controls import choice, textbox
from lpakit.views.explorer import Caption, Explorer, View, each_result, figure_of, labelled

UNASKED = 600_000_000  # the largest download that starts without a second click
LOAD, UNLOAD = "Load", "Unload it and load"
TYPED = "the name or folder that is typed below"
NO_MODEL = (
    "No model is loaded. This lesson needs SmolLM2-135M-Instruct, a single download of 0.3 GB from "
    "huggingface.co, or the folder of a model on this computer. Load one here, then run the cells "
    "below again. Until then they show stored results, marked as stored, in place of the live "
    "figures and their controls."
)
# A lesson wraps what it says of live controls in <span class="if-live">, which this hides.
OFFLINE = (
    "<style>.jp-Notebook:has(.lpakit-offline) .if-live { display: none }</style>"
    "<i class='lpakit-offline'></i>"
)


class ModelChooser(WithStill):
    """Holds the lesson's `probe`, which is None while no model could be loaded."""

    summary = "Model chooser: run the notebook to load a model."

    def __init__(self, name: str = SMALL) -> None:
        self.probe: GradientProbe | None = None
        self.loaded = widgets.Label(description="model")  # never shown: the explorers watch it
        offers = [(f"{short_name(model)}: {sizes}", model) for model, sizes in MODELS.items()]
        self.menu = choice("model", [*offers, (TYPED, "")], name if name in MODELS else "")
        self.typed = textbox("or any name or folder", "" if name in MODELS else name)
        self.limit = textbox("memory limit", "", 200)
        self.limit.placeholder = "such as 6GB"
        self.button = widgets.Button(button_style="primary", layout={"width": "auto"})
        self.status = widgets.HTML()

        self.button.on_click(self._load)
        for control in (self.menu, self.typed, self.limit):
            control.observe(self._chosen, "value")
        for box in (self.typed, self.limit):
            box.continuous_update = True  # so that the text has arrived by the time that Enter does
            box.on_msg(self._load_on_enter)
        row = widgets.HBox([self.typed, self.limit, self.button], layout={"flex_flow": "row wrap"})
        self.widget = widgets.VBox([self.menu, row, self.status])
        self._load()

    def _chosen(self, change: Any) -> None:
        """The last choice wins, and the menu always shows what Load will load."""
        self.button.description = LOAD
        if change.new and change.owner is self.typed:
            self.menu.value = ""
        elif change.new and change.owner is self.menu:
            self.typed.value = ""

    def _load_on_enter(self, _: object, content: dict[str, Any], __: object) -> None:
        if content.get("event") == "submit":
            self._load()

    def _load(self, _: object = None) -> None:
        name = self.menu.value or self.typed.value.strip()
        clicked, self.button.description = self.button.description, LOAD
        try:
            if clicked == UNLOAD:
                self._hold(None)
            self.status.value = paragraph(self._load_or_ask(name, clicked))
        except KeyboardInterrupt:
            self.status.value = self._state() + paragraph(f"Stopped loading {name}.")
        except Exception as error:
            self.status.value = self._state() + alert(error)
        _free_memory()
        self.keep_still()

    def _load_or_ask(self, name: str, clicked: str) -> str:
        """Load, or put a question on the button. The old model stays until the new one works."""
        if not name:
            raise InputError("Choose a model in the menu, or type a name or a folder.")
        limit = self.limit.value.strip() or None
        try:
            plan = loading.plan(name, Options(), memory_limit=limit)
            crowded = plan.streamed and not limit
        except TooLarge:
            if not self.probe:
                raise
            crowded = True
        if crowded and self.probe:
            self.button.description = UNLOAD
            return f"{name} does not fit in memory beside {name_of(self.probe)}, which is loaded."
        if plan.download > UNASKED and not clicked.startswith("Download"):
            self.button.description = f"Download {gb(plan.download)} and load"
            return f"{plan}. Click again to go ahead."

        self.status.value = paragraph(f"Loading {plan} … Interrupting the kernel stops it.")
        checkpoints.fetch(plan.checkpoint, progress=plan.download > UNASKED)
        self._hold(GradientProbe(name, memory_limit=limit, progress=False))
        streamed = f", and streams {gb(plan.streamed)} of its blocks" if plan.streamed else ""
        return f"{name} is loaded{streamed}. A figure's title names the model that it shows."

    def _hold(self, probe: GradientProbe | None) -> None:
        self.probe = probe
        self.loaded.value = ""  # the figures fade even if the same folder is loaded again
        self.loaded.value = name_of(probe) if probe else ""
        _free_memory()

    def _state(self) -> str:
        if self.probe:
            return paragraph(f"{name_of(self.probe)} is still loaded.")
        return OFFLINE + paragraph(NO_MODEL)

    def ready(self) -> bool:
        """Whether a model is loaded. If not, the cell that asks says so, and is not left blank."""
        if not self.probe:
            print("Skipped: this cell needs a model. Load one at the top of the lesson.")
        return bool(self.probe)

    def attempt(
        self,
        compute: Callable[..., Any],
        *arguments: Any,
        stored: Callable[[], Any] | None = None,
        stored_model: str = SMALL,
    ) -> Any:
        """`compute(probe, *arguments)`, for a cell that is no explorer.

        If no model is loaded, or the step does not fit in memory, the cell says so. The result is
        then that of `stored()`, or else None.
        """
        try:
            if self.ready():
                return list(self._results(compute, *arguments))[-1]
        except TooLarge as error:
            print(f"Skipped: {error}")
        if not stored:
            return None
        print(f"What follows is a stored result of {short_name(stored_model)}, not live.")
        return stored()

    def _results(self, compute: Callable[..., Any], /, *given: Any, **named: Any) -> Iterator[Any]:
        """The results of `compute` on the model. A lack of memory ends in `TooLarge`."""
        if not self.probe:
            raise InputError("No model is loaded. Load one at the top of the lesson.")
        try:
            yield from each_result(compute(self.probe, *given, **named))
            return
        except TooLarge as error:
            need = str(error)
        except (MemoryError, RuntimeError) as error:
            if not ran_out(error):
                raise
            need = (
                f"This step ran out of memory on {name_of(self.probe)} ({error!s:.200}). "
                "Load a smaller model, or this one with a lower memory limit."
            )
        # Only now is the first error gone, with the traceback that held the step's tensors.
        _free_memory()
        raise TooLarge(need)

    def live(
        self,
        compute: Callable[..., Any],
        draw: Callable[..., View] | None = None,
        *,
        stored: Callable[[], Any] | None = None,
        stored_model: str = SMALL,
        caption: Caption = None,
        watch: Sequence[widgets.ValueWidget] = (),
        **options_and_controls: Any,
    ) -> Explorer | go.Figure:
        """`explore` for `compute(probe, **values)`, on the loaded model, which the title names.

        `stored()` is a result of the same form, measured on `stored_model`. It is drawn, marked as
        stored, if there is no model, if the step does not fit in memory, or while it waits.
        """

        def present(result: Any) -> go.Figure:
            return labelled(figure_of(result, draw, caption), self.loaded.value)

        def stand_in() -> go.Figure:
            figure = figure_of(stored(), draw, caption)  # type: ignore[misc]
            return labelled(figure, f"Stored result of {short_name(stored_model)}, not live")

        if not self.probe and stored:
            return stand_in()
        if not self.probe:
            return plot.message("This figure needs a model. Load one at the top of the lesson.")
        on_the_model = partial(self._results, compute)
        vars(on_the_model)["__signature__"] = inspect.signature(partial(compute, None))
        explorer = Explorer(
            on_the_model,
            present,
            stored and stand_in,
            watch=[self.loaded, *watch],
            **options_and_controls,
        )
        explorer.needs_model = True
        return explorer

    def still(self) -> dict[str, Any]:
        note = "Run this cell to load a model, or to choose another."
        words = paragraph(note, "font-style:italic") if self.probe else self.status.value
        return {"text/html": words}


def name_of(probe: GradientProbe) -> str:
    """The model's name, for the title of a figure."""
    return short_name(probe.model.name_or_path)


def _free_memory() -> None:
    gc.collect()
    torch.cuda.empty_cache()
