"""Each path has all that its lessons need and fits its name, and every time follows the rule."""

import nbformat
import pytest
from nbformat.v4 import new_code_cell, new_markdown_cell, new_output

from tools import minutes as timing
from tools.minutes import LESSONS, PATHS, TIMED, core, minutes, minutes_on, needs, updated

SOLUTION = "<details><summary>Solution</summary>\n```python\n" + "x\n" * 10 + "```\n</details>"


@pytest.mark.parametrize("name", PATHS)
def test_a_path_is_closed_under_its_prerequisites(name):
    numbers = PATHS[name][1]
    for number in numbers:
        assert needs(LESSONS[number]) <= {earlier for earlier in numbers if earlier < number}


@pytest.mark.parametrize(("name", "hours"), [("One hour", 1), ("One day", 6), ("Everything", 16)])
def test_a_path_fits_its_time_with_its_exercises(name, hours):
    assert minutes_on(name) <= 60 * hours


@pytest.mark.parametrize("path", TIMED, ids=lambda path: path.stem)
def test_the_stated_times_are_the_rules(path):
    assert needs(path) <= set(LESSONS)
    stated = [cell.source for cell in nbformat.read(path, 4).cells]
    assert stated == [cell.source for cell in updated(path).cells], "Run python -m tools.minutes"


def test_the_reference_page_lists_every_lesson_and_extra_with_its_time():
    page = timing.REFERENCE.read_text("utf-8")
    assert page == timing.updated_reference(), "Run python -m tools.minutes"
    assert not [path.name for path in TIMED if f"{path.name}) |" not in page]


def test_the_rule_on_a_small_case():
    figure = new_output("display_data", {"image/png": ""})
    cells = [
        new_markdown_cell("[word](a.md#b) | " * 600 + SOLUTION),  # 6 minutes, and 5 + 10
        new_code_cell("x\n\n" * 60, outputs=[figure]),  # 6 + 4
        new_code_cell("x\n" * 900, outputs=[figure], metadata={"tags": ["hide-input"]}),  # 4
        new_markdown_cell("## Going deeper"),
    ]
    assert (minutes(core(cells)), minutes(cells)) == (35, 40)


def test_a_lesson_is_given_the_times_of_its_core_its_whole_and_its_exercise(tmp_path):
    texts = [
        "**Needs:** lesson 0. **Time:** about 1 minutes. Enjoy it.",
        "## Going deeper\n\n*Optional, about 1 minutes.*",
        SOLUTION,
    ]
    notebook = nbformat.v4.new_notebook(cells=list(map(new_markdown_cell, texts)))
    nbformat.write(notebook, tmp_path / "a.ipynb")
    opening, exercise, _ = (cell.source for cell in updated(tmp_path / "a.ipynb").cells)
    assert opening.endswith("about 5 minutes for the core, and 20 in all. Enjoy it.")
    assert exercise.endswith("*Optional, about 15 minutes.*")
