"""Real gradient steps on a live model, undone afterwards."""

from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import contextmanager

import numpy as np
import pandas as pd
import torch
from numpy.typing import ArrayLike
from torch import Tensor, nn

from lpakit.errors import InputError
from lpakit.gradients import memory
from lpakit.gradients.anatomy import Weight
from lpakit.gradients.batches import in_batches
from lpakit.gradients.borrow import borrowed, standing_in
from lpakit.gradients.probe import Features, GradientProbe
from lpakit.gradients.products import Factored, Gradients
from lpakit.gradients.scoring import score
from lpakit.gradients.spans import Query


@contextmanager
def edited(probe: GradientProbe, queries: Sequence[Query], steps: ArrayLike) -> Iterator[None]:
    """Within the block, the measured weights are θ + Σ step · φ(query).

    To first order, scores change by `gram @ steps`. The edited weights are float32 copies that stand in for
    the model's own, which are never written to. The model runs as it does when measured: without dropout or
    autograd, and in float32.
    """
    spans = probe.encoder.queries(queries)
    if not spans:
        raise InputError("An edit needs a query. Give a list of (prompt, target).")
    amounts = torch.from_numpy(_numbers("steps", steps, len(spans))).float()
    copies = _copies(probe.anatomy.weights)

    def add(numbers: list[int], _: Tensor, features: Features) -> None:
        for weight, gradients in features.items():
            _add(copies[weight], weight, gradients, amounts[numbers])

    probe._each_batch([(span,) for span in spans], add, "query")
    with standing_in(copies), borrowed(probe.anatomy):
        yield


def solve_steps(gram: ArrayLike, changes: ArrayLike) -> np.ndarray:
    """(query,): the steps of the shortest update that changes the scores as asked, to first order.

    >>> solve_steps([[2, 1], [1, 2]], [1, -1]).round(6)
    array([ 1., -1.])
    """
    products = np.asarray(gram, dtype=float)
    if products.ndim != 2 or len(products) != products.shape[1] or not products.size:
        raise InputError(f"The Gram matrix has shape {products.shape}. Give probe.gram(queries).")
    if not np.isfinite(products).all():
        raise InputError("The Gram matrix holds NaN or infinity. Check that the queries' scores are finite.")
    wanted = _numbers("changes", changes, len(products))
    # Solved on cosines, so that the short gradient of a well-known fact is not mistaken for rounding.
    lengths = np.sqrt(np.where(np.diag(products) > 0, np.diag(products), 1))
    steps = np.linalg.lstsq(products / np.outer(lengths, lengths), wanted / lengths, rcond=1e-6)[0] / lengths
    if not np.allclose(products @ steps, wanted, rtol=0, atol=1e-3 * np.abs(wanted).max()):
        raise InputError(
            "No update makes those changes, since these queries' gradients are dependent or zero. "
            "Remove a repeated query, or ask for less."
        )
    return steps


