"""Scores, gradients, training and edits for any toy, as `lpakit.gradients.toys` defines one.

Each function works on a copy of the model, on the CPU in float64 and with dropout off.
"""

from copy import deepcopy

import numpy as np
import torch
from torch import Tensor, nn
from torch.func import functional_call, grad, vmap

from lpakit.algebra import RelationAlgebra
from lpakit.errors import InputError
from lpakit.gradients.toys import require_positive

MAX_ENTRIES = 50_000_000


@torch.no_grad()
def logits(algebra: RelationAlgebra, model: nn.Module) -> np.ndarray:
    """The score of each of `algebra.queries`: (queries,)."""
    return _scores(_copy(model), _triples(algebra)).numpy()


@torch.enable_grad()
def gradient_features(algebra: RelationAlgebra, model: nn.Module) -> np.ndarray:
    """Definition 1 for each of `algebra.queries`: (queries, trainable parameters), ready for `check_slp`.

    >>> from lpakit.algebra import check_slp, example_algebra
    >>> from lpakit.gradients.toys import Factorized
    >>> algebra = example_algebra(3)
    >>> check_slp(algebra, gradient_features(algebra, Factorized(algebra))).holds
    True
    """
    return _jacobian(_copy(model), _triples(algebra)).detach().numpy()


@torch.enable_grad()
def train(
    algebra: RelationAlgebra, model: nn.Module, alignment: float = 0, steps: int = 200, rate: float = 0.03
) -> nn.Module:
    """A copy trained by Adam on the truth of every query, plus `alignment` · mean(1 + cos(φ(q), φ(¬q)))."""
    require_positive(steps=steps)
    if not (0 <= alignment < np.inf and 0 < rate < np.inf):
        raise InputError(f"Give an alignment of 0 or more and a positive rate, not {alignment} and {rate}.")
    model, triples = _copy(model), _triples(algebra)
    truth = torch.tensor([algebra.is_true(query) for query in algebra.queries], dtype=torch.float64)
    negated = torch.as_tensor(algebra.rows(negate=True))
    optimizer = torch.optim.Adam(_trainable(model).values(), lr=rate)
    for _ in range(steps):
        loss = nn.functional.binary_cross_entropy_with_logits(_scores(model, triples), truth)
        if alignment:
            features = _jacobian(model, triples)
            lengths = features.norm(dim=1).clamp_min(1e-12)
            cosines = (features * features[negated]).sum(dim=1) / (lengths * lengths[negated])
            loss = loss + alignment * (1 + cosines).mean()
        optimizer.zero_grad()
        loss.backward()
        optimizer.step()
    return model


@torch.enable_grad()
def edit(
    algebra: RelationAlgebra, model: nn.Module, query: tuple[str, str, str], rise: float, steps: int = 1
) -> nn.Module:
    """A copy after real gradient steps on one query, each sized to raise its logit by `rise / steps`.

    The sizing is to first order, so more steps land closer to `rise`.
    """
    require_positive(steps=steps)
    if not np.isfinite(rise):
        raise InputError(f"The rise must be a finite number, not {rise}.")
    model, triple = _copy(model), _triples(algebra)[[algebra.index(query)]]
    parameters = list(_trainable(model).values())
    for _ in range(steps):
        feature = _gradient(model, triple)
        if not feature.any():
            raise InputError(f"The gradient of {query} is zero, so no step moves it. Edit another query.")
        with torch.no_grad():
            step = feature * rise / (steps * feature @ feature)
            for parameter, part in zip(parameters, step.split([p.numel() for p in parameters]), strict=True):
                parameter += part.view(parameter.shape)
    return model


def _copy(model: nn.Module) -> nn.Module:
    if not isinstance(model, nn.Module):
        raise InputError(f"The model must be an instance of a torch module, not {model!r}.")
    return deepcopy(model).to("cpu", torch.float64).eval()


def _triples(algebra: RelationAlgebra) -> Tensor:
    """(queries, 3): the head, relation and tail of each query, as indices."""
    return torch.cartesian_prod(*map(torch.arange, algebra.shape))


def _trainable(model: nn.Module) -> dict[str, Tensor]:
    parameters: dict[str, Tensor] = {name: p for name, p in model.named_parameters() if p.requires_grad}
    if not parameters:
        raise InputError("The model has no trainable parameters. Set requires_grad on at least one.")
    return parameters


def _scores(model: nn.Module, triples: Tensor) -> Tensor:
    try:
        scores = model(*triples.T)
    except (TypeError, IndexError) as error:
        raise InputError(
            f"The model must take this algebra's indices as (heads, relations, tails), but raised {error!r}."
        ) from error
    if not isinstance(scores, Tensor) or scores.numel() != len(triples):
        found = tuple(scores.shape) if isinstance(scores, Tensor) else type(scores).__name__
        raise InputError(f"The model must return one logit a query: shape ({len(triples)},), not {found}.")
    if torch.is_grad_enabled() and not scores.requires_grad:
        raise InputError("The model's logits have no gradient. Do not detach them or round them to integers.")
    return scores.reshape(-1)


def _gradient(model: nn.Module, triple: Tensor, create_graph: bool = False) -> Tensor:
    parameters = list(_trainable(model).values())
    score = _scores(model, triple)
    parts = torch.autograd.grad(score, parameters, create_graph=create_graph, materialize_grads=True)
    return torch.cat([part.flatten() for part in parts])


def _jacobian(model: nn.Module, triples: Tensor) -> Tensor:
    """(queries, parameters), itself differentiable."""
    parameters = _trainable(model)
    count = sum(parameter.numel() for parameter in parameters.values())
    if count * len(triples) > MAX_ENTRIES:
        raise InputError(
            f"{len(triples):,} gradients of {count:,} parameters exceed {MAX_ENTRIES:,} numbers. "
            "Freeze some parameters, or use fewer entities."
        )
    _gradient(model, triples[-1:])  # refuses a model that is no toy, in words

    def score(values: dict[str, Tensor], triple: Tensor) -> Tensor:
        return functional_call(model, values, tuple(triple[:, None])).sum()

    try:
        parts = vmap(grad(score), in_dims=(None, 0))(parameters, triples)
    except RuntimeError:  # vmap cannot batch recurrent layers, or Python that branches on a tensor
        return torch.stack([_gradient(model, triple, create_graph=True) for triple in triples.split(1)])
    return torch.cat([part.reshape(len(triples), -1) for part in parts.values()], dim=1)
