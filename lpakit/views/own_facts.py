"""An explorer that measures a table of pairs as it fills, with an upload of facts and a download of results."""

import io
from base64 import b64encode
from collections.abc import Callable, Iterator
from typing import Any

import ipywidgets as widgets
import pandas as pd
import plotly.graph_objects as go

from lpakit.errors import collected_notices
from lpakit.facts import add_controls, load_pairs
from lpakit.gradients.probe import GradientProbe
from lpakit.runs.spreadsheet import to_csv
from lpakit.views.explorer import Explorer, slider
from lpakit.views.live import ModelChooser, name_of, per_model

STEP = 42  # pairs between two redraws
HELP = "Upload your own: CSV, TSV, xlsx, JSON or Parquet, with the columns prompt, negated_prompt and target."


def explore_batch(
    chooser: ModelChooser,
    draw: Callable[[pd.DataFrame, str], go.Figure],
    stored: Callable[[], go.Figure],
    source: str | pd.DataFrame = "builtin",
    controls: bool = False,
    most: int = 10,
) -> Explorer | go.Figure:
    """Measures `source` or an uploaded file, and shows `draw(results so far, name of the model)`.

    The slider takes up to `most` facts of each built-in relation. An uploaded file is measured whole.
    """
    upload = widgets.FileUpload(description="Upload facts", tooltip=HELP, layout={"width": "auto"})
    forget = widgets.Button(
        description="Back to the built-in facts", layout={"width": "auto", "display": "none"}
    )
    link = widgets.HTML()
    measured = per_model(lambda _: dict[str, pd.DataFrame]())  # going back to a setting then costs nothing

    def measure(probe: GradientProbe, per_relation: int) -> Iterator[tuple[go.Figure, str]]:
        link.value = ""
        with collected_notices() as notices:
            pairs = (
                load_pairs(_as_file(upload.value[0])) if upload.value else load_pairs(source, per_relation)
            )
            pairs = add_controls(pairs) if controls else pairs
        probe.encoder.pairs(pairs)
        origin = upload.value[0]["name"] if upload.value else "the built-in facts"
        parts, step = [], max(STEP, len(pairs) // 50)
        for start in range(0, len(pairs), step):
            part = pairs[start : start + step]
            if (key := part.to_csv()) not in measured(probe):
                measured(probe)[key] = probe.measure(part)
            parts.append(measured(probe)[key])
            results = pd.concat(parts)
            caption = f"{len(results)} of {len(pairs)} pairs measured, from {origin}."
            yield draw(results, name_of(probe)), "\n".join([caption, *notices])
        content = b64encode(to_csv(results.assign(model=probe.model.name_or_path))).decode()
        link.value = (
            f'<a download="results.csv" href="data:text/csv;base64,{content}" '
            'style="color:var(--jp-content-link-color);margin-left:12px">Download results.csv</a>'
        )

    count = slider("facts of each relation", 1, most, 1)
    explorer = chooser.explore(measure, stored, button="Measure", per_relation=count)
    if isinstance(explorer, Explorer):

        def use_upload(_: object) -> None:
            count.disabled = bool(upload.value)
            forget.layout.display = None if upload.value else "none"
            explorer.redraw()

        upload.observe(use_upload, "value")
        forget.on_click(lambda _: setattr(upload, "value", ()))
        explorer.widget.children += (widgets.HBox([upload, forget, link]),)
    return explorer


def _as_file(upload: Any) -> io.BytesIO:
    file = io.BytesIO(upload["content"])
    file.name = upload["name"]
    return file
