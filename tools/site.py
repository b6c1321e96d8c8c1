"""Build the course and the manual as a site that needs no network: python -m tools.site [OUT]"""

import argparse
import json
import re
import shutil
import sys
import tempfile
from concurrent.futures import ProcessPoolExecutor
from functools import partial
from html import escape
from pathlib import Path
from typing import Any

import nbformat
from plotly.offline import get_plotlyjs

from lpakit.paths import NOTEBOOKS
from lpakit.plot.theme import PLOTLY
from tools.refresh import WIDGET, executed, outputs_with
from tools.stills import DRAW

ROOT = NOTEBOOKS.parent
SETTINGS = Path(__file__).with_name("sphinx")
BATCH = [NOTEBOOKS / "experiment.ipynb", NOTEBOOKS / "report.ipynb"]
PAGES = sorted({*NOTEBOOKS.glob("*.ipynb"), *NOTEBOOKS.glob("extras/*.ipynb")} - {*BATCH})
BANNER = (
    "*This is the web edition. Its figures move, but its code does not run. "
    "To change the code, check an exercise or use a live model, open the lesson in JupyterLab.*"
)
SECTIONS = {
    "The course": ["notebooks/[0-9]*.ipynb", "notebooks/summary.md"],
    "Reference": ["notebooks/*.md"],
    "Extras": ["notebooks/*.ipynb", "notebooks/extras/*.ipynb"],
    "The manual": ["README.md", "docs/*.md", "data/README.md", "CHANGELOG.md"],
}


def contents(source: Path) -> str:
    """The side bar. A page stands in the first section that names it."""
    text, listed = "", set()
    for name, patterns in SECTIONS.items():
        pages = [page for each in patterns for page in sorted({*source.glob(each)} - listed)]
        listed.update(pages)
        lines = "\n".join(page.relative_to(source).as_posix() for page in pages)
        text += f"\n```{{toctree}}\n:hidden:\n:caption: {name}\n{lines}\n```\n"
    return text


def with_sphinx_anchors(text: str) -> str:
    """JupyterLab keeps a heading's capitals and punctuation in its anchor. Sphinx drops them."""

    def plain(link: re.Match[str]) -> str:
        return link[1] + re.sub(r"[^\w-]", "", link[2].lower())

    return re.sub(r"(\]\((?!http)(?:[^)#]*\.(?:ipynb|md))?#)([^)]+)", plain, text)


def statements(words: str) -> set[tuple[str, int]]:
    """'Lemmas 6 and 7' names (Lemma, 6) and (Lemma, 7)."""
    kinds = "Definition|Lemma|Theorem|Assumption|Equation|Figure"
    lists = re.findall(rf"({kinds})s?\s+(\d+(?:(?:, | and )\d+)*)", words)
    return {
        (kind, int(number)) for kind, numbers in lists for number in re.findall(r"\d+", numbers)
    }


def map_of_the_paper() -> list[tuple[set[tuple[str, int]], str, str]]:
    """From the reference page: some statements, and the notebook and the anchor that hold them."""
    text = (NOTEBOOKS / "reference.md").read_text("utf-8")
    rows = re.findall(r"(?m)^\|([^|]*)\|[^|]*\|[^|]*\]\(([^)#]*)#([^|]*)\) \|$", text)
    return [(statements(claimed), name, anchor) for claimed, name, anchor in rows]


def indexed(text: str, path: Path) -> str:
    """An index entry for each statement of the paper, so that a search finds its section first."""
    entries = {
        anchor: claimed for claimed, name, anchor in map_of_the_paper() if NOTEBOOKS / name == path
    }

    def with_entries(heading: re.Match[str]) -> str:
        claimed = sorted(entries.get(heading[1].replace(" ", "-"), ()))
        return heading[0] + "".join(
            f"\n\n```{{index}} ! {kind} {number}\n```" for kind, number in claimed
        )

    return re.sub(r"^#{2,3} (.*)$", with_entries, text, flags=re.MULTILINE)


def as_html(figure: dict[str, Any], more: dict[str, Any]) -> str:
    """What site.js draws."""
    content, height = (
        escape(json.dumps({"figure": figure, **more})),
        figure["layout"].get("height", 450),
    )
    classes = "lpakit-figure tex2jax_ignore mathjax_ignore"
    blocked = "<noscript>This figure needs JavaScript.</noscript>"
    attributes = f'class="{classes}" style="min-height:{height}px" data-figure="{content}"'
    return f"<div {attributes}>{blocked}</div>"


