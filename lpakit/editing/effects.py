"""What an update does to queries: the change that their gradients predict, and the real one."""

from collections.abc import Mapping, Sequence

import numpy as np
import pandas as pd
import torch
from torch import Tensor
from torch.nn.attention import SDPBackend, sdpa_kernel

from lpakit.arguments import one_of
from lpakit.editing.updates import Changes, Update, moved, numbers, placed, require_room
from lpakit.errors import InputError, notice
from lpakit.gradients.onednn import OneDNNLinears
from lpakit.gradients.probe import GradientProbe
from lpakit.gradients.scoring import score
from lpakit.models.anatomy import Anatomy
from lpakit.models.spans import Completion, Span
from lpakit.models.temporary import float32_eval, replaced_weights


def ripples_of(
    probe: GradientProbe,
    update: Update,
    queries: Mapping[str, Completion],
    sizes: Sequence[float] = (1.0,),
    *,
    cosine_with: str | None = None,
) -> pd.DataFrame:
    """For each size and query, the real change in its score beside ⟨∇s, size · update⟩.

    That gradient is taken in the update's parameters, whichever the probe measures. The columns are
    size, query, prompt, target, foil (if any query has one), asked (empty), before, predicted,
    actual and length. `cosine_with` names a query, and adds the probe's cosine of each with it.
    """
    if not isinstance(queries, Mapping) or not queries:
        raise InputError("Name the queries, as in {'fact': (prompt, target)}.")
    one_of("cosine_with", cosine_with, [*queries, None])
    anatomy, changes = placed(probe, update)
    require_room(changes, 2, "Measuring the ripples")
    table = ripple_table(probe, anatomy, changes, queries, sizes)
    if cosine_with is not None:
        cosines = probe.cosines(queries.values(), against=[queries[cosine_with]])
        table["cosine"] = np.resize(cosines, len(table))  # the same at every size
    return table


def ripple_table(
    probe: GradientProbe,
    anatomy: Anatomy,
    changes: Changes,
    queries: Mapping[str, Completion],
    sizes: Sequence[float],
    known: np.ndarray | None = None,
) -> pd.DataFrame:
    """`ripples_of` for located changes. `known` is the prediction at size 1, if it is at hand."""
    factors = numbers("sizes", sizes, max(1, np.asarray(sizes, object).size))
    spans = probe.encoder.queries(queries.values())
    predicted = np.zeros(len(spans)) if known is None else known

    def work(_: Anatomy, batch: list[Span], hidden: Tensor | None) -> tuple:
        return hidden, _first_order(anatomy, changes, batch, hidden) if known is None else 0

    def scores(stand_ins: Changes) -> np.ndarray:
        found = np.zeros(len(spans))
        with replaced_weights(stand_ins), float32_eval(anatomy), OneDNNLinears():
            for rows, hidden in batches:
                found[rows] = score(anatomy, [spans[row] for row in rows], hidden, False).tolist()
        return found

    batches = []  # each with what the frozen blocks make of it, which no size changes
    with float32_eval(anatomy):
        for rows, (hidden, slopes) in probe.batches(anatomy, [(span,) for span in spans], work):
            batches.append((rows, hidden))
            predicted[rows] += slopes
    before = scores({})
    length = np.sqrt(sum(change.square().sum().item() for change in changes.values()))
    texts = list(queries.values())
    foils = [text[2] if len(text) == 3 else None for text in texts]
    tables = []
    for size in factors:
        columns = {
            "size": size,
            "query": list(queries),
            "prompt": [text[0] for text in texts],
            "target": [text[1] for text in texts],
            **({"foil": foils} if any(foils) else {}),
            "asked": np.nan,
            "before": before,
            "predicted": size * predicted,
            "actual": scores(moved(changes, size)) - before,
            "length": abs(size) * length,
        }
        tables.append(pd.DataFrame(columns))
    table = pd.concat(tables, ignore_index=True)
    if not np.isfinite(table[["predicted", "actual"]]).all(axis=None):
        notice("Some changes are not finite: the edit is too large for float32. Lower its size.")
    return table


def _first_order(
    anatomy: Anatomy, changes: Changes, spans: list[Span], hidden: Tensor | None
) -> list[float]:
    """⟨∇s, change⟩ for a batch, as a Jacobian-vector product, so no query's gradient is formed."""

    def scores(*values: Tensor) -> Tensor:
        with replaced_weights(dict(zip(changes, values, strict=True))):
            return score(anatomy, spans, hidden)

    values = tuple(weight.read().detach() for weight in changes)
    # The product takes a second derivative, which fused attention lacks.
    with sdpa_kernel(SDPBackend.MATH), OneDNNLinears():
        return torch.autograd.functional.jvp(scores, values, tuple(changes.values()))[1].tolist()
