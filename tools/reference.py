"""Remake the tables in data/reference: python -m tools.reference [TABLE ...] [--model NAME]"""

import argparse
import json
from collections.abc import Callable, Iterable, Sequence
from itertools import product
from pathlib import Path
from typing import Any

import nbformat
import pandas as pd
from huggingface_hub import try_to_load_from_cache

from lpakit import GradientProbe, add_controls, editors, load_pairs, studies
from lpakit.catalogue import SMALL
from lpakit.editing import applied, mlp_output, ripples
from lpakit.editing.mlp import edited_block
from lpakit.paths import DATA, NOTEBOOKS
from lpakit.runs.provenance import hardware, versions
from lpakit.studies.cosines import KEYS, pairs_or_sample
from tools import contest

FAMILY = [SMALL, "HuggingFaceTB/SmolLM2-360M-Instruct", "HuggingFaceTB/SmolLM2-1.7B-Instruct"]
MODELS = [SMALL, "openai-community/gpt2"]
CHOICES: dict[str, dict[str, Any]] = {
    "defaults": {},
    "shared head": {"tied_head": "shared"},
    "chat prompt": {"prompt_format": "chat"},
    "bfloat16": {"precision": "bfloat16"},
    "final norm": {"final_norm": True},
}
# The changes that each update is asked to make, and the sizes at which it is tried.
UPDATES = {
    "gradient": ({"fact": 1}, [0.1, 0.3, 1, 3, 10, 30]),
    "chosen": ({"fact": 1, "negation": -1, "other subject": 0, "unrelated": 0}, [0.1, 1]),
}


def pairs(probe: GradientProbe) -> pd.DataFrame:
    """Negation with its six controls, then the converse and two-hop sets."""
    tables = [add_controls(load_pairs()), load_pairs("converse"), load_pairs("two-hop")]
    return probe.measure(pd.concat(tables, ignore_index=True))


def answers(probe: GradientProbe) -> pd.DataFrame:
    """Yes-or-no questions in both metrics."""
    asked = studies.sample_pairs(3, "negation", "other_target", "unrelated_fact")
    return studies.yes_or_no(probe, asked, both_metrics=True)


def open_choices(probe: GradientProbe, pairs: pd.DataFrame | None = None) -> pd.DataFrame:
    """The cosines under each choice that the paper leaves open, made alone.

    `change` is a pair's cosine minus its cosine under the defaults.
    """
    pairs = pairs_or_sample(pairs, 2, "negation")
    cosines = {
        name: probe.with_options(**choice).measure(pairs).cosine
        for name, choice in CHOICES.items()
        if name != "chat prompt" or probe.tokenizer.chat_template
    }
    return pd.concat(
        pairs[KEYS].assign(option=name, cosine=cosine, change=cosine - cosines["defaults"])
        for name, cosine in cosines.items()
    )


def gradient_edits(probe: GradientProbe, facts: Iterable[tuple] | None = None) -> pd.DataFrame:
    """Predicted and actual changes for each false fact, under a gradient step and a chosen one."""
    return pd.concat(
        ripples(probe, queries, changes, sizes).assign(
            relation=relation, subject=subject, update=update
        )
        for relation, subject, queries in (studies.false_facts() if facts is None else facts)
        for update, (changes, sizes) in UPDATES.items()
    )


def edit_cosines(
    probe: GradientProbe, edits: pd.DataFrame | None = None, layer: int | None = None
) -> pd.DataFrame:
    """Each query's cosine with its edit's fact: the probe's, and in W in both metrics."""
    edits = studies.false_edits() if edits is None else edits
    second = edits.rename(columns={"prompt": "negated_prompt", "target": "negated_target"})
    pairs = second.query("query != 'fact'").merge(
        edits.query("query == 'fact'")[["edit", "prompt", "target"]]
    )
    block = edited_block(probe, layer)
    matrix = mlp_output(probe, block)[0].rpartition(f".{block}.")[2]
    probe_of_w = probe.with_options(
        layers=block, modules=matrix, head=False, final_norm=False, metric="euclidean"
    )
    in_w = probe_of_w.measure(pairs, both_metrics=True)
    return pairs[["edit", "query"]].assign(
        cosine=probe.measure(pairs).cosine,
        cosine_w=in_w.cosine,
        cosine_whitened=in_w.cosine_whitened,
    )


