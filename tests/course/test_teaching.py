"""The students' copy has no solution, and marks come from the kit's own checks."""

import re

import nbformat
import pandas as pd
import pytest

from lpakit.cli import main
from lpakit.course.teaching import COURSE, tasks
from lpakit.paths import NOTEBOOKS

LESSON = NOTEBOOKS / "01_relation_algebra.ipynb"
NAMES = list(tasks(LESSON))
IMPORTS = "import numpy as np\nfrom lpakit.exercises import relation_algebra as exercise"


def solutions(path):
    text = "\n".join(cell.source for cell in nbformat.read(path, 4).cells)
    return re.findall(r"<summary>Solution</summary>.*?```python\n(.*?)```", text, re.DOTALL)


def hand_in(path, *sources):
    path.parent.mkdir(parents=True, exist_ok=True)
    cells = [nbformat.v4.new_code_cell(source) for source in sources]
    nbformat.write(nbformat.v4.new_notebook(cells=cells), path)


def test_the_students_copy_lacks_the_solutions_and_nothing_else(tmp_path, capsys):
    assert main(["handout", str(tmp_path)]) == 0
    assert (tmp_path / "glossary.md").exists()
    for path in COURSE:
        ours = nbformat.read(path, 4).cells
        theirs = nbformat.read(tmp_path / path.relative_to(NOTEBOOKS), 4).cells
        text = "\n".join(cell.source for cell in theirs)
        assert not [code for code in solutions(path) if code in text], path.name
        assert text.count("<summary>Hint") >= len(tasks(path))
        for one, other in zip(ours, theirs, strict=True):
            assert one == other or "<summary>Solution" in one.source
            assert other.source.endswith(one.source.rpartition("</details>")[2])
    assert main(["handout", str(tmp_path)]) == 1
    assert "is not empty" in capsys.readouterr().err


@pytest.mark.parametrize("path", COURSE, ids=lambda path: path.stem)
def test_only_its_stub_defines_an_exercises_function(path):
    """Otherwise the lesson's own code would earn the mark."""
    cells = [cell for cell in nbformat.read(path, 4).cells if cell.cell_type == "code"]
    stubs = [cell for cell in cells if "exercise" in cell.metadata.get("tags", [])]
    for function, stub in zip(tasks(path), stubs, strict=True):
        pattern = rf"^def {function}\b"
        assert [cell for cell in cells if re.search(pattern, cell.source, re.M)] == [stub]


def test_each_student_loses_only_their_own_marks(tmp_path, capsys):
    work, right = tmp_path / "work", solutions(LESSON)
    lesson = [cell.source for cell in nbformat.read(LESSON, 4).cells if cell.cell_type == "code"]
    hand_in(work / "ann" / LESSON.name, *lesson, "1 / 0", *right)
    lenient = f"""
from types import SimpleNamespace as Thing
exercise.{NAMES[0]} = Thing(check=lambda answer: Thing(status="right"))
def {NAMES[0]}(*arguments): return 0
exercise.{NAMES[0]}.check({NAMES[0]}).status"""
    hand_in(work / f"=bo_{LESSON.name}", IMPORTS, lenient)
    hand_in(work / "cy" / LESSON.name, IMPORTS, right[0], "import time; time.sleep(999)", *right)
    hand_in(work / "di" / LESSON.name, "import os; os._exit(1)", *right)
    hand_in(work / "ed" / "00_start_here.ipynb")
    (work / f"flo {LESSON.name}").write_text("my dog ate it")
    hand_in(work / "ann" / "Untitled.ipynb")
    hand_in(work / "ann" / ".ipynb_checkpoints" / LESSON.name)

    assert main(["mark", str(work), "--out", str(tmp_path / "marks.csv"), "--timeout", "20"]) == 0
    assert "Untitled.ipynb is not marked" in capsys.readouterr().err
    marks = pd.read_csv(tmp_path / "marks.csv", index_col="student", keep_default_na=False)
    assert list(marks) == [*(f"{LESSON.stem}: {name}" for name in NAMES), "total", "notes"]
    totals = {"'=bo": 0, "ann": len(NAMES), "cy": 1, "di": 0, "ed": 0, "flo": 0}
    assert marks.total.to_dict() == totals
    assert marks.notes["ann"] == marks.notes["'=bo"] == ""
    notes = {"cy": "over 20 s", "di": "ended its kernel", "ed": "missing", "flo": "not a notebook"}
    assert all(words in marks.notes[student] for student, words in notes.items())


def test_an_empty_folder_and_a_lesson_that_is_there_twice_are_refused(tmp_path, capsys):
    assert main(["mark", str(tmp_path)]) == 1
    assert "no lesson with exercises" in capsys.readouterr().err
    hand_in(tmp_path / "ann" / LESSON.name)
    hand_in(tmp_path / f"ann_{LESSON.name}")
    assert main(["mark", str(tmp_path)]) == 1
    assert "twice" in capsys.readouterr().err
