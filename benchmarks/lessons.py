"""Each lesson's run time, peak memory and slowest redraws: python -m benchmarks.lessons [NOTEBOOK ...]"""

import sys
import time
from pathlib import Path

import nbformat
from nbclient import NotebookClient

from benchmarks.common import seconds
from lpakit.paths import NOTEBOOKS


def report(started: float) -> None:
    """Runs in the lesson's kernel, after its last cell. Explorers with a button are left out."""
    import resource

    from tests.lesson_audit import explorers, extremes, move

    took, peak = time.time() - started, resource.getrusage(resource.RUSAGE_SELF).ru_maxrss * 1024 / 1e9
    usual, largest = [0.0], [0.0]
    for explorer in (explorer for explorer in explorers() if not explorer.button):
        usual.append(seconds(explorer.redraw, 3))
        sliders = {name: control for name, control in explorer.controls.items() if hasattr(control, "max")}
        for name, control in sliders.items():  # one move at a time, so that no cache hides the work
            largest.append(seconds(lambda e=explorer, n=name, c=control: move(e, **{n: extremes(c)[-1]})))
    print(f"{took:.1f} | {peak:.2f} | {max(usual):.2f} | {max(largest):.2f} |")


if __name__ == "__main__":
    print("| lesson | run, s | peak, GB | redraw, s | at the largest, s |")
    for path in map(Path, sys.argv[1:] or sorted(NOTEBOOKS.glob("[0-9]*.ipynb"))):
        notebook = nbformat.read(path, 4)
        last = nbformat.v4.new_code_cell(f"from benchmarks.lessons import report\nreport({time.time()})")
        notebook.cells.append(last)
        NotebookClient(notebook, kernel_name="python3", store_widget_state=False).execute()
        print(f"| {path.stem} |", notebook.cells[-1].outputs[-1].text, end="", flush=True)
