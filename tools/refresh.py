"""Run notebooks and store the outputs that belong in git: python -m tools.refresh NOTEBOOK...

Each figure is stored as a picture, since GitHub can show nothing else.
"""

import argparse
import os
import tempfile
from base64 import b64encode
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import nbformat
from nbclient import NotebookClient

from lpakit.plot.theme import PLOTLY
from tools import stills

WIDGET = "application/vnd.jupyter.widget-view+json"
METADATA = {
    "kernelspec": {"name": "python3", "display_name": "Python 3", "language": "python"},
    "language_info": {"name": "python"},
}


def executed(path: Path, last_cell: str = "") -> Any:
    """The notebook after a run, with nothing in it that depends on the run or the machine.

    `last_cell` is run after the notebook's own cells, and is not kept.
    """
    notebook = nbformat.read(path, as_version=4)
    notebook.cells.append(nbformat.v4.new_code_cell(last_cell))
    # A first download would leave its bars behind.
    env = os.environ | {"HF_HUB_DISABLE_PROGRESS_BARS": "1"}
    env.pop("JPY_SESSION_NAME", None)
    with tempfile.TemporaryDirectory() as folder:
        client = NotebookClient(
            notebook, kernel_name="python3", store_widget_state=False, coalesce_streams=True
        )
        client.execute(cwd=folder, env=env)
    notebook.cells.pop()
    notebook.metadata = nbformat.from_dict(METADATA)
    for number, cell in enumerate(notebook.cells):
        cell.id = f"cell-{number}"
        tags = cell.metadata.get("tags", [])
        folded = {"jupyter": {"source_hidden": True}} if "hide-input" in tags else {}
        cell.metadata = nbformat.from_dict({"tags": tags, **folded} if tags else {})
        if cell.cell_type == "code":
            cell.outputs = [output for output in cell.outputs if output.get("name") != "stderr"]
    return notebook


def outputs_with(kind: str, notebook: Any) -> Iterator[Any]:
    outputs = (output for cell in notebook.cells for output in cell.get("outputs", []))
    return (output for output in outputs if kind in output.get("data", {}))


def refresh(path: Path, page: Any, review: Path | None) -> None:
    notebook = executed(path)
    looks = {"light": (stills.DESKTOP, False)}
    if review:
        looks = {"phone": (stills.PHONE, False), "dark": (stills.DESKTOP, True)} | looks
    pictures: dict[str, list[Any]] = {look: [] for look in looks}
    for number, output in enumerate(outputs_with(PLOTLY, notebook), 1):
        figure = output.data[PLOTLY]
        words = output.data["text/html"] if WIDGET in output.data else ""
        for look, (width, dark) in looks.items():
            if faults := stills.show(page, figure, words, width, dark):
                print(f"{path.name}, figure {number}, {look}: {'; '.join(faults[:6])}")
            pictures[look].append(stills.picture(page))
        png = b64encode(stills.small_png(pictures["light"][-1])).decode()
        output.data = {"image/png": png, "text/plain": output.data["text/plain"]}
    for output in outputs_with(WIDGET, notebook):
        output.data = {"text/plain": output.data["text/plain"]}
    nbformat.write(notebook, path)
    print(f"{path}: {path.stat().st_size // 1000} kB")
    for look, images in pictures.items() if review else []:
        for number, sheet in enumerate(stills.sheets(images)):
            sheet.save(review / f"{path.stem}-{look}-{number}.png")


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("notebooks", type=Path, nargs="+")
    parser.add_argument(
        "--review", type=Path, help="a folder for sheets of the figures: light, dark and on a phone"
    )
    arguments = parser.parse_args()
    if arguments.review:
        arguments.review.mkdir(parents=True, exist_ok=True)
    with stills.easel() as blank:
        for each in arguments.notebooks:
            refresh(each, blank, arguments.review)
