"""For a teacher: a copy of the course without solutions, and marks for what is handed in."""

import re
import sys
import tempfile
from pathlib import Path

import nbformat
import pandas as pd
from nbclient import NotebookClient
from nbclient.exceptions import CellTimeoutError, DeadKernelError

from lpakit.arguments import whole_number
from lpakit.errors import InputError, notice
from lpakit.files import write_own, write_whole
from lpakit.paths import NOTEBOOKS
from lpakit.spreadsheet import to_csv

COURSE = [*sorted(NOTEBOOKS.glob("*.ipynb")), *sorted(NOTEBOOKS.glob("extras/*.ipynb"))]
SOLUTION = re.compile(r"<details>\s*<summary>Solution</summary>.*?</details>", re.DOTALL)


def handout(folder: Path) -> None:
    """Write the course to a new folder, with its hints and without its solutions."""
    if folder.exists() and any(folder.iterdir()):
        raise InputError(f"{folder} is not empty. Choose a new folder for the students' copy.")
    files = {folder / page.name: page.read_bytes() for page in NOTEBOOKS.glob("*.md")}
    for path in COURSE:
        notebook = nbformat.read(path, as_version=4)
        for cell in notebook.cells:
            cell.source = SOLUTION.sub("", cell.source)
        files[folder / path.relative_to(NOTEBOOKS)] = nbformat.writes(notebook).encode()
    write_whole(files)


def tasks(lesson: Path) -> dict[str, str]:
    """For each function that a kit's notebook asks for, code that gives the kit's verdict on it."""
    modules, found = {}, {}
    for cell in nbformat.read(lesson, as_version=4).cells:
        for line in re.findall(r"^from lpakit\.exercises import (.*)", cell.source, re.MULTILINE):
            for words in map(str.split, line.split(",")):  # "track", or "parity as exercise"
                modules[words[-1]] = f"lpakit.exercises.{words[0]}"
        if "exercise" in cell.metadata.get("tags", []):
            alias, name, function = re.findall(r"(\w+)\.(\w+)\.check\((\w+)\)", cell.source)[-1]
            # The module is run afresh, since the notebook may have changed the imported one.
            exercise = f"__import__('runpy').run_module({modules[alias]!r})[{name!r}]"
            found[function] = f"{exercise}.check({function}).status"
    return found


def solved(work: Path, asked: dict[str, str], timeout: int) -> tuple[set[str], str]:
    """Run a student's notebook. Returns the functions that are right, and what went wrong."""
    try:
        theirs = nbformat.read(work, as_version=4).cells
        sources = [str(cell.source) for cell in theirs if cell.cell_type == "code"]
    except Exception:  # nbformat's errors have no common class
        return set(), "is not a notebook"
    cells, checks = [], []
    for source in sources:
        cells.append(nbformat.v4.new_code_cell(source))
        for function in re.findall(r"^def (\w+)", source, re.MULTILINE):
            if function in asked:  # checked at once, since a later cell may use the name again
                checks.append((function, len(cells)))
                cells.append(nbformat.v4.new_code_cell(asked[function]))
    if not checks:
        return set(), "defines none of the functions"
    notebook = nbformat.v4.new_notebook(cells=cells[: checks[-1][1] + 1])
    client = NotebookClient(
        notebook, timeout=timeout, allow_errors=True, shutdown_kernel="immediate"
    )
    # With no folder of kernels to look in, Jupyter starts one of this very Python.
    client.create_kernel_manager().kernel_spec_manager.kernel_dirs = []
    trouble = ""
    with tempfile.TemporaryDirectory(ignore_cleanup_errors=True) as scratch:
        try:
            client.execute(cwd=scratch)
        except CellTimeoutError:
            trouble = f"was stopped at a cell that took over {timeout} s"
        except DeadKernelError:
            trouble = "ended its kernel"
    right = set()
    for function, index in checks:
        for output in notebook.cells[index].outputs:
            if output.get("data") == {"text/plain": "'right'"}:
                right.add(function)
            if output.output_type == "error":
                trouble = trouble or f"gave a {output.ename} when {function} was checked"
    return right, trouble


def handed_in(folder: Path) -> dict[tuple[str, Path], Path]:
    """The file of each student and lesson: ann/01_x.ipynb and ann_01_x.ipynb are both Ann's."""
    found: dict[tuple[str, Path], Path] = {}
    for path in sorted(folder.rglob("*.ipynb")):
        parts = path.relative_to(folder).parts
        if any(part.startswith(".") for part in parts):
            continue
        lesson = next((each for each in COURSE if path.name.endswith(each.name)), None)
        student = parts[0].removesuffix(lesson.name).rstrip("_- ") if lesson else ""
        if not (lesson and student):
            notice(f"{path} is not marked. Name it like ann/{COURSE[1].name}.")
        elif found.setdefault((student, lesson), path) != path:
            raise InputError(f"{student} has {lesson.name} twice. Remove one, such as {path}.")
    return found


def mark(folder: Path, out: Path = Path("marks.csv"), timeout: int = 300) -> Path:
    """Run the notebooks in a folder, and write a mark of 0 or 1 for each student and exercise."""
    whole_number("timeout", timeout)
    files = handed_in(folder)
    lessons = {lesson for _, lesson in files}
    asked = {lesson: tasks(lesson) for lesson in COURSE if lesson in lessons and tasks(lesson)}
    if not asked:
        raise InputError(f"{folder} has no lesson with exercises, such as ann/{COURSE[1].name}.")
    rows = []
    for student in sorted({student for student, _ in files}):
        print(f"Running the notebooks of {student}", file=sys.stderr)
        marks, notes = {}, []
        for lesson, exercises in asked.items():
            work = files.get((student, lesson))
            right, trouble = solved(work, exercises, timeout) if work else (set(), "is missing")
            for function in exercises:
                marks[f"{lesson.stem}: {function}"] = int(function in right)
            if trouble:
                notes.append(f"{lesson.name} {trouble}.")
        total = sum(marks.values())
        rows.append({"student": student, **marks, "total": total, "notes": " ".join(notes)})
    return write_own(out.parent, out.name, to_csv(pd.DataFrame(rows)))