def ripples(
    probe: GradientProbe,
    queries: Mapping[str, Query],
    changes: Mapping[str, float],
    sizes: Sequence[float] = (1.0,),
) -> pd.DataFrame:
    """Take the shortest update that is predicted to make `changes`, and see what it does to all `queries`.

    Both are keyed by names of your choice. One change alone gives a plain gradient step. The update is
    multiplied by each of `sizes` in turn. There is a row for each size and query, with the columns size,
    query, prompt, target, foil (if any query has one), asked (empty if nothing was), before, predicted,
    actual and length (the update's).
    """
    if not isinstance(queries, Mapping) or not isinstance(changes, Mapping) or not changes:
        raise InputError("Name the queries and a change: {'fact': (prompt, target)} and {'fact': 1}.")
    if unknown := [name for name in changes if name not in queries]:
        raise InputError(f"{unknown[0]!r} is not among the queries. Use {', '.join(map(repr, queries))}.")
    wanted = _numbers("changes", list(changes.values()), len(changes))
    factors = _numbers("sizes", sizes, max(1, np.size(sizes)))
    texts, given = list(queries.values()), [list(queries).index(name) for name in changes]
    gram = probe.gram(texts)
    steps = solve_steps(gram[np.ix_(given, given)], wanted)
    scores = _scorer(probe, texts)
    before = scores()
    foils = [text[2] if len(text) == 3 else None for text in texts]
    tables = []
    for size in factors:
        with edited(probe, [texts[number] for number in given], size * steps):
            after = scores()
        columns = {
            "size": size,
            "query": list(queries),
            "prompt": [text[0] for text in texts],
            "target": [text[1] for text in texts],
            **({"foil": foils} if any(foils) else {}),
            "asked": [size * changes.get(name, np.nan) for name in queries],
            "before": before,
            "predicted": size * gram[:, given] @ steps,
            "actual": after - before,
            "length": abs(size) * np.sqrt(max(0, steps @ wanted)),
        }
        tables.append(pd.DataFrame(columns))
    return pd.concat(tables, ignore_index=True)


def _numbers(name: str, values: ArrayLike, count: int) -> np.ndarray:
    array = np.asarray(values)
    if array.shape != (count,) or array.dtype.kind not in "iuf" or not np.isfinite(array).all():
        raise InputError(f"The {name} are {values!r:.80}. Give a list of finite numbers, {count} in all.")
    return array.astype(float)


def _copies(weights: Sequence[Weight]) -> dict[Weight, Tensor]:
    """In float32, since 16 bits would round a small step away."""
    for device in {weight.value.device for weight in weights}:
        needed = sum(4 * weight.value.numel() for weight in weights if weight.value.device == device)
        if needed > memory.available(device):
            raise InputError(
                f"The edited weights need {memory.gb(needed)}, more than is free. Edit fewer layers, or "
                "leave room with a lower memory_limit."
            )
    with torch.inference_mode(False):
        return {
            weight: nn.Parameter(weight.value.detach().to(torch.float32, copy=True), requires_grad=False)
            for weight in weights
        }


def _add(value: Tensor, weight: Weight, gradients: Gradients, steps: Tensor) -> None:
    """value += Σ step · gradient, in place, so that no gradient has to be formed beside it."""
    if not isinstance(gradients, Factored):
        for step, gradient in zip(steps.tolist(), gradients, strict=True):
            value.add_(gradient, alpha=step)
        return
    a = (gradients.a.to(value.device) * steps.to(value.device)[:, None, None]).flatten(0, 1)
    g = gradients.g.to(value.device).flatten(0, 1)
    if gradients.expert is not None:
        experts = gradients.expert.to(value.device).flatten()
        for expert in experts.unique().tolist():
            value[expert].addmm_(g[experts == expert].T, a[experts == expert])
    elif value.ndim == 1:
        value.addmv_(g.T, a[:, 0])
    elif type(weight.holders[0]).__name__ == "Conv1D":  # GPT-2 stores its matrices transposed
        value.addmm_(a.T, g)
    else:
        value.addmm_(g.T, a)


def _scorer(probe: GradientProbe, queries: Sequence[Query]) -> Callable[[], np.ndarray]:
    """`probe.scores(queries)` for many edits: the blocks below the edited ones are run only once."""
    spans = probe.encoder.queries(queries)
    batches: list[tuple[list[int], Tensor | None]] = []
    with borrowed(probe.anatomy):
        groups = [(span,) for span in spans]
        in_batches(probe.anatomy, groups, lambda *batch: batches.append(batch), probe.batch_tokens, False)

    def scores() -> np.ndarray:
        found = np.zeros(len(spans))
        with borrowed(probe.anatomy):
            for numbers, hidden in batches:
                found[numbers] = score(probe.anatomy, [spans[n] for n in numbers], hidden, False).tolist()
        return found

    return scores
