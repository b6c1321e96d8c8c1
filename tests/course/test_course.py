"""The reference page's map of the paper is right, and the theory needs no torch."""

import ast
import importlib
import re
import subprocess
import sys

import nbformat
import pytest

import lpakit
from lpakit.paths import NOTEBOOKS
from tools.refresh import executed
from tools.site import PAGES, map_of_the_paper, statements

CELLS = {path.relative_to(NOTEBOOKS).as_posix(): nbformat.read(path, 4).cells for path in PAGES}
LESSONS = [name for name in CELLS if name[0].isdigit()]
COUNTS = {"Definition": 6, "Lemma": 10, "Theorem": 4, "Assumption": 1, "Equation": 10, "Figure": 4}
PARTS = [path.parent.name for path in NOTEBOOKS.parent.glob("lpakit/[a-z]*/__init__.py")]


def text(name, kind="markdown"):
    return "\n\n".join(cell.source for cell in CELLS[name] if cell.cell_type == kind)


def test_each_statement_of_the_paper_is_sent_to_a_section_that_names_it():
    listed = set()
    for claimed, name, anchor in map_of_the_paper():
        whole = "\n\n".join(cell.source for cell in CELLS[name])  # a figure's title counts
        parts = [*whole.split("\n### "), *whole.split("\n## ")]
        sections = {part.partition("\n")[0].replace(" ", "-"): part for part in parts}
        assert claimed <= statements(sections[anchor]), f"{name}, {anchor}"
        listed |= claimed
    assert listed == {
        (kind, number + 1) for kind, count in COUNTS.items() for number in range(count)
    }


@pytest.mark.parametrize("name", CELLS)
def test_git_holds_a_picture_of_every_figure_and_no_widget(name):
    outputs = [
        output.data
        for cell in CELLS[name]
        for output in cell.get("outputs", [])
        if "data" in output
    ]
    figures = [
        data for data in outputs if data.get("text/plain", "").startswith(("Explorer:", "Figure"))
    ]
    assert figures and all(set(data) == {"image/png", "text/plain"} for data in figures)
    assert (NOTEBOOKS / name).stat().st_size < 600_000


@pytest.mark.parametrize("name", CELLS)
def test_a_notebook_imports_only_declared_names(name):
    for node in ast.walk(ast.parse(text(name, "code"))):
        if isinstance(node, ast.ImportFrom) and node.module.startswith("lpakit"):
            assert node.module in ["lpakit", *(f"lpakit.{part}" for part in PARTS)]
            declared = set(importlib.import_module(node.module).__all__)
            if node.module == "lpakit":
                declared |= set(PARTS)
            assert {alias.name for alias in node.names} <= declared


@pytest.mark.parametrize("package", ["lpakit", *(f"lpakit.{p}" for p in PARTS if p != "course")])
def test_every_declared_name_exists_and_the_api_page_lists_it(package):
    page, module = (
        (NOTEBOOKS.parent / "docs" / "api.md").read_text("utf-8"),
        importlib.import_module(package),
    )
    section = page.partition(f"## {package}\n")[2].partition("\n## ")[0]
    assert all(hasattr(module, name) for name in module.__all__)
    assert not [name for name in module.__all__ if not re.search(f"`{name}[`(]", section)]
    assert module is not lpakit or set(dir(lpakit)) == set(lpakit.__all__)


def test_the_theory_lessons_import_no_torch():
    code = "\n".join(text(name, "code") for name in LESSONS if name < "07")
    nodes = ast.parse(code).body
    imports = [ast.unparse(node) for node in nodes if isinstance(node, ast.Import | ast.ImportFrom)]
    script = "\n".join([*imports, "import sys", "assert 'torch' not in sys.modules"])
    subprocess.run([sys.executable, "-c", script], check=True)


def test_a_downloads_progress_bar_reaches_neither_git_nor_the_site(tmp_path, monkeypatch):
    monkeypatch.delenv("HF_HUB_DISABLE_PROGRESS_BARS", raising=False)
    cell = nbformat.v4.new_code_cell("from huggingface_hub.utils import tqdm\nsum(tqdm(range(3)))")
    nbformat.write(nbformat.v4.new_notebook(cells=[cell]), tmp_path / "a.ipynb")
    [cell] = executed(tmp_path / "a.ipynb").cells
    assert [output.data for output in cell.outputs] == [{"text/plain": "3"}]
