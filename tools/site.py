"""Build the course and the manual as a static site that needs no network: python -m tools.site [OUT]"""

import shutil
import sys
import tempfile
from pathlib import Path

import nbformat
from plotly.offline import get_plotlyjs
from sphinx.cmd.build import build_main

from lpakit.paths import NOTEBOOKS
from lpakit.runs.notebooks import figures_as_html
from tools.refresh import WIDGET, executed, widgets_of

ROOT = NOTEBOOKS.parent
SETTINGS = Path(__file__).with_name("sphinx")
STILL = '<p class="still">A still picture. In JupyterLab this figure has controls.</p>'
PLOTLY = '<script src="../_static/plotly.js"></script>'  # the theme would load it after the figures
CONTENTS = """
```{toctree}
:hidden:
:caption: The course
:glob:
notebooks/*
```
```{toctree}
:hidden:
:caption: The manual
:glob:
docs/*
data/README
```
"""


def write_sources(source: Path) -> None:
    """Laid out as in the checkout, so that relative links hold."""
    shutil.copytree(SETTINGS, source, dirs_exist_ok=True)
    (source / "static" / "plotly.js").write_text(get_plotlyjs(), encoding="utf-8")
    for folder in ("docs", "data"):
        shutil.copytree(ROOT / folder, source / folder)
    (source / "README.md").write_text((ROOT / "README.md").read_text("utf-8") + CONTENTS, encoding="utf-8")
    (source / "notebooks").mkdir()
    shutil.copy(NOTEBOOKS / "experiment.ipynb", source / "notebooks")
    for path in sorted(NOTEBOOKS.glob("[0-9]*.ipynb")):
        print(f"Running {path.name}", flush=True)
        notebook = executed(path)
        for output in widgets_of(notebook):
            del output.data[WIDGET]
            output.data["text/html"] += STILL * output.data["text/plain"].startswith("Explorer")
        figures_as_html(notebook)
        notebook.cells.insert(1, nbformat.v4.new_markdown_cell(PLOTLY))
        nbformat.write(notebook, source / "notebooks" / path.name)


if __name__ == "__main__":
    out = sys.argv[1] if sys.argv[1:] else "site"
    with tempfile.TemporaryDirectory() as folder:
        write_sources(Path(folder))
        if status := build_main(["--quiet", "--fail-on-warning", "-d", f"{folder}/_trees", folder, out]):
            sys.exit(status)
    print("Open", shutil.copy(Path(out, "README.html"), Path(out, "index.html")))