def report_cards(
    probe: GradientProbe, comparisons: Iterable[Sequence[str]] | None = None
) -> pd.DataFrame:
    """The Gram matrices of comparisons, each given as (relation, converse, *entities).

    There is one for each score, with "not" and with "also", and it has a row for each query.
    """
    if comparisons is None:
        comparisons = pd.read_csv(DATA / "comparisons.csv").itertuples(index=False)
    tables = []
    for (relation, converse, *entities), score, word in product(
        comparisons, ["cloze", "yes or no"], ["not", "also"]
    ):
        queries = studies.worded(studies.comparison(relation, converse, entities), score, word)
        columns = {
            "relation": relation,
            "score": score,
            "word": word,
            "prompt": [query[0] for query in queries],
            "gram": list(probe.gram(queries).astype("float32")),
        }
        tables.append(pd.DataFrame(columns))
    return pd.concat(tables)


def rescaling(
    probe: GradientProbe,
    pairs: pd.DataFrame | None = None,
    factors: Sequence[float] = (0.01, 0.1, 1, 10, 100),
) -> pd.DataFrame:
    """Both metrics, with the last state's three largest coordinates stretched by each factor."""
    pairs = pairs_or_sample(pairs, 1, "negation", "unrelated_prompt")
    extra, tables = cells_of("extras/more_controls"), []
    for factor in factors:
        with applied(probe, extra["other_units"](probe, extra["stretching"](probe, factor))):
            tables.append(studies.both_metrics(probe, pairs).assign(factor=float(factor)))
    return pd.concat(tables, ignore_index=True)


def cells_of(notebook: str) -> dict[str, Any]:
    """What a notebook's cells with the tag "study" define. They load no model."""
    scope: dict[str, Any] = {"__name__": "__main__"}
    for cell in nbformat.read(NOTEBOOKS / f"{notebook}.ipynb", 4).cells:
        if "study" in cell.metadata.get("tags", []):
            exec(cell.source, scope)
    return scope


def head(probe: GradientProbe) -> pd.DataFrame:
    """The two factors of the head's cosine."""
    some = studies.sample_pairs(2, "negation", "neutral_word", "other_target", "unrelated_fact")
    return cells_of("extras/why_gradients_align")["output_factors"](probe, some)


def rome_tokens(probe: GradientProbe) -> pd.DataFrame:
    """Each token's dose of lesson 11's edit, and its part of the prediction."""
    lesson = cells_of("11_real_editors")
    return lesson["parts"](probe, list(lesson["prompts"]))


def rome_negation(probe: GradientProbe) -> pd.DataFrame:
    """The ripples of lesson 11's edit, when its search is shown the negation."""
    return cells_of("11_real_editors")["with_a_negation"](probe)


def threats(probe: GradientProbe) -> pd.DataFrame:
    """The workbench's forecast for its first edit."""
    update = editors.rome(probe, "The capital of France is", "Lyon", "France")
    ranked = cells_of("workbench")["threats"](probe, update, load_pairs())
    return ranked.assign(edit="The capital of France is Lyon")


def lesson_12(name: str) -> Callable[[GradientProbe], pd.DataFrame]:
    """A function of lesson 12's cells, with its defaults."""
    return lambda probe: cells_of("12_edits_that_obey_negation")[name](probe)


def signed_cosines(probe: GradientProbe) -> pd.DataFrame:
    """Lesson 12's picture, for the product and for the sum."""
    measure = cells_of("12_edits_that_obey_negation")["figure_2_twice"]
    return pd.concat([measure(probe, combine, facts=5) for combine in ("product", "sum")])