def write_front(source: Path) -> None:
    """The front page shows lesson 0's first figure."""
    lesson = nbformat.read(source / PAGES[0].relative_to(ROOT), 4)
    pieces = (output.data["text/html"] for output in outputs_with("text/html", lesson))
    figure = next(html for html in pieces if "lpakit-figure" in html)
    text = (source / "index.md").read_text("utf-8").replace("FIGURE", figure) + contents(source)
    (source / "index.md").write_text(text, encoding="utf-8")


def with_live_figures(source: Path, most: int, path: Path) -> Any:
    """A notebook after a run, with figures that site.js draws."""
    print(f"Running {path.name}", flush=True)
    states = source / "static" / "states"
    call = f"write_states({str(states)!r}, {path.stem!r}, {most})"
    notebook = executed(
        path,
        f"import sys\nsys.path[0] = {str(ROOT)!r}\nfrom tools.states import write_states\n{call}",
    )
    index = json.loads((states / f"{path.stem}.json").read_text("utf-8"))
    (states / f"{path.stem}.json").unlink()
    for output in outputs_with(PLOTLY, notebook):
        more = index[output.data[WIDGET]["model_id"]] if WIDGET in output.data else {}
        output.data = {"text/html": as_html(output.data[PLOTLY], more)}
    return notebook


def write_page(source: Path, most: int, running: str, path: Path) -> None:
    runs = path.match(running) or path == PAGES[0]
    notebook = with_live_figures(source, most, path) if runs else nbformat.read(path, 4)
    for cell in notebook.cells:
        if cell.cell_type == "code":
            # A chooser and an exercise's verdict speak of running the cell.
            checked = "exercise" in cell.metadata.get("tags", [])
            cell.outputs = [
                each for each in cell.outputs if not checked and WIDGET not in each.get("data", {})
            ]
        else:
            text = re.sub(r'<span class="if-live">.*?</span> ?', "", cell.source, flags=re.DOTALL)
            cell.source = indexed(with_sphinx_anchors(text), path)
    notebook.cells[0].source = notebook.cells[0].source.replace("\n", f"\n\n{BANNER}\n", 1)
    nbformat.write(notebook, source / path.relative_to(ROOT))


def write_sources(source: Path, most: int, running: str) -> None:
    """Laid out as in the checkout, so that relative links hold."""
    shutil.copytree(SETTINGS, source)
    shutil.copy(DRAW, source / "static")
    (source / "static" / "states").mkdir()
    (source / "static" / "plotly.js").write_text(get_plotlyjs(), encoding="utf-8")
    for folder in ("docs", "data"):
        shutil.copytree(ROOT / folder, source / folder)
    for page in ROOT.glob("*.md"):
        shutil.copy(page, source)
    (source / "notebooks" / "extras").mkdir(parents=True)
    shutil.copy(BATCH[0], source / "notebooks")
    for page in NOTEBOOKS.glob("*.md"):
        shutil.copy(page, source / "notebooks")
    for page in source.rglob("*.md"):
        page.write_text(with_sphinx_anchors(page.read_text("utf-8")), encoding="utf-8")
    with ProcessPoolExecutor(2) as pool:
        list(pool.map(partial(write_page, source, most, running), PAGES))
    write_front(source)


if __name__ == "__main__":
    # Only the `site` extra has Sphinx, and the tests import this file.
    from sphinx.cmd.build import build_main

    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("out", nargs="?", default="site")
    parser.add_argument(
        "--states", type=int, default=150, help="settings of each explorer, about (%(default)s)"
    )
    parser.add_argument(
        "--run", default="*", help="notebooks to run besides lesson 0, such as '02*' (all)"
    )
    arguments = parser.parse_args()
    with tempfile.TemporaryDirectory() as folder:
        source, built = f"{folder}/source", f"{folder}/built"  # myst-nb leaves files beside `built`
        write_sources(Path(source), arguments.states, arguments.run)
        status = build_main(
            ["--quiet", "--fail-on-warning", "-d", f"{folder}/trees", source, built]
        )
        shutil.copytree(built, arguments.out, dirs_exist_ok=True)
    print("Open", Path(arguments.out, "index.html"))
    sys.exit(status)  # a broken link fails the build, and leaves the site to look at
