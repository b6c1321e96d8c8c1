"""The lesson audit can fail."""

import nbformat
import pytest

from lpakit import explore
from tests import lesson_audit

LESSON = """
import torch
from lpakit import explore
from lpakit.views import TrackExercise
cases = lambda: [(torch.ones(2, requires_grad={asks}),)]
exercise = TrackExercise(cases, lambda x: x @ x, name="square", lesson=2)
square = exercise.use()
def slope():
    x = torch.ones(2, requires_grad=True)
    return torch.autograd.grad(square(x) + x.sum(), x)[0][0].item()
explore(slope, caption=str)
"""


def audit_answers(source, path):
    nbformat.write(nbformat.v4.new_notebook(cells=[nbformat.v4.new_code_cell(source)]), path)
    scope = {}
    lesson_audit.run(source, scope)
    lesson_audit.run_again(path, scope)


def test_a_lesson_that_trains_through_an_answer_must_ask_for_its_gradient(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    audit_answers(LESSON.format(asks=True), tmp_path / "sound.ipynb")
    with pytest.raises(AssertionError, match="an accepted answer turns"):
        audit_answers(LESSON.format(asks=False), tmp_path / "faulty.ipynb")


@pytest.mark.parametrize(
    ("click", "fault"),
    [
        (lambda x, y: None, "no click or drag changes"),
        (lambda x, y: {"name": "ab"[y], "unused": x > 0} if y < 1 else {"name": "c"}, "has no 'c'"),
        (lambda x, y: {"unused": True}, "changes nothing in the figure"),
    ],
)
def test_a_click_that_does_nothing_or_misses_the_menu_is_found(click, fault):
    explorer = explore(
        lambda name, unused: {name: 1, "z": 2}, click=click, name=["a", "b"], unused=False
    )
    with pytest.raises(AssertionError, match=fault):
        lesson_audit.sweep(explorer, {})
