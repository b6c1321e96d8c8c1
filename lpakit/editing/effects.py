"""What an update does to queries: the change that their gradients predict, and the real one."""

import math
from collections.abc import Iterable, Mapping, Sequence
from functools import partial
from typing import Any, TypeAlias

import numpy as np
import pandas as pd
from torch.autograd.forward_ad import make_dual

from lpakit.arguments import one_of
from lpakit.editing.answers import answers
from lpakit.editing.updates import Changes, Update, lengths_of, moved, numbers, placed
from lpakit.errors import InputError, notice
from lpakit.gradients.probe import GradientProbe
from lpakit.models.anatomy import Anatomy
from lpakit.models.checkpoints import refused
from lpakit.models.spans import Completion, Span
from lpakit.models.temporary import replaced_weights
from lpakit.pairs import is_empty

Queries: TypeAlias = pd.DataFrame | Mapping[str, Completion] | Sequence[Completion]


def forecast(probe: GradientProbe, update: Update, facts: Queries) -> pd.DataFrame:
    """The facts that an update will disturb, the most disturbed first, without making the edit.

    `facts` is a table with the columns prompt and target, or a list or a dict of such tuples. Each
    gains `before`, its score now, and `predicted`, the first-order change ⟨∇s, update⟩ in nats.
    """
    anatomy, changes = placed(probe, update)
    table, _, spans = _tabled(probe, facts)
    [found] = effects(anatomy, changes, spans, [], "Forecast" * probe.progress)
    table = table.assign(before=found.score.to_numpy(), predicted=found.slope.to_numpy())
    return table.sort_values("predicted", key=abs, ascending=False, kind="stable")


def ripples_of(
    probe: GradientProbe,
    update: Update,
    queries: Queries,
    sizes: Sequence[float] = (1.0,),
    *,
    cosine_with: str | None = None,
) -> pd.DataFrame:
    """For each size and query, the real change in its score beside ⟨∇s, size · update⟩.

    `queries` is a dict of (prompt, target), a list of them, or a table with those columns. The
    gradient is taken in the update's parameters, whichever the probe measures. The columns are
    size, query, prompt, target, foil (if any query has one), asked (empty), before, predicted,
    actual and length. `cosine_with` names a query, and adds the probe's cosine of each with it.
    """
    return ripple_table(probe, *placed(probe, update), queries, sizes, cosine_with)


def ripple_table(
    probe: GradientProbe,
    anatomy: Anatomy,
    changes: Changes,
    queries: Queries,
    sizes: Sequence[float],
    cosine_with: str | None = None,
) -> pd.DataFrame:
    """`ripples_of`, for changes whose weights have been found."""
    factors = numbers("sizes", sizes, max(1, np.asarray(sizes).size))
    rows, texts, spans = _tabled(probe, queries)
    rows = rows.reset_index(names="query", drop="query" in rows)
    one_of("cosine_with", cosine_with, [*rows["query"], None])
    before, *afters = effects(anatomy, changes, spans, factors, "Ripples" * probe.progress)
    length = math.hypot(*lengths_of(changes).values())
    table = pd.concat(
        [
            rows.assign(
                size=size,
                asked=np.nan,
                before=before.score,
                predicted=size * before.slope,
                actual=after.score - before.score,
                length=abs(size) * length,
            )
            for size, after in zip(factors, afters, strict=True)
        ],
        ignore_index=True,
    )
    table.insert(0, "size", table.pop("size"))
    if cosine_with is not None:
        against = [texts[list(rows["query"]).index(cosine_with)]]
        table["cosine"] = np.resize(probe.cosines(texts, against), len(table))  # at every size
    return table


def effects(
    anatomy: Anatomy, changes: Changes, spans: list[Span], sizes: Iterable[float], title: str = ""
) -> list[pd.DataFrame]:
    """The `answers` of the model as it is, with their slopes, and then at each size of an edit."""

    def with_tangents() -> Any:
        return replaced_weights({w: make_dual(w.read().detach(), changes[w]) for w in changes})

    def at(size: float) -> Any:
        return replaced_weights(moved(changes, size))

    versions: list[Any] = [with_tangents, *(partial(at, size) for size in sizes)]
    with refused("The update can't be measured", "The model needs forward-mode derivatives."):
        found = answers(anatomy, spans, versions, title)
    if not all(np.isfinite(table.score + table.slope).all() for table in found):
        notice("Some changes are not finite: the edit is too large for float32. Lower its size.")
    return found


def _tabled(probe: GradientProbe, queries: Any) -> tuple[pd.DataFrame, list[Any], list[Span]]:
    """Queries in any form as a table, whose index has their names, as tuples, and as tokens."""
    columns, texts = ["prompt", "target", "foil"], []
    if isinstance(queries, list | tuple):
        queries = dict(enumerate(queries))
    if isinstance(queries, Mapping):
        texts = list(queries.values())
    elif isinstance(queries, pd.DataFrame) and set(columns[:2]) <= set(queries):
        texts = [row[: 3 - is_empty(row[2])] for row in queries.reindex(columns=columns).to_numpy()]
    if not texts:
        raise InputError("Give a table with prompt and target, or a list or dict of such tuples.")
    spans = probe.encoder.queries(texts)
    if isinstance(queries, Mapping):
        cells = [dict(zip(columns, text, strict=False)) for text in texts]
        queries = pd.DataFrame(cells, pd.Index(list(queries), tupleize_cols=False))
    return queries, texts, spans
