"""The students' copy of the course, which has no solutions."""

import re
from pathlib import Path

import nbformat

from lpakit.errors import InputError
from lpakit.files import write_whole
from lpakit.paths import NOTEBOOKS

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
