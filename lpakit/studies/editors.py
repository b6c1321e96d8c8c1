"""What real editors do to a fact's negation and neighbours."""

from collections.abc import Callable, Iterable, Sequence
from typing import Any

import numpy as np
import pandas as pd
from tqdm import tqdm

from lpakit.editing.editors import finetune, lora, rome
from lpakit.editing.effects import ripples_of
from lpakit.editing.updates import Update
from lpakit.errors import InputError
from lpakit.facts import add_controls, load_pairs
from lpakit.gradients.probe import GradientProbe
from lpakit.statistics import bootstrap

EDITORS: dict[str, Callable[..., Update]] = {"ROME": rome, "fine-tuning": finetune, "LoRA": lora}


def false_edits(count: int | None = None) -> pd.DataFrame:
    """A false fact for each built-in relation, or for the first `count`, with five other queries.

    All six score one target, which is another fact's. Every prompt begins with "Fact:", so that no
    subject is the first token.
    """
    rows = []
    for edit, (_, group) in enumerate(add_controls(load_pairs()).groupby("relation", sort=False)):
        fact = group.iloc[0]
        second = group[group.id == fact.id].set_index("condition")
        clause = fact.prompt
        if not clause.startswith(fact.subject):
            clause = clause[0].lower() + clause[1:]
        prompts = {
            "fact": fact.prompt,
            "negation": fact.negated_prompt,
            "denial": f"It is false that {clause}",
        }
        for name in ("paraphrase", "other_subject", "unrelated_prompt"):
            prompts[name.replace("_", " ")] = second.negated_prompt[name]
        target = second.negated_target["other_target"]
        rows += [
            (edit, fact.relation, fact.subject, name, f"Fact: {text}", target)
            for name, text in prompts.items()
        ]
    edits = pd.DataFrame(rows, columns=["edit", "relation", "subject", "query", "prompt", "target"])
    return edits if count is None else edits[edits.edit < count]


def editor_ripples(
    probe: GradientProbe,
    edits: pd.DataFrame | None = None,
    editors: dict[str, Callable[..., Update]] = EDITORS,
    layer: int | None = None,
    sizes: Sequence[float] = (0.05, 0.3, 1),
) -> pd.DataFrame:
    """The ripples of each of `edits`, a table like `false_edits()`, under each editor.

    An edit changes its query "fact", by `editor(probe, prompt=, target=, subject=)`. The columns
    are those of `ripples_of`, with edit, relation, subject, editor and `share`, which is a query's
    actual change over the fact's. A `layer` is passed on too. Without one, ROME edits its usual
    block, and the kit's other two editors train what the probe measures.
    """
    edits = false_edits() if edits is None else edits
    _require_columns(edits, "edit", "subject", "query", "prompt", "target")
    place = {} if layer is None else {"layer": layer}
    tables = []
    for edit, rows in tqdm(edits.groupby("edit"), disable=not probe.progress):
        queries = {row.query: (row.prompt, row.target) for row in rows.itertuples()}
        about = rows.iloc[0].filter(["relation", "subject"])
        prompt, target = queries["fact"]
        for editor, make in editors.items():
            update = make(probe, prompt=prompt, target=target, subject=about.subject, **place)
            table = ripples_of(probe, update, queries, sizes).drop(columns="asked")
            own = table.actual[table["query"] == "fact"].to_numpy().repeat(len(queries))
            tables.append(table.assign(share=table.actual / own, edit=edit, **about, editor=editor))
    return pd.concat(tables, ignore_index=True)


def over_edits(statistic: Callable[..., Any], rows: pd.DataFrame, *columns: str) -> pd.Series:
    """`statistic` of some columns, under the name mean, and its 95% interval over whole edits.

    The column `edit` of `rows` says which rows belong to one edit, and are resampled together.
    """
    _require_columns(rows, "edit", *columns)
    edits = [group[list(columns)].to_numpy() for _, group in rows.groupby("edit")]
    if len(edits) < 2:
        raise InputError("An interval needs the rows of two edits or more.")

    def of(chosen: Iterable[int]) -> float:
        return statistic(*np.concatenate([edits[number] for number in chosen]).T)

    ends = bootstrap(lambda draws: list(map(of, draws)), len(edits), 1000)
    return pd.Series([of(range(len(edits))), *ends], ["mean", "low", "high"])


def _require_columns(rows: pd.DataFrame, *names: str) -> None:
    for name in names:
        if name not in rows:
            raise InputError(f"The table has no column {name!r}. It needs {', '.join(names)}.")
