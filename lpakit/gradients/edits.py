"""Real gradient steps on a live model, undone afterwards."""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager

import numpy as np
import torch

from lpakit.errors import InputError
from lpakit.gradients.borrow import borrowed, standing_in
from lpakit.gradients.probe import GradientProbe
from lpakit.gradients.reference import leaves
from lpakit.gradients.scoring import score
from lpakit.gradients.spans import Query


@contextmanager
def edited(
    probe: GradientProbe, queries: Sequence[Query], steps: Sequence[float] | np.ndarray
) -> Iterator[None]:
    """Within the block, the measured weights are θ + Σ step · φ(query).

    The edited weights are copies that stand in for the model's own, which are never written to. To first
    order, scores change by `gram @ steps`.
    """
    spans = probe.encoder.queries(queries)
    if not spans or np.shape(steps) != (len(spans),) or not np.isfinite(steps).all():
        raise InputError(f"An edit needs one finite step for each of its {len(spans)} queries, not {steps}.")
    with borrowed(probe.anatomy):
        values = leaves(probe.anatomy.weights)
        with standing_in(values):
            scores = score(probe.anatomy, spans)
        weighting = torch.tensor(np.asarray(steps), dtype=scores.dtype, device=scores.device)
        updates = torch.autograd.grad(scores, list(values.values()), weighting, materialize_grads=True)
        # The update's own memory becomes the edited weight.
        new = {
            weight: torch.nn.Parameter(update.contiguous().add_(value), requires_grad=False)
            for (weight, value), update in zip(values.items(), updates, strict=True)
        }
    del values, scores, updates
    with standing_in(dict(new)):
        yield


def solve_steps(gram: np.ndarray, changes: Sequence[float] | np.ndarray) -> np.ndarray:
    """The steps of the shortest update that changes the queries' scores as asked, to first order.

    >>> solve_steps(np.array([[2.0, 1.0], [1.0, 2.0]]), [1, -1]).round(6)
    array([ 1., -1.])
    """
    if np.shape(changes) != (len(gram),):
        raise InputError(f"Give one change for each of the {len(gram)} queries.")
    steps = np.linalg.lstsq(gram, np.asarray(changes, float), rcond=1e-6)[0]
    if not np.allclose(gram @ steps, changes, atol=1e-3 * np.abs(changes).max()):
        raise InputError(
            "No update does that, since these queries' gradients are dependent. Remove a repeat."
        )
    return steps
