import numpy as np
import pandas as pd
import pytest

from lpakit.views import Exercise, TrackExercise
from tests.lesson_audit import run

MATRIX = np.array([[1.0, 2.0], [3.0, 4.0]])
TRANSPOSE = Exercise(lambda: [(np.eye(2),), (MATRIX,)], np.transpose)


def test_a_wrong_matrix_is_drawn_beside_the_right_one_on_one_scale():
    yours, expected, difference = TRANSPOSE.check(lambda matrix: matrix).counterexample.data
    assert np.array_equal(yours.z, MATRIX) and np.array_equal(expected.z, MATRIX.T)
    assert np.array_equal(difference.z, [[0, -1], [1, 0]])
    assert yours.zmax == expected.zmax == difference.zmax == 4


@pytest.mark.parametrize(
    "answer", [np.ravel, str, lambda m: m * np.nan, lambda m: m + np.inf, lambda m: m[5]]
)
def test_no_wrong_answer_stops_the_notebook(answer):
    assert TRANSPOSE.check(answer).status == "wrong"


def test_an_answer_that_overwrites_its_argument_does_not_spoil_the_cases():
    assert TRANSPOSE.check(lambda matrix: np.multiply(matrix, 0, out=matrix)).status == "wrong"
    assert TRANSPOSE.check(np.transpose).status == "right"


def forgets_to_return(matrix):
    matrix.T.copy()


def stub(matrix):
    """Transpose it."""
    ...


def test_feedback_names_the_arguments_a_missing_return_and_a_wrong_shape():
    assert TRANSPOSE.check(stub).status == "unsolved"
    assert "returned None" in TRANSPOSE.check(forgets_to_return).message
    message = TRANSPOSE.check(lambda table: table.ravel()).message
    assert "shape (4,), and it should be an array of shape (2, 2)" in message
    assert "table =\n    [[1. 0.]\n     [0. 1.]]" in message


def track():
    return TrackExercise(TRANSPOSE.cases, np.transpose, name="flip", lesson=2)


def typed(source):
    scope = {"__name__": "__main__"}
    run(source, scope)
    return scope["flip"]


MINE = """
import numpy as np
AXES = 1
def swap(m):
    return np.swapaxes(m, 0, AXES)
def flip(m):
    return swap(m)
"""


def test_a_right_answer_and_its_helpers_reach_a_later_lesson_and_an_extra(
    tmp_path, monkeypatch, capsys
):
    monkeypatch.chdir(tmp_path)
    exercise, answer = track(), typed(MINE)
    exercise.check(lambda matrix: matrix)
    assert exercise.use() is np.transpose and "the kit's flip" in capsys.readouterr().out
    exercise.check(answer)
    assert exercise.use() is not np.transpose and "Using your" in capsys.readouterr().out
    (tmp_path / "extras").mkdir()
    monkeypatch.chdir(tmp_path / "extras")
    later = track().use()
    assert "from ../my_answers" in capsys.readouterr().out and np.array_equal(
        later(MATRIX), MATRIX.T
    )


def test_a_saved_answer_that_went_wrong_is_not_used_and_a_readers_file_is_kept(
    tmp_path, monkeypatch, capsys
):
    monkeypatch.chdir(tmp_path)
    track().check(typed(MINE))
    file = tmp_path / "my_answers" / "flip.py"
    file.write_text(changed := file.read_text().replace("AXES = 1", "AXES = 0"))
    assert track().use() is np.transpose and "does not pass" in capsys.readouterr().out
    assert "is kept" in track().check(typed(MINE)).message and file.read_text() == changed


def test_a_wrong_truth_value_gets_words_and_no_chart():
    verdict = Exercise(lambda: [(2,)], lambda x: x > 1).check(lambda x: x < 1)
    assert "should be True" in verdict.message and verdict.counterexample is None


def test_a_lesson_gets_an_array_and_keeps_its_argument(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    source = "def flip(m):\n    rows = m.T.astype(int).tolist()\n    m *= 0\n    return rows"
    exercise, matrix = track(), MATRIX.copy()
    assert exercise.check(typed(source)).status == "right"
    for flip in (exercise.use(), track().use()):
        assert flip(a=matrix).dtype == float and flip(matrix).tolist() == [[1, 3], [2, 4]]
        assert matrix.tolist() == [[1, 2], [3, 4]]


def test_each_part_of_a_result_takes_the_expected_type():
    exercise = Exercise(lambda: [()], lambda: (np.arange(2), 1.5, True))
    places, number, truth = exercise.wrapped(lambda: [[0.0, 1.0], np.array(1.5), 1])()
    assert places.dtype == int and type(number) is float and truth is True
    assert exercise.check(lambda: [[0.4, 1.0], 1.5, 1]).status == "wrong"


def test_a_table_keeps_its_labels():
    exercise = Exercise(lambda: [(2.0,)], lambda x: pd.Series({"half": x / 2}))
    assert exercise.wrapped(lambda x: pd.Series({"half": 0.5 * x}))(3).half == 1.5


def test_a_loss_must_keep_its_gradient():
    import torch

    loss = Exercise(lambda: [(torch.ones(2, requires_grad=True),)], lambda x: x @ x)
    for answer in (lambda x: (x @ x).item(), lambda x: x @ x.detach()):
        verdict = loss.check(answer)
        assert verdict.status == "wrong" and "its gradient is not" in verdict.message
    assert loss.check(lambda x: x.mul_(x.clone()).sum()).status == "right"


def test_a_comprehension_is_saved_whatever_the_notebook_calls_its_variables(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    source = """
import numpy as np
from scipy.special import expit
a, b, ONE = np.float64(1), np.ones(2), np.float64(1)
def flip(m: np.ndarray):
    return [[2 * expit(0) * ONE * b for b in a] for a in m.T]
"""
    assert "later lessons read" in track().check(typed(source)).message
    unsaved = track().check(typed(source + "ONE = np.array(1)"))
    assert unsaved.status == "right" and "'ONE' is not defined" in unsaved.message


def test_an_answer_saved_by_the_first_release_is_used(tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(tmp_path)
    (tmp_path / "my_answers").mkdir()
    (tmp_path / "my_answers" / "flip.py").write_text(f"# Your answer.\n{MINE}\nanswer = flip\n")
    assert np.array_equal(track().use()(MATRIX), MATRIX.T)
    assert "Using your flip" in capsys.readouterr().out
