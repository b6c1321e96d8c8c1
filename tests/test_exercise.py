import numpy as np
import pytest

from lpakit.views.exercise import Exercise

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
