"""With no network and no model, a live lesson runs to its end on results labelled as stored."""

import ast

import nbformat
import plotly.graph_objects as go
import pytest
from huggingface_hub import constants

from lpakit.paths import NOTEBOOKS
from tests.lesson_audit import run

LIVE = [
    path
    for path in sorted(NOTEBOOKS.rglob("*.ipynb"))
    if "ModelChooser(" in path.read_text("utf-8")
]
LIVE = [path for path in LIVE if ".ipynb_checkpoints" not in path.parts]


@pytest.mark.parametrize("path", LIVE, ids=lambda path: path.stem)
def test_a_live_lesson_says_what_it_needs_and_shows_stored_results(path, tmp_path, monkeypatch):
    monkeypatch.setattr(constants, "HF_HUB_OFFLINE", True)
    monkeypatch.setattr(constants, "HF_HUB_CACHE", str(tmp_path))
    monkeypatch.chdir(tmp_path)
    scope, titles = {"__name__": "__main__"}, []
    for cell in nbformat.read(path, as_version=4).cells:
        if cell.cell_type == "code":
            *body, last = ast.parse(cell.source).body
            is_shown = isinstance(last, ast.Expr)
            run("\n".join(map(ast.unparse, body if is_shown else [*body, last])), scope)
            shown = eval(ast.unparse(last), scope) if is_shown else None
            if ast.unparse(last).startswith("chooser.live("):
                assert isinstance(shown, go.Figure) and shown.data, cell.source
                titles.append(shown.layout.title.text or shown.data[0].text[0])

    notice = scope["chooser"].status.value
    assert all(
        words in notice
        for words in ["No model is loaded", "SmolLM2-135M-Instruct", "0.3 GB", "if-live"]
    )
    assert all(
        title.startswith(("Stored result", "This figure needs a model")) for title in titles
    ), titles
    assert not path.name[0].isdigit() or any(title.startswith("Stored result") for title in titles)
