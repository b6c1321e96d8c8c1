"""`evaluate`: lets an editor make the edits of a file, and measures what they did."""

import inspect
import re
from collections.abc import Callable
from contextlib import nullcontext
from typing import Any

import pandas as pd
import torch
from tqdm import tqdm

from lpakit.arguments import one_of
from lpakit.editing.effects import effects
from lpakit.editing.updates import (
    Update,
    applied,
    lengths_of,
    name_of,
    placed,
    require_probe,
)
from lpakit.errors import InputError, collected_notices, located, notice
from lpakit.evaluation.reading import load_edits
from lpakit.evaluation.results import finished, measured, spans_of
from lpakit.facts.controls import CONTROLS
from lpakit.gradients.probe import GradientProbe

Editor = Callable[..., Update]
KEYWORDS = ["prompt", "target", "subject"]


@torch.inference_mode(False)
@torch.enable_grad()
def evaluate(
    probe: GradientProbe,
    editor: Editor,
    data: Any,
    mode: str = "fresh",
    *,
    negations: bool = False,
    per_relation: int | str | None = None,
    seed: int = 0,
) -> pd.DataFrame:
    """Make the edits of `data` with an editor, and give the table of queries that `compare` gives.

    `editor(probe, prompt=, target=, subject=)` returns an update, and leaves the model as it was.
    The mode "fresh" starts each record from the unedited model, "sequential" makes all the edits in
    a row, and "batch" calls the editor once, with three lists. `negations` words a negation for
    each edit that has none. `edit_scores` sums the table up.
    """
    require_probe(probe)
    one_of("mode", mode, ["fresh", "sequential", "batch"])
    try:
        inspect.signature(editor).bind(probe, **dict.fromkeys(KEYWORDS))
    except (TypeError, ValueError) as error:  # the latter for a partial with a stray keyword
        raise InputError(
            "The editor must take editor(probe, prompt=, target=, subject=), and any setting that "
            f"you give it, such as layer=: {error}."
        ) from None
    tables: list[pd.DataFrame] = []
    lengths = []
    with collected_notices() as notices:
        rows = load_edits(data, per_relation, seed, negations)
        trials = _afresh(rows) if mode == "fresh" else [rows]
        spans = [spans_of(trial, probe.encoder) for trial in trials]  # refuses before any edit
        watched = [(rows.prompt[0], rows.target[0])]
        unedited = probe.scores(watched)
        bar = tqdm(None, "Edits", sum(rows.test == "efficacy"), disable=not probe.progress)
        for trial, own in zip(trials, spans, strict=True):
            edits = trial[trial.test == "efficacy"]
            if mode == "batch":
                update = editor(probe, **edits[KEYWORDS].to_dict("list"))
                bar.update(len(edits))
            else:
                update = _in_a_row(probe, editor, edits, bar, is_start=not tables)
            if not abs(probe.scores(watched) - unedited) < 1e-3:
                raise InputError(
                    "The editor has changed the model itself. Load the model again, and let the "
                    "editor return its change and put the weights back."
                )
            is_made = mode == "batch" or update
            anatomy, changes = placed(probe, update) if is_made else (probe.anatomy, {})
            title = "Scoring" * (probe.progress and mode != "fresh")
            before, after = effects(anatomy, changes, own, [1], title)
            tables.append(measured(trial, before, after, probe.tokenizer))
            lengths.append(
                {name_of(weight): length for weight, length in lengths_of(changes).items()}
            )
        bar.close()
    name = re.sub(r"<function (\S+) at \w+>", r"\1", repr(editor))
    return finished(
        pd.concat(tables, ignore_index=True),
        notices,
        base=probe.model.name_or_path,
        edited=f"the edits of {name} in the mode “{mode}”",
        prompt_format=probe.options.prompt_format,
        lengths=pd.DataFrame(lengths).mean().to_dict(),
    )


def _afresh(rows: pd.DataFrame) -> list[pd.DataFrame]:
    """Each edited record, with the facts that no edit aims at. `edit` says whose turn it is."""
    aimed = rows.record.isin(rows.record[rows.test == "efficacy"])
    others = rows[~aimed & ~rows.condition.isin(CONTROLS)]
    return [
        pd.concat([own, others]).assign(edit=own.id.iloc[0])
        for _, own in rows[aimed].groupby("record", sort=False)
    ]


def _in_a_row(
    probe: GradientProbe, editor: Editor, edits: pd.DataFrame, bar: tqdm, is_start: bool
) -> Update:
    """The sum of some edits, each made on the model that the earlier ones left.

    If the very first is refused, the fault is likely in the editor's settings, so that is an error.
    """
    total: Update = {}
    for edit in edits.itertuples():
        try:
            with (
                located(f"The edit with id {edit.id}: "),
                applied(probe, total) if total else nullcontext(),
            ):
                update = editor(probe, prompt=edit.prompt, target=edit.target, subject=edit.subject)
                _, changes = placed(probe, update)
            for weight, change in changes.items():
                name = name_of(weight)
                total[name] = total.get(name, 0) + change
        except InputError as error:
            if is_start and not total:
                raise
            notice(f"{error} This edit was not made, and is scored all the same.")
        bar.update()
    return total
