"""Gradient steps in the weights that a probe measures, and steps solved to make chosen changes."""

from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager

import numpy as np
import pandas as pd
import torch
from numpy.typing import ArrayLike
from torch import Tensor

from lpakit.arguments import one_of
from lpakit.editing.effects import ripple_table
from lpakit.editing.updates import (
    Changes,
    Update,
    copies,
    numbers,
    require_copies,
    require_probe,
    running_with,
)
from lpakit.errors import InputError
from lpakit.gradients.features import features_of
from lpakit.gradients.probe import GradientProbe
from lpakit.gradients.products import Factored, Gradients
from lpakit.models.spans import Completion
from lpakit.models.temporary import float32_eval


def gradient_step(probe: GradientProbe, queries: Sequence[Completion], steps: ArrayLike) -> Update:
    """The update Σ step · φ(query) in the measured weights. A negative step lowers its query.

    If a tied head is measured as separate, the update has zeros for the embedding, which stays.
    """
    update = {}
    for weight, change in _stepped(probe, queries, steps, start=0).items():
        for name, value in probe.model.named_parameters(remove_duplicate=False):
            if value is weight.value:
                holder = probe.model.get_submodule(name.rpartition(".")[0])
                if holder is weight.holders[0]:
                    update[name] = change
                elif holder not in weight.holders:
                    update[name] = torch.zeros_like(change)
    return update


@contextmanager
def edited(probe: GradientProbe, queries: Sequence[Completion], steps: ArrayLike) -> Iterator[None]:
    """Within the block, the measured weights are θ + Σ step · φ(query).

    To first order, scores change by `gram @ steps`. It is `applied` for a `gradient_step`, in less
    memory.
    """
    values = _stepped(probe, queries, steps, start=1)
    with running_with(probe.anatomy, values):
        yield


def solve_steps(gram: ArrayLike, changes: ArrayLike) -> np.ndarray:
    """(query,): the steps of the shortest update that changes the scores as asked, to first order.

    >>> solve_steps([[2, 1], [1, 2]], [1, -1]).round(6)
    array([ 1., -1.])
    """
    products = np.array(gram, dtype=float, ndmin=2)
    if products.shape != (len(products),) * 2 or not np.isfinite(products).all():
        raise InputError(
            f"The Gram matrix, of shape {products.shape}, is not square, or holds NaN or infinity. "
            "Give probe.gram(queries), of queries whose scores are finite."
        )
    wanted = numbers("changes", changes, len(products))
    # Solved on cosines, so that a well-known fact's short gradient is not mistaken for rounding.
    lengths = np.sqrt(np.where(np.diag(products) > 0, np.diag(products), 1))
    cosines = products / np.outer(lengths, lengths)
    steps = np.linalg.lstsq(cosines, wanted / lengths, rcond=1e-6)[0] / lengths
    if not np.allclose(products @ steps, wanted, rtol=0, atol=1e-3 * np.abs(wanted).max()):
        raise InputError(
            "No update makes those changes, since the queries' gradients are dependent or zero. "
            "Remove a repeated query, or ask for less."
        )
    return steps


def ripples(
    probe: GradientProbe,
    queries: Mapping[str, Completion],
    changes: Mapping[str, float],
    sizes: Sequence[float] = (1.0,),
) -> pd.DataFrame:
    """Take the shortest update that is predicted to make `changes`, and see what it does.

    `queries` and `changes` are keyed by names of your choice. One change alone gives a plain
    gradient step. The table is that of `ripples_of`, and `asked` holds each change times the size.
    """
    require_probe(probe)
    if not isinstance(queries, Mapping) or not isinstance(changes, Mapping) or not changes:
        raise InputError(
            "Name the queries and a change: {'fact': (prompt, target)} and {'fact': 1}."
        )
    for name in changes:
        one_of("query", name, queries)
    wanted = numbers("changes", list(changes.values()), len(changes))
    given = [queries[name] for name in changes]
    update = _stepped(probe, given, solve_steps(probe.gram(given), wanted), start=0)
    table = ripple_table(probe, probe.anatomy, update, queries, sizes)
    return table.assign(asked=table["size"] * table["query"].map(changes))


def _stepped(
    probe: GradientProbe, queries: Sequence[Completion], steps: ArrayLike, start: int
) -> Changes:
    """start · θ + Σ step · φ(query), for each measured weight."""
    require_probe(probe)
    if probe.options.metric != "euclidean":
        raise InputError(
            "A gradient step moves scores by the Euclidean Gram matrix, which this probe does not "
            "give. Use probe.with_options(metric='euclidean')."
        )
    spans = probe.encoder.queries(queries)
    if not spans:
        raise InputError("An edit needs a query. Give a list of (prompt, target).")
    amounts = numbers("steps", steps, len(spans))
    anatomy = probe.anatomy
    require_copies(anatomy.weights, 2, "A gradient step")
    values = {weight: value.mul_(start) for weight, value in copies(anatomy.weights).items()}
    with float32_eval(anatomy):
        # A batch that runs out of memory is repeated, so it is added only once it has been made.
        for rows, (_, features) in probe.batches(anatomy, [(s,) for s in spans], features_of):
            for weight, gradients in features.items():
                _add(values[weight], gradients, amounts[rows])
    return values


def _add(value: Tensor, gradients: Gradients, steps: np.ndarray) -> None:
    """value += Σ step · gradient, with only one query's gradient formed at a time."""
    formed = gradients.formed(value.shape) if isinstance(gradients, Factored) else iter(gradients)
    for step in steps:
        value.add_(next(formed).to(value.device), alpha=step)
