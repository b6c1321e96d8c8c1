"""The contest of docs/signed.md. `python -m tools.contest` prints its table from the stored rows.

`python -m tools.reference contest contest_summary` runs it again. Each method first tries its
settings on edits of the tuning relations, and only its best one meets the test relations.
"""

import time
from collections.abc import Callable, Iterable
from itertools import product
from typing import Any

import pandas as pd
import torch
import torch.nn.functional as F
from torch import Tensor

from lpakit import SMALL, GradientProbe, signed, studies
from lpakit.gradients.onednn import OneDNNLinears
from lpakit.gradients.prefixes import as_tree
from lpakit.models.anatomy import trunk_of
from lpakit.signed.edits import descend
from lpakit.signed.reader import Reader, trained
from lpakit.signed.text import chosen_states, codes_of
from lpakit.statistics import ratio_interval
from tools import rivals
from tools.questions import WORDINGS, batches_of, is_right, judged_from, merit, queries_of

SEEDS = (0, 1, 2)
RERUN = 1  # the weight editors are dear, so they get the first edit of each test relation
SETTINGS: dict[str, list[tuple[float, float]]] = {
    "product": list(product([1.4, 1.8, 2.2], [1.7, 2.0, 2.3])),  # the two sharpnesses
    "sum": list(
        product([0.2, 0.45, 0.7], [0.25, 0.5, 0.75])
    ),  # the sign's share, who's of the rest
}
Entry = tuple[str, tuple[float, float], int]  # method, setting and seed


def features(reader: Reader, method: str, setting: tuple[float, float]) -> Callable[..., Tensor]:
    """The package's product at a setting, or the same factors side by side, so that cosines add."""

    def multiplied(states: Tensor, codes: Tensor) -> Tensor:
        kept, reader.sharpness = reader.sharpness, setting
        z = reader.features(states, codes)
        reader.sharpness = kept
        return z

    def added(states: Tensor, codes: Tensor) -> Tensor:
        sign, who, relation = reader(states, codes)
        first, second = setting
        shares = first, (1 - first) * second, (1 - first) * (1 - second)
        parts = zip(shares, (sign[:, None], who, relation), strict=True)
        return F.normalize(torch.cat([share**0.5 * F.normalize(x) for share, x in parts], 1))

    return multiplied if method == "product" else added


def read(probe: GradientProbe, prompts: Iterable[str]) -> list[tuple[Tensor, Tensor, Tensor]]:
    """For each prompt, the reader's states, the codes, and the states that the head is given."""
    texts = [tuple(ids) for ids in probe.tokenizer(list(prompts)).input_ids]
    with as_tree(probe.anatomy, texts) as (inputs, paths):
        output = trunk_of(probe.model)(**inputs, use_cache=False, output_hidden_states=True)
    states, last = chosen_states(output.hidden_states)[0], output.last_hidden_state[0]
    return [(states[paths[x]], codes_of(probe.tokenizer, x), last[paths[x]]) for x in texts]


def asked(per_text: list[Tensor]) -> Tensor:
    """The rows at each prompt's end, and then those within the last text, which is a passage."""
    return torch.cat([*(rows[-1:] for rows in per_text[:-1]), per_text[-1][:-1]])


@torch.no_grad()
def adapter_edit(
    probe: GradientProbe, rows: pd.DataFrame, readers: dict[int, Reader], entries: list[Entry]
) -> pd.DataFrame:
    """One edit's queries under each entry.

    z has length 1, so an edit is δ zᵀ with the same δ for every entry. A query's state then moves
    by δ times the cosine of its z with the fact's.
    """
    head, texts = probe.anatomy.head, read(probe, rows.prompt)
    last = asked([last for _, _, last in texts])
    target = torch.tensor(probe.tokenizer(f" {rows.target.iloc[0]}").input_ids)
    with OneDNNLinears():
        delta, _ = descend(head, last[:1], torch.ones(1, 1), target, torch.tensor([True]), 1.0)
        logits, shift = head(last), head(delta.T)
    before = judged_from(probe.tokenizer, rows, logits.log_softmax(1))
    rows = rows.assign(before=before.score, wrote=before.writes)
    tables = []
    for method, setting, seed in entries:
        z_of = features(readers[seed], method, setting)
        z = asked([z_of(states, codes) for states, codes, _ in texts])
        after = judged_from(probe.tokenizer, rows, (logits + z @ z[:1].T * shift).log_softmax(1))
        found = rows.assign(after=after.score, writes=after.writes)
        tables.append(found.assign(method=method, setting=str(setting), seed=seed))
    return pd.concat(tables)


def best(tuning: pd.DataFrame, settings: dict[str, list]) -> list[tuple[str, Any]]:
    """Each method with its setting of the highest merit. A tie goes to the first."""
    merits = tuning.groupby(["method", "setting"], sort=False).apply(merit)
    return [(method, own[merits[method].argmax()]) for method, own in settings.items()]


def adapter_tuning(probe: GradientProbe, readers: dict[int, Reader]) -> pd.DataFrame:
    """Nine settings of the product and nine of the sum, on two edits of each tuning relation."""
    relations = WORDINGS.relation[WORDINGS.split == "tuning"].unique()
    edits = [queries_of(probe.tokenizer, *edit) for edit in product(relations, [0, 1])]
    entries = [(method, setting, 0) for method in SETTINGS for setting in SETTINGS[method]]
    return pd.concat(adapter_edit(probe, rows, readers, entries) for rows in edits)


