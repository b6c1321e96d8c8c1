"""The exercise of lesson 12."""

from collections.abc import Iterator

import torch
from torch import Tensor

from lpakit.exercises._cases import normal
from lpakit.views.track import TrackExercise


def _factors() -> Iterator[tuple[Tensor, ...]]:
    yield torch.tensor([1.0, -1]), torch.tensor([[1.0, 2], [1, 2]]), torch.tensor([[3.0, 2]] * 2)
    yield torch.tensor([1.0, -1, -1]), *torch.tensor(normal(2, 3, 5)).float()


def _multiplied(sign: Tensor, who: Tensor, relation: Tensor) -> Tensor:
    return torch.nn.functional.normalize(sign[:, None] * who * relation)


multiplied = TrackExercise(_factors, _multiplied, tolerance=1e-5, name="multiplied", lesson=12)
