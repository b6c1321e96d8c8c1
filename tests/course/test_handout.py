"""The students' copy has no solution, and marking finds every exercise of the course."""

import re

import nbformat
import pytest

from lpakit.cli import main
from lpakit.course.handout import COURSE
from lpakit.course.submissions import exercises
from lpakit.paths import NOTEBOOKS


def solutions(path):
    text = "\n".join(cell.source for cell in nbformat.read(path, 4).cells)
    return re.findall(r"<summary>Solution</summary>.*?```python\n(.*?)```", text, re.DOTALL)


def test_the_students_copy_lacks_the_solutions_and_nothing_else(tmp_path, capsys):
    assert main(["handout", str(tmp_path)]) == 0
    assert (tmp_path / "glossary.md").exists()
    for path in COURSE:
        ours = nbformat.read(path, 4).cells
        theirs = nbformat.read(tmp_path / path.relative_to(NOTEBOOKS), 4).cells
        text = "\n".join(cell.source for cell in theirs)
        assert not [code for code in solutions(path) if code in text], path.name
        for one, other in zip(ours, theirs, strict=True):
            assert one.source.count("<summary>Hint") == other.source.count("<summary>Hint")
            assert one == other or "<summary>Solution" in one.source
            assert other.source.endswith(one.source.rpartition("</details>")[2])
    assert main(["handout", str(tmp_path)]) == 1
    assert "is not empty" in capsys.readouterr().err


@pytest.mark.parametrize("path", COURSE, ids=lambda path: path.stem)
def test_each_stub_is_an_exercise_that_marking_finds(path):
    cells = nbformat.read(path, 4).cells
    stubs = [cell.source for cell in cells if "exercise" in cell.metadata.get("tags", [])]
    for function, stub in zip(exercises(path), stubs, strict=True):
        assert f"def {function}(" in stub
