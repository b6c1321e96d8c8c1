"""The start page's tables agree with the lessons, every link leads somewhere, and the theory needs no torch."""

import re
import subprocess
import sys

import nbformat
import pytest

from lpakit.paths import NOTEBOOKS
from tools.refresh import executed

LESSONS = {path.name: nbformat.read(path, 4).cells for path in sorted(NOTEBOOKS.glob("[0-9]*.ipynb"))}
START, *LATER = LESSONS
COUNTS = {"Definition": 6, "Lemma": 10, "Theorem": 4, "Assumption": 1, "Equation": 10, "Figure": 4}


def text(name, kind="markdown"):
    return "\n\n".join(cell.source for cell in LESSONS[name] if cell.cell_type == kind)


def statements(words):
    """'Lemmas 6 and 7' names (Lemma, 6) and (Lemma, 7)."""
    lists = re.findall(rf"({'|'.join(COUNTS)})s?\s+(\d+(?:(?:, | and )\d+)*)", words)
    return {(kind, int(number)) for kind, numbers in lists for number in re.findall(r"\d+", numbers)}


def test_each_statement_of_the_paper_is_sent_to_a_section_that_names_it():
    rows = re.findall(r"^\|(.*?)\|.*\[lesson (\d+), §(\d+)\]\((.*?)#(.*?)\)", text(START), re.MULTILINE)
    listed = set()
    for claimed, lesson, number, name, anchor in rows:
        assert int(name[:2]) == int(lesson)
        [section] = [part for part in text(name).split("\n## ") if part.startswith(f"{number}. ")]
        assert statements(claimed) <= statements(section), f"{name}, §{number}"
        assert anchor == section.partition("\n")[0].replace(" ", "-")
        listed |= statements(claimed)
    assert listed == {(kind, number + 1) for kind, count in COUNTS.items() for number in range(count)}


@pytest.mark.parametrize("name", LATER)
def test_the_start_page_gives_a_lesson_its_own_minutes(name):
    [minutes] = re.findall(rf"^\| \[.*\]\({name}\) \|.*\| (\d+) \|$", text(START), re.MULTILINE)
    assert re.search(r"(\d+)\s+minutes", text(name))[1] == minutes


@pytest.mark.parametrize("name", LESSONS)
def test_links_between_lessons_lead_somewhere(name):
    links = set(re.findall(r"\]\((\d[^)#]*)", text(name)))
    following = [other for other in LESSONS if other > name][:1]
    assert set(following) <= links <= set(LESSONS)


def test_the_theory_lessons_import_no_torch():
    code = "\n".join(text(name, "code") for name in LESSONS if name < "07")
    imports = re.findall(r"^(?:from \S+ )?import .*", code, re.MULTILINE)
    script = "\n".join([*imports, "import sys", "assert 'torch' not in sys.modules"])
    subprocess.run([sys.executable, "-c", script], check=True)


def test_a_downloads_progress_bar_reaches_neither_git_nor_the_site(tmp_path, monkeypatch):
    monkeypatch.delenv("HF_HUB_DISABLE_PROGRESS_BARS", raising=False)
    cell = nbformat.v4.new_code_cell("from huggingface_hub.utils import tqdm\nsum(tqdm(range(3)))")
    nbformat.write(nbformat.v4.new_notebook(cells=[cell]), tmp_path / "a.ipynb")
    [cell] = executed(tmp_path / "a.ipynb").cells
    assert [output.data for output in cell.outputs] == [{"text/plain": "3"}]
