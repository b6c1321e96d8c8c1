"""Build the course and the manual as a static site that needs no network: python -m tools.site [OUT]"""

import re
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


def sphinx_anchor(jupyter_anchor: re.Match[str]) -> str:
    """JupyterLab keeps a heading's capitals and punctuation in its anchor, and Sphinx drops them."""
    return re.sub(r"[^\w-]", "", jupyter_anchor[0].lower())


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
            if output.data["text/plain"].startswith("Explorer"):
                output.data["text/html"] += STILL
        figures_as_html(notebook)
        for cell in notebook.cells:
            cell.source = re.sub(r"(?<=\.ipynb#)[^)]+", sphinx_anchor, cell.source)
        notebook.cells.insert(1, nbformat.v4.new_markdown_cell(PLOTLY))
        nbformat.write(notebook, source / "notebooks" / path.name)


if __name__ == "__main__":
    out = sys.argv[1] if sys.argv[1:] else "site"
    with tempfile.TemporaryDirectory() as folder:
        source, built = f"{folder}/source", f"{folder}/built"  # myst-nb leaves files beside `built`
        write_sources(Path(source))
        if status := build_main(["--quiet", "--fail-on-warning", "-d", f"{folder}/trees", source, built]):
            sys.exit(status)
        shutil.copytree(built, out, dirs_exist_ok=True)
    print("Open", shutil.copy(Path(out, "README.html"), Path(out, "index.html")))
