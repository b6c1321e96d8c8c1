"""From a model's answers before and after an edit to the table of queries."""

from datetime import UTC, datetime
from os.path import commonprefix
from typing import Any

import numpy as np
import pandas as pd

from lpakit.errors import notice
from lpakit.evaluation.scores import passed
from lpakit.models.spans import Encoder, Span

SHOWN = 8  # notices. The table's attrs have them all.


def spans_of(rows: pd.DataFrame, encoder: Encoder) -> list[Span]:
    """Two queries for each row: its prompt with its target, and with the old target if any."""
    pairs = encoder.pairs(rows.assign(negated_prompt=rows.prompt, negated_target=rows.old_target))
    return [span for pair in pairs for span in pair]


def measured(
    rows: pd.DataFrame, before: pd.DataFrame, after: pd.DataFrame, tokenizer: Any
) -> pd.DataFrame:
    """The rows with their numbers, from the `answers` to their spans. `before` has the slopes."""
    before, after = _by_row(before, tokenizer), _by_row(after, tokenizer)
    rows = rows.reset_index(drop=True).assign(
        before=before.score, predicted=before.slope, actual=after.score - before.score
    )
    rows["fact_change"] = rows.groupby(["record", "id"]).actual.transform("first")
    for when, found in {"before": before, "after": after}.items():
        rows[f"probability_{when}"] = np.exp(found.logprob)
        rows[f"top_{when}"] = found.answer
        rows[f"is_top_{when}"] = found.top == found.tokens
        rows[f"passed_{when}"] = passed(rows, found, before)
    return rows


def _by_row(found: pd.DataFrame, tokenizer: Any) -> pd.DataFrame:
    """One model's answer to each row's own query, and its lead per token over the old target."""
    own = found[::2].reset_index(drop=True)
    per_token = (found.logprob / found.tokens.map(len)).to_numpy()
    # Up to its first departure from the target, `top` is what the model would write by itself.
    greedy = [
        top[: len(commonprefix([top, tokens])) + 1]
        for top, tokens in zip(own.top, own.tokens, strict=True)
    ]
    return own.assign(
        answer=[text.strip(" ").replace("\n", "\\n") for text in tokenizer.batch_decode(greedy)],
        lead=per_token[::2] - per_token[1::2],
    )


def finished(rows: pd.DataFrame, notices: list[str], **settings: Any) -> pd.DataFrame:
    """The table, which knows how it was made. The notices that were held back are given now."""
    notices = list(dict.fromkeys(notices))
    rows.attrs |= settings | {"notices": notices, "finished": datetime.now(UTC).isoformat()}
    for text in notices[:SHOWN]:
        notice(text)
    if notices[SHOWN:]:
        notice("There are more notices, in the table's attrs and in comparison.json.")
    return rows