def signed_limits(probe: GradientProbe) -> pd.DataFrame:
    """Lesson 12's edit, with its harder questions."""
    lesson = cells_of("12_edits_that_obey_negation")
    return lesson["taught"](probe, asked=lesson["HARDER"])


# Each table's study, and the models that it is stored for.
TABLES: dict[str, tuple[Callable[[GradientProbe], pd.DataFrame], list[str]]] = {
    "pairs": (pairs, MODELS),
    "options": (open_choices, MODELS),
    "layers": (studies.by_block, MODELS),
    "modules": (studies.by_module, MODELS),
    "random": (studies.untrained, MODELS),
    "questions": (studies.yes_or_no, MODELS),
    "head": (head, MODELS),
    "edits": (gradient_edits, MODELS),
    "report_cards": (report_cards, MODELS),
    "editors": (studies.editor_ripples, [SMALL, "distilbert/distilgpt2"]),
    "rome_tokens": (rome_tokens, [SMALL]),
    "rome_negation": (rome_negation, [SMALL]),
    "threats": (threats, [SMALL]),
    "editor_cosines": (edit_cosines, [SMALL, "distilbert/distilgpt2"]),
    "contest": (contest.contest, [SMALL, "distilbert/distilgpt2"]),
    "contest_summary": (contest.summary, [SMALL, "distilbert/distilgpt2"]),
    "signed_cosines": (signed_cosines, [SMALL]),
    "signed_taught": (lesson_12("taught"), [SMALL]),
    "signed_limits": (signed_limits, [SMALL]),
    "signed_penalty": (lesson_12("penalty_runs"), ["distilbert/distilgpt2"]),
    "signed_drift": (lesson_12("both_drifts"), ["distilbert/distilgpt2"]),
    "metrics": (studies.both_metrics, [*FAMILY, MODELS[1], "EleutherAI/pythia-160m"]),
    "second_family": (studies.both_metrics, ["allenai/OLMo-2-0425-1B-Instruct"]),
    "answers": (answers, [SMALL, FAMILY[-1]]),
    "rescaling": (rescaling, MODELS),
}


def save(table: str, probe: GradientProbe, rows: pd.DataFrame) -> None:
    """Store `rows` for the probe's model, with a record. Other models' rows stay."""
    model, path = probe.model.name_or_path, DATA / "reference" / f"{table}.parquet"
    parts = dict(list(pd.read_parquet(path).groupby("model", sort=False))) if path.exists() else {}
    parts[model] = rows.assign(model=model)
    pd.concat(parts.values()).to_parquet(path, index=False, compression="zstd")
    path = path.with_suffix(".json")
    record = json.loads(path.read_text()) if path.exists() else {}
    cached = try_to_load_from_cache(model, "config.json")
    record[model] = {
        "revision": Path(cached).parent.name if isinstance(cached, str) else None,
        "versions": versions(),
        "hardware": hardware(probe.model),
    }
    path.write_text(json.dumps(record, indent=2) + "\n")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument(
        "tables", nargs="*", metavar="TABLE", help=f"any of {', '.join(TABLES)}; none for all"
    )
    parser.add_argument("--model", help="remake the rows of this model alone")
    given = parser.parse_args()
    if unknown := set(given.tables) - set(TABLES):
        parser.error(
            f"there is no table {min(unknown)}. Name any of {', '.join(TABLES)}, or none for all."
        )
    work: dict[str, list[str]] = {}
    for table in given.tables or TABLES:
        for model in TABLES[table][1]:
            work.setdefault(model, []).append(table)
    if given.model and given.model not in work:
        parser.error(f"those tables are stored for {', '.join(work)}, and not for {given.model}.")
    for model in [given.model] if given.model else work:
        probe = GradientProbe(model)
        for table in work[model]:
            save(table, probe, TABLES[table][0](probe))
        del probe  # before the next model is loaded


if __name__ == "__main__":
    main()
