"""Every link of the course leads to a heading that exists."""

import re

import nbformat
import pytest

from lpakit.course.learner import copy_course
from lpakit.paths import NOTEBOOKS
from tools.site import PAGES, with_sphinx_anchors

TEXTS = sorted(NOTEBOOKS.glob("*.md"))
LESSONS = [path for path in PAGES if path.name[0].isdigit()]


def prose(path):
    if path.suffix == ".md":
        return path.read_text("utf-8")
    cells = nbformat.read(path, 4).cells
    return "\n\n".join(cell.source for cell in cells if cell.cell_type == "markdown")


def anchors(path):
    """As JupyterLab makes them."""
    return [title.replace(" ", "-") for title in re.findall(r"^#+ (.*)$", prose(path), re.M)]


def links(path):
    """The file and the anchor of each link that stays within the course."""
    found = re.findall(r"\]\((?!http)([^)#]+\.(?:ipynb|md))#?([^)]*)\)", prose(path))
    return {((path.parent / target).resolve(), anchor) for target, anchor in found}


@pytest.mark.parametrize("path", [*PAGES, *TEXTS], ids=lambda path: path.stem)
def test_links_lead_to_headings_of_the_course(path):
    installed = {*PAGES, *TEXTS, NOTEBOOKS / "experiment.ipynb"}
    assert {target for target, _ in links(path)} <= installed, "an installed course has no docs/"
    broken = [
        f"{target.name}#{anchor}"
        for target, anchor in links(path)
        if anchor and anchor not in anchors(target)
    ]
    assert not broken


@pytest.mark.parametrize("path", LESSONS[:-1], ids=lambda path: path.stem)
def test_a_lesson_links_to_the_next(path):
    assert LESSONS[LESSONS.index(path) + 1] in {target for target, _ in links(path)}


def test_the_learners_copy_and_the_site_can_follow_the_links(tmp_path):
    copy_course(tmp_path)
    for path in TEXTS:
        assert (tmp_path / path.name).read_bytes() == path.read_bytes()
    text = "[a](../glossary.md#Gram-matrix) [b](01.ipynb#2.-One,-two) [c](https://a.org/b.md#C)"
    plain = "[a](../glossary.md#gram-matrix) [b](01.ipynb#2-one-two) [c](https://a.org/b.md#C)"
    assert with_sphinx_anchors(text) == plain
