"""Signed edits beside the usual editors, on relations and wordings that nothing was fitted on."""

from collections.abc import Iterable, Iterator, Sequence
from contextlib import AbstractContextManager
from typing import Any

import numpy as np
import pandas as pd

from lpakit.arguments import one_of
from lpakit.editing import applied
from lpakit.editing.mlp import edited_block
from lpakit.errors import InputError
from lpakit.gradients.onednn import OneDNNLinears
from lpakit.gradients.probe import GradientProbe
from lpakit.gradients.scoring import padded, run
from lpakit.models.streaming import device_of
from lpakit.models.temporary import float32_eval
from lpakit.paths import DATA
from lpakit.signed.edits import signed_edits
from lpakit.signed.facts import COLUMNS, checked_facts
from lpakit.signed.reader import fit_reader
from lpakit.statistics import ratio_interval
from lpakit.studies.editors import EDITORS
from lpakit.studies.steps import FalseFact, false_facts

WAYS = ("signed", "signed, all at once", *EDITORS)
PASSAGE = (
    "The",
    "rain stopped before noon, and the children ran outside to see what the wind had left in the "
    "garden.",
)
OTHERS = (
    "The Eiffel Tower is not in the city of",
    "It is false that the Eiffel Tower is in the city of",
    "The Eiffel Tower is located in",
    "The Eiffel Tower was designed by",
    "The Louvre is in the city of",
)


def held_out_edits(per_relation: int = 1, split: str = "test") -> pd.DataFrame:
    """False facts in each wording of data/signed_wordings.csv, with one row for each query.

    A subject is given another's answer. Subjects of several words come first, because ROME can't
    edit at a prompt's first token. The other subject is the relation's last, which is never edited.
    """
    one_of("split", split, ["tuning", "test"])
    one_of("per_relation", per_relation, range(1, 10))
    wordings = pd.read_csv(DATA / "signed_wordings.csv").query("split == @split")
    facts = pd.read_csv(DATA / "facts.csv")
    facts = facts.sort_values("subject", key=lambda names: ~names.str.contains(" "), kind="stable")
    rows: list[tuple] = []
    for relation, worded in wordings.groupby("relation", sort=False):
        own = facts[facts.relation == relation]
        subjects, answers = list(own.subject), list(own.target)
        for number, subject in enumerate(subjects[:per_relation]):
            others = answers[number + 1 :] + answers[:number]
            target = next(other for other in others if other not in f"{answers[number]} {subject}")
            queries = [
                *zip(worded["query"], worded.prompt.str.replace("[X]", subject), strict=True),
                ("other subject", worded.prompt.iloc[0].replace("[X]", subjects[-1])),
                ("unrelated", "My neighbour often talks about"),
            ]
            edit = f"{relation}/{number}", relation, subject
            rows += [(*edit, *query, target) for query in queries]
            rows.append((*edit, "ordinary text", *PASSAGE))
    return pd.DataFrame(rows, columns=["edit", "relation", "subject", "query", "prompt", "target"])


def _taught(probe: GradientProbe, editor: str, facts: pd.DataFrame) -> AbstractContextManager[Any]:
    """A block in which the model holds the facts. A weight editor takes only one."""
    one_of("editor", editor, WAYS)
    if editor.startswith("signed"):
        return signed_edits(probe, facts)
    [(prompt, subject, target)] = facts[COLUMNS].to_numpy()
    return applied(probe, EDITORS[editor](probe, prompt, target, subject, edited_block(probe)))


def _scores(probe: GradientProbe, rows: pd.DataFrame) -> np.ndarray:
    return probe.scores(_queries(rows))


def _queries(rows: pd.DataFrame) -> np.ndarray:
    return rows[["prompt", "target"]].to_numpy()


def _first_choices(probe: GradientProbe, rows: pd.DataFrame) -> Iterator[bool]:
    """For each row, whether greedy decoding gives its whole target."""
    anatomy = probe.anatomy
    with float32_eval(anatomy), OneDNNLinears():
        for span in probe.encoder.queries(_queries(rows)):
            logits = run(anatomy, padded([span.inputs]))[0, span.scored]
            yield tuple(logits.argmax(-1).tolist()) == span.target


def signed_ripples(
    probe: GradientProbe, edits: pd.DataFrame | None = None, using: Sequence[str] = WAYS
) -> pd.DataFrame:
    """`edits` once for each editor, with each query's score `before` and its `actual` change.

    `first_choice` says whether greedy decoding now gives the whole target.
    """
    edits = held_out_edits() if edits is None else edits.reset_index(drop=True)
    edits = edits.assign(before=_scores(probe, edits))
    singly = [rows for _, rows in edits.groupby("edit", sort=False)]
    tables = []
    for editor in using:
        for rows in [edits] if editor == "signed, all at once" else singly:
            with _taught(probe, editor, rows[rows["query"] == "fact"]):
                actual = _scores(probe, rows) - rows.before
                first_choice = list(_first_choices(probe, rows))
            tables.append(rows.assign(editor=editor, actual=actual, first_choice=first_choice))
    return pd.concat(tables, ignore_index=True)


