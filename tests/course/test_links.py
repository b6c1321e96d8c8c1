"""Every link of the course leads to a heading that exists, and every citation is a link."""

import re

import nbformat
import pytest

from lpakit.course.learner import copy_course
from lpakit.paths import NOTEBOOKS
from tools.site import PAGES, with_sphinx_anchors

GLOSSARY, BIBLIOGRAPHY = NOTEBOOKS / "glossary.md", NOTEBOOKS / "bibliography.md"
LESSONS = [path for path in PAGES if path.name[0].isdigit()]
LINK = r"\[[^\]]*\]\([^)]*\)"
CITATION = r"([A-Z][\w-]+)(?: et al\.|(?:, [A-Z]\w+)?\s+and\s+[A-Z]\w+),?\s+\(?((?:19|20)\d\d)"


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


@pytest.mark.parametrize("path", [*PAGES, GLOSSARY, BIBLIOGRAPHY], ids=lambda path: path.stem)
def test_links_lead_to_headings_of_the_course(path):
    installed = {*PAGES, GLOSSARY, BIBLIOGRAPHY, NOTEBOOKS / "experiment.ipynb"}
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


@pytest.mark.parametrize("path", PAGES, ids=lambda path: path.stem)
def test_a_work_that_a_notebook_cites_is_linked_there(path):
    linked = " ".join(anchor for target, anchor in links(path) if target == BIBLIOGRAPHY)
    cited = re.findall(CITATION, re.sub(LINK, "", prose(path)))
    assert not [(name, year) for name, year in cited if f"{name}-{year}" not in linked]


@pytest.mark.parametrize("path", [GLOSSARY, BIBLIOGRAPHY], ids=lambda path: path.stem)
def test_entries_are_in_order_and_none_is_there_twice(path):
    entries = [anchor.lower() for anchor in anchors(path)[1:]]
    assert entries == sorted(set(entries))


def test_every_work_has_an_address_and_its_headings_author_and_year():
    for entry in prose(BIBLIOGRAPHY).split("\n## ")[1:]:
        heading, _, body = entry.partition("\n")
        author, year = heading.split()
        assert "](https://" in body, heading
        assert author.lower() in body.lower() and f"({year})" in body, heading


def test_the_learners_copy_and_the_site_can_follow_the_links(tmp_path):
    copy_course(tmp_path)
    for path in (GLOSSARY, BIBLIOGRAPHY):
        assert (tmp_path / path.name).read_bytes() == path.read_bytes()
    text = "[a](../glossary.md#Gram-matrix) [b](01.ipynb#2.-One,-two) [c](https://a.org/b.md#C)"
    plain = "[a](../glossary.md#gram-matrix) [b](01.ipynb#2-one-two) [c](https://a.org/b.md#C)"
    assert with_sphinx_anchors(text) == plain
