"""Cosines that autograd can differentiate in the model's weights, for use in a loss."""

from collections.abc import Sequence
from dataclasses import replace

import torch
from torch import Tensor
from torch.nn.attention import SDPBackend, sdpa_kernel

from lpakit.errors import InputError
from lpakit.gradients.features import features_of
from lpakit.gradients.products import inner
from lpakit.gradients.tables import Metric
from lpakit.models.anatomy import Anatomy, final_norms
from lpakit.models.spans import Span


def for_training(anatomy: Anatomy) -> Anatomy:
    """The anatomy whose passes record from the lowest trained weight up."""
    model, blocks = anatomy.model, anatomy.blocks
    trained = {value for value in model.parameters() if value.requires_grad}
    if not trained:
        raise InputError(
            "No weight of the model asks for a gradient. Call requires_grad_() on the parts that "
            "you want to train."
        )
    rounded = any(value.dtype != torch.float32 for value in trained)
    if rounded or anatomy.streamed or anatomy.options.precision != "float32":
        raise InputError(
            "Training needs the whole model in memory, and the trained weights in float32. "
            "Call float() on them, and leave out memory_limit and precision."
        )
    above = (blocks, anatomy.head, *final_norms(model))
    late = {value for part in above for value in part.parameters()}
    if trained - late.difference(model.get_input_embeddings().parameters()):
        return replace(anatomy, frozen=0, shared=True)
    lowest = [number for number, block in enumerate(blocks) if trained & set(block.parameters())]
    return replace(anatomy, frozen=min([anatomy.frozen, *lowest]))


def live_cosines(
    metric: Metric, anatomy: Anatomy, spans: Sequence[Span], hidden: Tensor | None
) -> Tensor:
    """The cosine of each two queries in turn: [pair]."""
    # The fused kernels of attention have no second derivative.
    with torch.enable_grad(), sdpa_kernel(SDPBackend.MATH):
        _, features = features_of(anatomy, spans, hidden, live=True)
        parts = [inner(own, own, len(spans) // 2) for own in metric(features).values()]
        gram = torch.stack(parts).sum(0)
        return gram[:, 0, 1] / (gram[:, 0, 0] * gram[:, 1, 1]).sqrt()
