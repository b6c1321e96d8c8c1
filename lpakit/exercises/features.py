"""The training loop of the extra "Many small steps"."""

from collections.abc import Iterator

import numpy as np

from lpakit.exercises import track
from lpakit.views import TrackExercise


def _training_cases() -> Iterator[tuple]:
    scores = [np.linalg.norm, np.prod, np.sum]
    for taught, rise, steps in [(0, 1.0, 1), (0, 1.0, 2), (1, -0.5, 3), (2, 2.0, 4)]:
        yield scores, np.array([1.0, 0.5]), taught, rise, steps


def _train(scores: list, theta: np.ndarray, taught: int, rise: float, steps: int) -> tuple:
    moved, predicted = theta, np.zeros(len(scores))
    for _ in range(steps):
        features = np.array([track.gradient.expected(score, moved) for score in scores])
        step = np.linalg.pinv(features[[taught]])[:, 0] * rise / steps
        predicted += features @ step
        moved = moved + step
    return predicted, np.array([score(moved) - score(theta) for score in scores])


train = TrackExercise(_training_cases, _train, name="train", lesson="the extra on many small steps")
