"""The model of a live lesson: choosing it, and what to show when there is none."""

import gc
from collections.abc import Callable
from typing import Any, TypeVar
from weakref import WeakKeyDictionary

import ipywidgets as widgets
import plotly.graph_objects as go

from lpakit.catalogue import MODELS, SMALL, short_name
from lpakit.errors import InputError
from lpakit.gradients import loading
from lpakit.gradients.memory import gb
from lpakit.gradients.probe import GradientProbe
from lpakit.options import Options
from lpakit.views.explorer import Explorer, alert, choice, paragraph, textbox

T = TypeVar("T")
UNASKED = 600_000_000  # the largest download that starts without a second click
NO_MODEL = (
    "No model is loaded. This lesson needs SmolLM2-135M-Instruct, a single download of 0.3 GB from "
    "huggingface.co, or the folder of a model on this computer. Load one here, then run the cells below again. "
    "Until then they show stored results, marked as stored, in place of the live figures and their controls."
)


class ModelChooser:
    """Holds the lesson's `probe`, which is None while no model could be loaded."""

    def __init__(self, name: str = SMALL) -> None:
        self.probe: GradientProbe | None = None
        self._agreed = ""
        offers = [
            (
                f"{short_name(model)}: {e.download} GB download, {e.memory} GB memory ({e.streamed} streamed)",
                model,
            )
            for model, e in MODELS.items()
        ]
        self.menu = choice("model", offers)
        self.typed = textbox("or any name or folder", "" if name == SMALL else name)
        self.button = widgets.Button(description="Load", button_style="primary", layout={"width": "auto"})
        self.status = widgets.HTML()
        self.button.on_click(self._load)
        self.menu.observe(lambda _: setattr(self.typed, "value", ""), "value")
        for control in (self.menu, self.typed):
            control.observe(lambda _: setattr(self.button, "description", "Load"), "value")
        self.widget = widgets.VBox([self.menu, widgets.HBox([self.typed, self.button]), self.status])
        self._load()

    def _load(self, _: object = None) -> None:
        name = self.typed.value.strip() or self.menu.value
        try:
            plan = loading.plan(name, Options())
            if plan.download > UNASKED and self._agreed != name:
                self._agreed, self.button.description = name, f"Download {gb(plan.download)} and load"
                self.status.value = paragraph(f"{plan}. Click again to go ahead.")
                return
            self.status.value = paragraph(f"Loading {plan} …")
            self.probe = None
            gc.collect()
            self.probe = GradientProbe(name, progress=False)
            self.status.value = paragraph(
                f"{name} is loaded. A figure's title names the model that it shows."
            )
        except InputError as error:
            state = f"{name_of(self.probe)} is still loaded." if self.probe else NO_MODEL
            self.status.value = paragraph(state) + alert(error)
        self._agreed, self.button.description = "", "Load"

    def ready(self) -> bool:
        """Whether a model is loaded. If not, the cell that asks says so, and is not left blank."""
        if not self.probe:
            print("Skipped: this cell needs a model. Load one at the top of the lesson.")
        return bool(self.probe)

    def explore(
        self, draw: Callable[..., Any], stored: Callable[[], go.Figure], /, **controls: Any
    ) -> Explorer | go.Figure:
        """An explorer of `draw(probe, **values)` on whichever model is loaded, or else the `stored` figure."""
        if not self.probe:
            still = stored()
            return still.update_layout(title_text=f"Stored result, not live. {still.layout.title.text or ''}")

        def on_the_model(**values: Any) -> Any:
            if not self.probe:
                raise InputError("No model is loaded. Load one at the top of the lesson.")
            return draw(self.probe, **values)

        return Explorer(on_the_model, **controls)

    def _repr_mimebundle_(self, **kwargs: Any) -> dict[str, Any]:
        text = "Model chooser: run the notebook to load a model."
        return {**self.widget._repr_mimebundle_(**kwargs), "text/html": self.status.value, "text/plain": text}


def per_model(measure: Callable[..., T]) -> Callable[..., T]:
    """Caches `measure(probe, *values)`. A model that is loaded afresh is measured afresh, and the old one freed."""
    caches: WeakKeyDictionary[GradientProbe, dict[tuple, T]] = WeakKeyDictionary()

    def cached(probe: GradientProbe, *values: object) -> T:
        known = caches.setdefault(probe, {})
        if values not in known:
            known[values] = measure(probe, *values)
        return known[values]

    return cached


def name_of(probe: GradientProbe) -> str:
    """The model's name, for the title of a figure."""
    return short_name(probe.model.name_or_path)
