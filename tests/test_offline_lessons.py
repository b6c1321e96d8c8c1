"""With no network and no cached model, a live lesson runs to its end on results that are labelled as stored."""

import nbformat
import pytest
from nbclient import NotebookClient

from lpakit.paths import NOTEBOOKS

PLOTLY = "application/vnd.plotly.v1+json"
LESSONS = ["07_gradient_alignment", "08_reading_the_cosine", "09_edits_and_ripples"]


@pytest.mark.parametrize("name", LESSONS)
def test_a_live_lesson_says_what_it_needs_and_shows_stored_results(name, tmp_path, monkeypatch):
    for variable in ("HF_HOME", "HF_HUB_CACHE"):
        monkeypatch.setenv(variable, str(tmp_path))
    monkeypatch.setenv("HF_HUB_OFFLINE", "1")
    notebook = nbformat.read(NOTEBOOKS / f"{name}.ipynb", as_version=4)
    NotebookClient(notebook, timeout=120, kernel_name="python3", store_widget_state=False).execute(
        cwd=tmp_path
    )
    first, *cells = (cell for cell in notebook.cells if cell.cell_type == "code")

    notice = first.outputs[-1].data["text/html"]
    assert all(
        words in notice for words in ["No model is loaded", "SmolLM2-135M-Instruct", "0.3 GB", "stored"]
    )

    live = [cell for cell in cells if "chooser" in cell.source.partition("#")[0]]
    assert sum(PLOTLY in output.get("data", {}) for cell in live for output in cell.outputs) >= 3
    for cell in live:
        [output] = cell.outputs
        if "text" in output:
            assert output.text.startswith(("Stored result", "Skipped: this cell needs a model")), cell.source
        else:
            assert output.data[PLOTLY]["data"], cell.source
            assert output.data[PLOTLY]["layout"]["title"]["text"].startswith("Stored result"), cell.source

    for cell in cells:
        for output in cell.outputs:
            assert output.get("name") != "stderr", output.text
            assert "lpakit-error" not in output.get("data", {}).get("text/html", ""), cell.source
            if (figure := output.get("data", {}).get(PLOTLY)) and "toy" not in cell.source:
                assert "stored" in figure["layout"]["title"]["text"].lower(), cell.source