def signed_consequences(
    probe: GradientProbe, facts: Iterable[FalseFact] | None = None
) -> pd.DataFrame:
    """The converse and two hops, under a signed edit and under one with its mirror image added.

    The mirror image has subject and target swapped, like the symmetric part in Theorem 2. The
    query "reversed" asks for that image itself, which does not follow from the fact.
    """
    tables = []
    for relation, subject, named in false_facts() if facts is None else facts:
        prompt, target = named["fact"]
        mirrored = prompt.replace(subject, target)
        queries = [(name, *named[name]) for name in ("fact", "converse", "two hops")]
        queries.append(("reversed", mirrored, subject))
        rows = pd.DataFrame(queries, columns=["query", "prompt", "target"])
        rows = rows.assign(relation=relation, subject=subject, before=_scores(probe, rows))
        both = pd.DataFrame([(prompt, subject, target), (mirrored, target, subject)], None, COLUMNS)
        for editor, taught in (("signed", both[:1]), ("signed and mirrored", both)):
            with signed_edits(probe, taught):
                tables.append(rows.assign(editor=editor, actual=_scores(probe, rows) - rows.before))
    return pd.concat(tables, ignore_index=True)


def shares(ripples: pd.DataFrame) -> pd.DataFrame:
    """Each query's mean change over the fact's, with a 95% interval, and how often it `fell`.

    The edits of a relation share their wordings, so whole relations are resampled.
    """
    if "model" in ripples and ripples.model.nunique() > 1:
        raise InputError(
            "The table holds several models. Give the rows of one, as stored(table, model) does."
        )

    found = []
    for editor, rows in ripples.groupby("editor", sort=False):
        means = rows.pivot_table("actual", "relation", "query", sort=False)
        for query in means:
            change, own = means[[query, "fact"]].to_numpy().T
            fell = (rows.actual[rows["query"] == query] < -0.01).mean()
            found.append(
                (query, editor, change.sum() / own.sum(), *ratio_interval(change, own), fell)
            )
    columns = ["query", "editor", "mean", "low", "high", "fell"]
    return pd.DataFrame(found, columns=columns).set_index("query")


def taught_two_ways(
    probe: GradientProbe,
    prompt: str = "The Eiffel Tower is in the city of",
    subject: str = "Eiffel Tower",
    target: str = "Rome",
    others: Sequence[str] = OTHERS,
) -> pd.DataFrame:
    """One fact under ROME and under a signed edit: the target's `actual` change after each prompt.

    `continuation` is what the model says there. The signed edit goes by whether it finds the
    subject, `named`, and by its reader's `polarity` and `similarity`.
    """
    [fact] = checked_facts({"prompt": prompt, "subject": subject, "target": target})
    prompts = list(dict.fromkeys([fact.prompt, *filter(None, map(str.strip, others))]))
    rows = pd.DataFrame({"prompt": prompts, "subject": fact.subject, "target": fact.target})
    reader = fit_reader(probe)
    polarity, keys = reader.read([fact.wording(text) or text for text in prompts])
    rows = rows.assign(
        polarity=polarity,
        similarity=reader.similarity(keys, keys[0]),
        before=_scores(probe, rows),
        named=[fact.wording(text) is not None for text in prompts],
    )
    tables = [rows.assign(editor="unedited", actual=0.0, continuation=_continuations(probe, rows))]
    for editor in ("ROME", "signed"):
        with _taught(probe, editor, rows[:1]):
            actual = _scores(probe, rows) - rows.before
            said = _continuations(probe, rows)
        tables.append(rows.assign(editor=editor, actual=actual, continuation=said))
    return pd.concat(tables, ignore_index=True)


def _continuations(probe: GradientProbe, rows: pd.DataFrame) -> list[str]:
    spans = probe.encoder.queries(_queries(rows))
    ids = padded([span.ids[: span.start][::-1] for span in spans], -1).flip(1)  # padded on the left
    ids = ids.to(device_of(probe.model.get_input_embeddings()))
    with float32_eval(probe.anatomy), OneDNNLinears():
        whole = probe.model.generate(
            ids.clamp(min=0),
            attention_mask=(ids >= 0).long(),
            max_new_tokens=len(spans[0].target) + 3,
            do_sample=False,
            pad_token_id=probe.tokenizer.eos_token_id,
        )
    said = probe.tokenizer.batch_decode(whole[:, ids.shape[1] :], skip_special_tokens=True)
    return [text.strip().partition("\n")[0] for text in said]
