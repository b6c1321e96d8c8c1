"""Scores, gradients, training and edits for any toy.

Each function works on a copy of the model, on the CPU in double precision and with dropout off.
`inference_mode(False)` also turns gradients on, whatever the caller has set.
"""

from collections.abc import Callable, Iterable

import numpy as np
import torch
from torch import Tensor, nn
from torch.func import functional_call, grad, vmap

from lpakit.algebra import RelationAlgebra
from lpakit.algebra.numerics import require_size
from lpakit.arguments import whole_number
from lpakit.errors import InputError
from lpakit.toys.copies import ExactCopy


@torch.inference_mode(False)
def logits(algebra: RelationAlgebra, model: nn.Module) -> np.ndarray:
    """A toy's score for each of `algebra.queries`: (queries,)."""
    return ExactCopy(algebra, model).scores.detach().numpy()


@torch.inference_mode(False)
def gradient_features(algebra: RelationAlgebra, model: nn.Module) -> np.ndarray:
    """A toy's feature for each of `algebra.queries`: (queries, parameters), for `check_slp`.

    >>> from lpakit.algebra import check_slp, example_algebra
    >>> from lpakit.toys import Factorized
    >>> algebra = example_algebra(3)
    >>> check_slp(algebra, gradient_features(algebra, Factorized(algebra))).holds
    True
    """
    return _features(ExactCopy(algebra, model)).detach().numpy()


def opposition(features: Tensor, negated: Tensor) -> Tensor:
    """The mean of 1 + cos(φ(q), φ(¬q)), where `negated` holds the row of each query's negation."""
    return 1 + torch.cosine_similarity(features, features[negated], eps=1e-12).mean()


@torch.inference_mode(False)
def train(
    algebra: RelationAlgebra,
    model: nn.Module,
    alignment: float = 0,
    steps: int = 200,
    rate: float = 0.03,
    penalty: Callable[[Tensor, Tensor], Tensor] = opposition,
) -> nn.Module:
    """A copy of a toy, trained by Adam on the truth of every query.

    The loss is the cross-entropy, plus `alignment` times `penalty(features, negated)`.
    """
    whole_number("steps", steps)
    if not (0 <= alignment < np.inf and 0 < rate < np.inf):
        raise InputError(
            f"Give an alignment of 0 or more and a positive rate, not {alignment} and {rate}."
        )
    if penalty is not opposition and not alignment:
        raise InputError("`alignment` multiplies the penalty. Give it a positive strength.")
    copy = ExactCopy(algebra, model)
    truth = torch.tensor([algebra.is_true(query) for query in algebra.queries]).double()
    negated = torch.as_tensor(algebra.rows(negate=True))
    optimizer = torch.optim.Adam(copy.trainable().values(), lr=rate)
    for step in range(1, steps + 1):
        loss = nn.functional.binary_cross_entropy_with_logits(copy(copy.triples), truth)
        if alignment:
            cost = penalty(_features(copy), negated)
            if not isinstance(cost, Tensor) or cost.numel() != 1:
                raise InputError("The penalty must return a torch tensor of one number.")
            loss = loss + alignment * cost
        if not loss.isfinite():
            raise InputError(
                f"The loss is {loss.item()} at step {step}. Lower the rate, or mend the penalty."
            )
        optimizer.zero_grad()
        try:
            loss.backward()
        except RuntimeError as error:
            raise InputError(
                f"Training needs a derivative that torch lacks: {error} A penalty differentiates "
                "the model twice. Write that step in plain arithmetic, or train with alignment=0."
            ) from error
        optimizer.step()
    return copy.toy


@torch.inference_mode(False)
def edit(
    algebra: RelationAlgebra,
    model: nn.Module,
    query: tuple[str, str, str],
    rise: float,
    steps: int = 1,
) -> nn.Module:
    """A copy of a toy, after real gradient steps that raise one query's logit by `rise`.

    Each step is sized to first order, so more steps land closer to `rise`.
    """
    whole_number("steps", steps)
    if not np.isfinite(rise):
        raise InputError(f"The rise must be a finite number, not {rise}.")
    copy = ExactCopy(algebra, model)
    triple = copy.triples[algebra.index(query)]
    weights = [_real(weight.detach()) for weight in copy.trainable().values()]
    for _ in range(steps):
        feature = _feature(copy, triple)[0]  # (parameters,)
        if not feature.any():
            raise InputError(f"The gradient of {query} is zero, so no step moves it.")
        step = feature * rise / (steps * feature @ feature)
        parts = step.split([weight.numel() for weight in weights])
        for weight, part in zip(weights, parts, strict=True):
            weight += part.view(weight.shape)
    return copy.toy


def _real(tensor: Tensor) -> Tensor:
    """A view in which each complex number is two parameters: its real and its imaginary part."""
    return torch.view_as_real(tensor.resolve_conj()) if tensor.is_complex() else tensor


def _rows(gradients: Iterable[Tensor], queries: int) -> Tensor:
    """(queries, parameters), from the gradients for each of the model's tensors."""
    rows = torch.cat([_real(part).reshape(queries, -1) for part in gradients], dim=1)
    if not rows.isfinite().all():
        raise InputError("A gradient of the model is NaN or infinite. Look for a root or log at 0.")
    return rows


def _feature(copy: ExactCopy, triple: Tensor, create_graph: bool = False) -> Tensor:
    """(1, parameters), for one query."""
    weights = list(copy.trainable().values())
    score = copy(triple[None])
    parts = torch.autograd.grad(score, weights, create_graph=create_graph, materialize_grads=True)
    return _rows(parts, 1)


def _features(copy: ExactCopy) -> Tensor:
    """(queries, parameters), for every query. A penalty can differentiate the result again."""
    weights: dict[str, Tensor] = dict(copy.trainable())
    queries = len(copy.triples)
    count = sum(_real(weight).numel() for weight in weights.values())
    require_size(count * queries, "The gradients", "Freeze some parameters, or use fewer entities.")

    def score(values: dict[str, Tensor], triple: Tensor) -> Tensor:
        return functional_call(copy, values, triple[None]).sum()

    try:
        gradients = vmap(grad(score), in_dims=(None, 0))(weights, copy.triples)
    except (RuntimeError, InputError):
        # vmap cannot batch a recurrent layer, or Python that branches on a tensor.
        return torch.cat([_feature(copy, triple, create_graph=True) for triple in copy.triples])
    return _rows(gradients.values(), queries)
