"""`lpakit compare`: measures what an edit did to some facts, and writes a table and a report."""

import json
import os
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from os.path import commonprefix
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
from torch.nn.attention import SDPBackend, sdpa_kernel

from lpakit import files
from lpakit.arguments import parse_size
from lpakit.editing.differences import is_rounding, opened, real_answers
from lpakit.editing.saving import is_update_file, load_update
from lpakit.editing.updates import applied
from lpakit.editing.weights import NoUpdate, Weights, along, differing, rebuilt, weights_of
from lpakit.errors import InputError, collected_notices, notice
from lpakit.evaluation import scores
from lpakit.evaluation.queries import load_edits
from lpakit.gradients.probe import GradientProbe
from lpakit.models import loading
from lpakit.models.spans import Encoder, Span
from lpakit.options import Options
from lpakit.reports import verdict
from lpakit.reports.page import page
from lpakit.runs.provenance import versions
from lpakit.spreadsheet import to_csv

UNPREDICTED = "“Actual” is measured on the edited model, but “predicted” is left empty."


def compare(
    base: str,
    edited: str,
    data: Any = "builtin",
    out: str | os.PathLike = "comparison",
    per_relation: int | str | None = None,
    seed: int = 0,
    prompt_format: str = "plain",
    device: str = "auto",
    memory_limit: str | None = None,
) -> tuple[Path, pd.DataFrame]:
    """Print whether the edit took, and write the files. Returns the report and a summary."""
    folder = Path(out).expanduser()
    files.require_kind(folder, "comparison")
    with ExitStack() as stack:
        with collected_notices() as notices:
            rows, layout = load_edits(data, per_relation, seed)
            tokenizer = loading.load_tokenizer(base)
            models = stack.enter_context(_two_models(base, edited, tokenizer, device, memory_limit))
            encoder = Encoder(tokenizer, models[0].config, Options(prompt_format=prompt_format))
            # A row gives two queries: its prompt with its target, and with the old target.
            pairs = encoder.pairs(
                rows.assign(negated_prompt=rows.prompt, negated_target=rows.old_target)
            )
            weights, lengths = _update(*models)
            stack.enter_context(files.claimed(folder, "comparison"))
            spans = [span for pair in pairs for span in pair]
            before = real_answers(models[0], spans, "Base model")
            after = real_answers(models[1], spans, "Edited model")
            after["predicted"] = _predicted(models[0], weights, before, after)
        before, after = _by_row(before, spans, tokenizer), _by_row(after, spans, tokenizer)
        rows = rows.assign(
            before=before.score, predicted=after.predicted, actual=after.score - before.score
        )
        rows["fact_change"] = rows.groupby(["record", "id"]).actual.transform("first")
        for when, found in {"before": before, "after": after}.items():
            rows[f"probability_{when}"] = np.exp(found.logprob)
            rows[f"top_{when}"] = found.answer
            rows[f"is_top_{when}"] = found.is_top
            rows[f"passed_{when}"] = scores.passed(rows, layout, found, before)
        rows.attrs = {
            "base": str(base),
            "edited": str(edited),
            "data": str(data) if isinstance(data, str | os.PathLike) else "a table",
            "layout": layout,
            "per_relation": per_relation,
            "seed": seed,
            "prompt_format": prompt_format,
            "notices": list(dict.fromkeys(notices)),
            "versions": versions(),
            "lengths": lengths,
        }
        report = _write(folder, rows)
    print(verdict.as_text(rows), flush=True)
    for text in rows.attrs["notices"]:
        notice(text)
    return report, scores.summary(rows)


@contextmanager
def _two_models(
    base: str, edited: str, tokenizer: Any, device: str, memory_limit: Any
) -> Iterator[tuple[Any, Any]]:
    first = opened(base, None, device, memory_limit)
    first.set_experts_implementation("eager")  # the fused kernel has no forward-mode derivative
    if memory_limit:
        held = [value.nbytes for value in first.parameters() if not value.is_meta]
        memory_limit = max(1, parse_size(memory_limit) - sum(held) - max(held))
    path = Path(edited).expanduser()
    if not is_update_file(path):
        yield first, opened(edited, base, device, memory_limit)
        return
    second = opened(base, None, device, memory_limit)
    probe = GradientProbe(second, tokenizer)
    with applied(probe, load_update(probe, path)):
        yield first, second


def _update(base: Any, edited: Any) -> tuple[tuple[Weights, Weights] | None, dict[str, float]]:
    """Both models' weights, if the edit is a change of weights, and the length of each change."""
    lengths, rounded = {}, 0
    try:
        old, new = weights_of(base, edited)
        for name, before, after in differing(base, old, new):
            lengths[name] = before.dist(after).item()
            rounded += is_rounding(before, after)
        if rounded == len(lengths):
            rebuilt(base, new, real_answers(edited))
            raise InputError(
                "The two models have the same weights, but for any rounding. Give the edited model."
            )
    except NoUpdate as error:
        notice(f"{UNPREDICTED} {error}")
        return None, {}
    if rounded:
        notice(f"{rounded} tensors differ only by rounding to 16 bits. That counts as an edit too.")
    return (old, new), lengths


def _predicted(
    base: Any,
    weights: tuple[Weights, Weights] | None,
    before: pd.DataFrame,
    after: pd.DataFrame,
) -> pd.Series | float:
    """⟨∇s, update⟩, if the merged weights give both models' real scores on every query."""
    try:
        if weights:
            rebuilt(base, weights[1], after, "Checking the update")
            with sdpa_kernel(SDPBackend.MATH):  # fused attention has no forward-mode derivative
                return rebuilt(base, along(*weights), before, "Predicting").slope
    except NoUpdate as error:
        notice(f"{UNPREDICTED} {error}")
    return np.nan


def _by_row(found: pd.DataFrame, spans: list[Span], tokenizer: Any) -> pd.DataFrame:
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
        is_top=own.top == own.tokens,
        lead=per_token[::2] - per_token[1::2],
    )


def _write(folder: Path, rows: pd.DataFrame) -> Path:
    unused = [column for column in ("foil", "old_target") if not rows[column].any()]
    parts = [part for section in verdict.SECTIONS for part in section(rows)]
    contents = {
        "comparison.json": json.dumps(rows.attrs, indent=2).encode(),
        "ripples.csv": to_csv(rows.drop(columns=unused)),
        "ripples.parquet": rows.to_parquet(),
        "report.html": page("What the edit did", parts),
    }
    return files.write_all(folder, contents)["report.html"]
