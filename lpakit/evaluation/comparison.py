"""`compare`: what an edit that is already made, by any tool, did to some facts."""

import os
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from lpakit.editing.differences import opened
from lpakit.editing.effects import effects
from lpakit.editing.saving import load_update
from lpakit.editing.updates import lengths_of, placed
from lpakit.editing.weights import (
    NoUpdate,
    along,
    answers_of,
    differing,
    is_rounding,
    require_same,
    weights_of,
)
from lpakit.errors import InputError, collected_notices, notice
from lpakit.evaluation.reading import load_edits
from lpakit.evaluation.results import finished, measured, spans_of
from lpakit.gradients.probe import GradientProbe
from lpakit.models import loading
from lpakit.models.spans import Encoder, Span
from lpakit.options import Options

Measured = tuple[pd.DataFrame, pd.DataFrame, dict[str, float]]  # before, after, and the lengths
CHECKED = 8  # queries, on which a model without an adapter must agree with its weights


def compare(
    base: str | os.PathLike,
    edited: str | os.PathLike,
    data: Any = "builtin",
    *,
    negations: bool = False,
    per_relation: int | str | None = None,
    seed: int = 0,
    prompt_format: str = "plain",
    device: str = "auto",
    memory_limit: str | None = None,
) -> pd.DataFrame:
    """A row for each query of `data`, with what an edited model did to it, and what was predicted.

    `base` and `edited` are folders or hub names, and may be peft adapters. `edited` may also be a
    file that `save_update` wrote. `data` is a benchmark's file or a table of pairs, and `negations`
    words a negation for each edit that has none. `edit_scores` sums the table up.
    """
    if not isinstance(base, str | os.PathLike) or not isinstance(edited, str | os.PathLike):
        raise InputError("Give two folders or hub names. For loaded models, see `difference`.")
    with collected_notices() as notices:
        rows = load_edits(data, per_relation, seed, negations)
        tokenizer = loading.load_tokenizer(str(base))
        model = opened(base, None, device, memory_limit)
        spans = spans_of(
            rows, Encoder(tokenizer, model.config, Options(prompt_format=prompt_format))
        )
        if Path(edited).expanduser().is_file():
            probe = GradientProbe(model, tokenizer)
            update = load_update(probe, edited)
            before, after = effects(*placed(probe, update), spans, [1], "Comparing")
            lengths = lengths_of(update)
        else:
            second = opened(edited, base, device, memory_limit, beside=model)
            before, after, lengths = _of_two(model, second, spans)
    return finished(
        measured(rows, before, after, tokenizer),
        notices,
        base=str(base),
        edited=str(edited),
        prompt_format=prompt_format,
        lengths=lengths,
    )


def _of_two(base: Any, edited: Any, spans: list[Span]) -> Measured:
    """The slope is given only if the two models' merged weights give their real scores."""
    after = answers_of(edited, spans, title="Edited model")
    try:
        old, new = weights_of(base, edited)
        lengths, rounded = {}, 0
        for name, first, second in differing(base, old, new):
            lengths[name] = first.dist(second).item()
            rounded += is_rounding(first, second)
        # An adapter may act on some tokens only. Another configuration shows on any long query.
        longest = after.span.map(lambda span: len(span.ids)).nlargest(CHECKED).index
        checked = after if hasattr(edited, "peft_config") else after.loc[longest]
        require_same(base, new, checked, "Checking the update")
        if rounded == len(lengths):
            raise InputError(
                "The two models have the same weights, but for any rounding. Give the edited model."
            )
        if rounded:
            notice(f"{rounded} tensors differ only by rounding to 16 bits. That counts as an edit.")
        if hasattr(base, "peft_config"):
            require_same(base, old, answers_of(base, spans), "Checking the base")
        return answers_of(base, spans, along(old, new), "Base model"), after, lengths
    except NoUpdate as error:
        notice(f"“Actual” is measured on the edited model, but “predicted” is left empty. {error}")
        return answers_of(base, spans, title="Base model").assign(slope=np.nan), after, {}
