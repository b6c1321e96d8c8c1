"""Tables of inner products: by pair, by module, query against query, and token against token."""

from collections import defaultdict
from collections.abc import Callable, Iterator, Sequence
from dataclasses import replace
from itertools import combinations_with_replacement, product
from typing import Any

import numpy as np
import pandas as pd
import torch.nn.functional as F
from torch import Tensor

from lpakit.errors import InputError
from lpakit.gradients.features import batch_uses, unbatched_uses
from lpakit.gradients.products import Factored, Features, inner, size, token_terms
from lpakit.gradients.scoring import LONG
from lpakit.models import memory
from lpakit.models.anatomy import Anatomy, Weight
from lpakit.models.spans import Span, context_of

HELD = 1_500_000_000  # bytes of features that are held at once, at most
Grams = dict[Weight, np.ndarray]  # each weight's inner products within each pair: [pair, 2, 2]
Metric = Callable[[Features], Features]  # gives features whose plain products are the metric's
# For some queries, each batch's places among them and its features.
Batches = Callable[[list[Span]], Iterator[tuple[list[int], Features]]]


def divided(dots: np.ndarray, lengths: np.ndarray) -> np.ndarray:
    """No epsilon, which would distort small gradients: a zero norm gives NaN."""
    return np.divide(dots, lengths, out=np.full(dots.shape, np.nan), where=lengths > 0).clip(-1, 1)


def _norms(gram: np.ndarray) -> dict[str, np.ndarray]:
    first, second = np.sqrt(gram.diagonal(axis1=1, axis2=2).clip(0)).T
    return {"norm": first, "negated_norm": second}


def cosine(gram: Any) -> np.ndarray:
    """[pair], from [pair, 2, 2]."""
    first, second = _norms(gram).values()
    return divided(gram[:, 0, 1], first * second)


def by_pair(pairs: pd.DataFrame, grams: Grams, scores: np.ndarray) -> pd.DataFrame:
    blocks, head = np.zeros((2, len(pairs), 2, 2))
    for weight, gram in grams.items():
        if weight.layer is None:
            head += gram
        else:
            blocks += gram
    return pairs.assign(
        cosine=cosine(blocks + head),
        cosine_block=cosine(blocks),
        cosine_head=cosine(head),
        **_norms(blocks + head),
        logprob=scores[:, 0],
        negated_logprob=scores[:, 1],
    )


def by_module(pairs: pd.DataFrame, grams: Grams) -> pd.DataFrame:
    modules: dict[tuple, Any] = defaultdict(int)
    for weight, gram in grams.items():
        modules[weight.layer, weight.module] += gram
    parts = []
    for (layer, module), gram in modules.items():
        part = pd.DataFrame({"row": pairs.index, "layer": layer, "module": module})
        parts.append(part.assign(cosine=cosine(gram), dot=gram[:, 0, 1], **_norms(gram)))
    return pd.concat(parts, ignore_index=True).astype({"layer": "Int64"})


def all_products(
    anatomy: Anatomy, batches: Batches, rows: list[Span], columns: list[Span]
) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Inner products, [row, column], and the squared lengths of the rows and of the columns.

    The shorter list's features are held, as many at a time as fit, and the other list's pass by
    them.
    """
    if len(columns) < len(rows):
        dots, second, first = all_products(anatomy, batches, columns, rows)
        return dots.T, first, second
    dots = np.zeros((len(rows), len(columns)))
    first, second = np.ones(len(rows)), np.ones(len(columns))
    room = min(HELD, memory.available(anatomy.device) // 4)
    flat: dict[Weight, bool] = {}  # decided once for each weight, so that all its batches agree

    def flattened(batch: tuple[list[int], Features]) -> tuple[list[int], Features]:
        _, features = batch
        for weight, own in features.items():
            if isinstance(own, Factored) and flat.setdefault(
                weight, own.is_cheaper_flat(len(rows))
            ):
                features[weight] = own.flattened()
        return batch

    def fill(own: list[int], kept: Features, others: list[int], features: Features) -> None:
        dots[np.ix_(own, others)] = sum(inner(kept[w], features[w])[0] for w in features)

    held, left = [], len(rows)
    for own, features in map(flattened, batches(rows)):
        first[own] = _squares(features, len(own))
        held.append((own, features))
        left -= len(own)
        if left and sum(size(kept) for _, kept in held) <= room:
            continue
        if rows == columns and sum(len(own) for own, _ in held) == len(rows):
            for one, other in combinations_with_replacement(held, 2):
                fill(*one, *other)
                dots[np.ix_(other[0], one[0])] = dots[np.ix_(one[0], other[0])].T
            return dots, first, first
        for others, features in map(flattened, batches(columns)):
            second[others] = _squares(features, len(others))
            for one in held:
                fill(*one, others, features)
            del features  # before the next batch's are made
        held.clear()
    return (dots + dots.T) / 2 if rows == columns else dots, first, second


def _squares(features: Features, queries: int) -> Any:
    return sum(inner(own, own, queries)[:, 0, 0].numpy() for own in features.values())


def by_token(anatomy: Anatomy, spans: Sequence[Span], metric: Metric) -> np.ndarray:
    """The terms of an inner product, summed over all weights: [token, token]."""
    m, n = (len(span.inputs) for span in spans)
    if max(m, n) > LONG:
        raise InputError(
            f"A table of tokens is for queries of up to {LONG:,} tokens. Shorten the query."
        )
    first, second = (_token_factors(anatomy, span, metric) for span in spans)
    table = np.zeros((m, n))
    for weight, lefts in first.items():
        for left, right in product(lefts, second.get(weight, [])):
            terms = token_terms(left, right).view(m, -1, n, right.a.shape[1] // n)
            table += terms.sum((1, 3)).cpu().numpy()
    return table


def _token_factors(anatomy: Anatomy, span: Span, metric: Metric) -> dict[Weight, list[Factored]]:
    """Each use of a weight that the metric counts, with equally many rows for each token read."""
    read = len(span.inputs)
    if anatomy.unbatched_reason:
        _, uses, rest = unbatched_uses(anatomy, span)
        given = min(len(span.ids), context_of(anatomy.config))
        uneven = [w for w, own in uses.items() if any(use.a.shape[1] != given for use in own)]
    else:
        _, uses = batch_uses(anatomy, [span], None)
        rest, uneven = {}, []
    formed: Features = {weight: [whole] for weight, whole in rest.items()}
    counted = metric(formed | {weight: own[0] for weight, own in uses.items()})
    for weight in (*rest, *uneven):
        if weight in counted:
            raise InputError(
                f"The gradient of {weight.module} cannot be split by token, since "
                f"{anatomy.unbatched_reason}. Choose linear layers with modules=, or use "
                "metric='whitened'."
            )

    def aligned(x: Tensor) -> Tensor:
        if anatomy.unbatched_reason:  # such a pass reads one token more than it needs
            return x[:, :read]
        return F.pad(x, (0, 0, max(0, read - x.shape[1]), 0))  # the head sees the last ones only

    def in_metric(weight: Weight, use: Factored) -> Any:
        return metric({weight: replace(use, a=aligned(use.a), g=aligned(use.g))})[weight]

    return {w: [in_metric(w, use) for use in own] for w, own in uses.items() if w in counted}
