"""Plain autograd, one query at a time: the readable reference, and the way for layers with no shortcut."""

from collections.abc import Sequence

import torch
from torch import Tensor, nn

from lpakit.gradients.anatomy import Anatomy, Weight
from lpakit.gradients.borrow import standing_in
from lpakit.gradients.products import Gradients
from lpakit.gradients.scoring import score
from lpakit.gradients.spans import Span


def leaves(weights: Sequence[Weight]) -> dict[Weight, Tensor]:
    """Stand-ins that share the weights' memory, and ask for a gradient whatever the model's own flags say."""
    return {weight: nn.Parameter(weight.value.detach()) for weight in weights}


def autograd_features(
    anatomy: Anatomy, spans: Sequence[Span], weights: Sequence[Weight]
) -> tuple[Tensor, dict[Weight, Gradients]]:
    """Each query's score, and its whole gradient for each of `weights`."""
    values = leaves(weights)
    scores, gradients = [], []
    with standing_in(values):
        for span in spans:
            own = score(anatomy, [span])
            gradients.append(torch.autograd.grad(own, list(values.values()), materialize_grads=True))
            scores.append(own.detach())
    by_weight = [[gradient.contiguous() for gradient in column] for column in zip(*gradients, strict=True)]
    return torch.cat(scores), dict(zip(weights, by_weight, strict=True))