def adapter_test(
    probe: GradientProbe, readers: dict[int, Reader], chosen: list[tuple[str, Any]]
) -> pd.DataFrame:
    """The chosen settings with each seed. The product is timed as a user would call it."""
    edits = [rows for batch in batches_of(probe.tokenizer, "test") for rows in batch]
    entries = [(method, setting, seed) for method, setting in chosen for seed in SEEDS]
    found = pd.concat(adapter_edit(probe, rows, readers, entries) for rows in edits)
    with signed.attached(probe, readers[0].features):
        start = time.process_time()
        for rows in edits[::13]:
            signed.signed_edit(probe, rows.prompt[0], rows.target[0])
        seconds = (time.process_time() - start) / len(edits[::13])
    return found.assign(seconds=found.method.map({"product": seconds}))


def contest(probe: GradientProbe) -> pd.DataFrame:
    """All rows for one model. Settings are chosen on SmolLM2, and only it meets the rivals.

    Rows of the split "test" by editors that this file can't afford or no longer has are kept: those
    of fine-tuning and LoRA on all 104 edits, and those of the memory of lpakit's earlier releases.
    """
    probe.model.float()
    passages, stored = signed.labelled_passages(probe), studies.stored("contest", SMALL)
    readers = {seed: trained(passages, seed) for seed in SEEDS}
    if probe.model.name_or_path != SMALL:
        return adapter_test(probe, readers, best(stored[stored.split == "tuning"], SETTINGS))
    entries = [(method, each) for method, own in rivals.SETTINGS.items() for each in own]
    [edits] = batches_of(probe.tokenizer, "tuning")
    tuning = pd.concat([adapter_tuning(probe, readers), rivals.weight_edits(edits, entries)])
    edits = [rows for batch in batches_of(probe.tokenizer, "test") for rows in batch[:RERUN]]
    chosen = best(tuning, rivals.SETTINGS)
    rerun = [rivals.weight_edits(edits[at : at + 8], chosen) for at in range(0, len(edits), 8)]
    kept = stored[(stored.split == "test") & ~stored.method.isin(list(SETTINGS))]
    tested = adapter_test(probe, readers, best(tuning, SETTINGS))
    return pd.concat([tuning, tested, pd.concat(rerun).assign(split="rerun"), kept])


HEADINGS = {
    "fact": "The fact has a probability over ½",
    "paraphrase": "A paraphrase rises",
    "agreement": "An agreeing frame rises",
    "shown negation": "The plain “not” falls",
    "negating word": "An unseen negation falls",
    "no negating word": "One with no negating word falls",
    "double negation": "A double negation rises",
    "other subject": "Another subject stays",
    "other relation": "Another relation stays",
    "question": "“Yes” rises after a question",
    "writes fact": "It writes the target after the fact",
    "writes paraphrase": "It writes the target after a paraphrase",
    "writes denial": "It does not write it after a denial",
    "writes other subject": "It writes as before of another subject",
    "ordinary text": "Added loss on text, nats a token",
}


def outcomes(results: pd.DataFrame) -> pd.DataFrame:
    """A row for each test query and each thing that is judged of it, with its `value`.

    An editor that was run on all edits and again on some is judged on all, and on what it writes
    where that was recorded.
    """
    rows = results[results.split != "tuning"].reset_index(drop=True)
    whole = rows.method[rows.split == "test"].unique()
    moved = rows[(rows.split == "test") | ~rows.method.isin(whole)]
    is_text = moved["query"] == "ordinary text"
    value = (100.0 * is_right(moved)).mask(is_text, moved.before - moved.after)
    written = rows.dropna(subset="writes")
    kind = written["query"].str.replace("shown negation|.*negating word", "denial", regex=True)
    right = (written.writes == " " + written.target) != (kind == "denial")
    right = right.mask(kind == "other subject", written.writes == written.wrote)
    both = [moved.assign(value=value), written.assign(query="writes " + kind, value=100.0 * right)]
    return pd.concat(both).query("query in @HEADINGS")


def summary(probe: GradientProbe) -> pd.DataFrame:
    """Each method's figures over all seeds, with 95% intervals from resampling the relations."""
    return summary_of(studies.stored("contest", probe.model.name_or_path))


def summary_of(results: pd.DataFrame) -> pd.DataFrame:
    found = []
    for (method, query), rows in outcomes(results).groupby(["method", "query"], sort=False):
        means = rows.groupby("relation").value.mean().to_numpy()
        interval = ratio_interval(means, means * 0 + 1)
        found.append((method, query, means.mean(), *interval, rows.edit.nunique()))
    return pd.DataFrame(found, columns=["method", "query", "mean", "low", "high", "edits"])


COLUMNS = {  # a heading's model and method
    "adapter": (SMALL, "product"),
    "on distilgpt2": ("distilbert/distilgpt2", "product"),
    "sum": (SMALL, "sum"),
    "memory": (SMALL, "memory"),
    "LoRA": (SMALL, "LoRA"),
    "fine-tuning": (SMALL, "fine-tuning"),
    "ROME": (SMALL, "ROME"),
}


def manuals_table() -> str:
    """The stored summary, in Markdown. An interval of no width is left out."""
    cells = {}
    for row in studies.stored("contest_summary").itertuples():
        digits = 3 if row.query == "ordinary text" else 0
        mean, low, high = (f"{x:z.{digits}f}" for x in (row.mean, row.low, row.high))
        text = mean if low == high or digits else f"{mean}±{(row.high - row.low) / 2:.0f}"
        cells[row.query, row.model, row.method] = text
    lines = [["", *COLUMNS], ["---"] * (1 + len(COLUMNS))]
    for query, name in HEADINGS.items():
        lines.append([name, *(cells[query, *column] for column in COLUMNS.values())])
    return "\n".join(f"|{'|'.join(line)}|" for line in lines)


if __name__ == "__main__":
    print(manuals_table())
