"""Run lessons and store the outputs that belong in git: python tools/refresh.py notebooks/01_*.ipynb"""

import os
import sys
import tempfile
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import nbformat
from nbclient import NotebookClient

WIDGET = "application/vnd.jupyter.widget-view+json"
METADATA = {
    "kernelspec": {"name": "python3", "display_name": "Python 3", "language": "python"},
    "language_info": {"name": "python"},
}


def executed(path: Path) -> Any:
    """The notebook after a run, with nothing in it that depends on the run or the machine."""
    notebook = nbformat.read(path, as_version=4)
    env = os.environ | {"HF_HUB_DISABLE_PROGRESS_BARS": "1"}  # a first download would leave its bars behind
    with tempfile.TemporaryDirectory() as folder:
        NotebookClient(notebook, kernel_name="python3", store_widget_state=False).execute(cwd=folder, env=env)
    notebook.metadata = nbformat.from_dict(METADATA)
    for number, cell in enumerate(notebook.cells):
        cell.id = f"cell-{number}"
        cell.metadata = nbformat.from_dict({"tags": cell.metadata.tags} if cell.metadata.get("tags") else {})
        if cell.cell_type == "code":
            cell.outputs = [output for output in cell.outputs if output.get("name") != "stderr"]
    return notebook


def widgets_of(notebook: Any) -> Iterator[Any]:
    outputs = (output for cell in notebook.cells for output in cell.get("outputs", []))
    return (output for output in outputs if WIDGET in output.get("data", {}))


def refresh(path: Path) -> None:
    notebook = executed(path)
    for output in widgets_of(notebook):
        output.data = {"text/plain": output.data["text/plain"]}
    nbformat.write(notebook, path)


if __name__ == "__main__":
    for name in sys.argv[1:]:
        refresh(Path(name))
