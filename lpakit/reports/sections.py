"""The parts of report.ipynb that adapt to what a run holds: its models and its conditions."""

import json
import os
import textwrap
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import pandas as pd
import plotly.graph_objects as go
from IPython.display import HTML

from lpakit import plot
from lpakit.catalogue import PAPER_MEANS, short_name
from lpakit.facts import CONTROLS, condition_label, sentence
from lpakit.facts.templates import builtin_relations
from lpakit.pairs import with_labels
from lpakit.reports.figures import by_relation, histogram
from lpakit.reports.page import Table, heading, text
from lpakit.runs.record import Run, load_run
from lpakit.runs.summary import like_with_like, main_condition, paired_differences, summarize

PAPER_FIGURES = dict(zip(PAPER_MEANS, ["Figure 2", "Figure 4a", "Figure 4b"], strict=True))
PAPER_OPTIONS = {"metric": "euclidean", "modules": None, "head": True, "layers": [-1]}
MODEL_WRITTEN = {"builtin", "converse", "two-hop"}
ENDS = 30  # relations that are drawn from each end, if there are too many to draw all
HOPS = "Near 0, a small step that raises the first hop leaves its consequence alone."
MEANINGS = {
    "negation": "If a small step that raises a fact were always to lower its negation, the cosine "
    f"would be −1. The paper reports means from {min(PAPER_MEANS.values())} to "
    f"{max(PAPER_MEANS.values())}.",
    "converse": "A fact and its converse say the same thing, so logic asks for a cosine of +1.",
    "two_hop": HOPS,
    "multi_hop": HOPS,
    "paraphrase": "If a small step were to move a fact and its paraphrase alike, the cosine would "
    "be +1.",
}
TITLES = {
    "own_condition": "own query",
    "condition": "second query",
    "negated_prompt": "second prompt",
    "negated_target": "second target",
    "logprob": "score",
    "negated_logprob": "second score",
    "low": "95% from",
    "high": "to",
}


def find_run(out: str | os.PathLike) -> Run:
    """The run in `out`. The notebook lies one folder down, so the folder above is tried too."""
    above = Path("..", out)
    return load_run(above if above.exists() and not Path(out).exists() else out)


def _rows(run: Run) -> pd.DataFrame:
    """The results, with a condition and a second target in every row."""
    rows = with_labels(run.results)
    second = rows.get("negated_target", rows.target)
    return rows.assign(negated_target=second.mask(second == "", rows.target))


def _studied(run: Run) -> list[str]:
    """The conditions that get figures of their own: all that are no controls, or else the first."""
    rows = _rows(run)
    studied = [name for name in rows.condition.unique() if name not in CONTROLS]
    return studied or [main_condition(rows)]


def _departures(run: Run) -> list[str]:
    """The options that make this another measurement than the paper's."""
    given = PAPER_OPTIONS | run.record.get("options", {})
    return [f"{name}={given[name]}" for name in PAPER_OPTIONS if given[name] != PAPER_OPTIONS[name]]


def _labelled(rows: pd.DataFrame) -> pd.DataFrame:
    """With conditions in words, and with models by their short names unless two would share one."""
    short = rows.model.map(short_name)
    if short.nunique() == rows.model.nunique():
        rows = rows.assign(model=short)
    return rows.assign(condition=rows.condition.map(condition_label))


def _main_rows(run: Run) -> Iterator[tuple[str, str, pd.DataFrame]]:
    """For each studied condition and model: a title, the condition and its rows."""
    rows, conditions = _rows(run), _studied(run)
    labels = _labelled(rows).model
    for condition in conditions:
        for model, own in rows[rows.condition == condition].groupby("model", sort=False):
            title = labels[own.index[0]]
            if conditions != ["negation"]:
                title += f": {condition_label(condition)}"
            if condition == "negation" and model in PAPER_FIGURES and not _departures(run):
                title += f" (compare the paper's {PAPER_FIGURES[model]})"
            yield title, condition, own


def _summary_table(summary: pd.DataFrame, mean: str) -> Table:
    return Table(_labelled(summary).rename(columns=TITLES | {"mean": mean}), mean)


def means(run: Run) -> list[HTML]:
    """What was measured, what logic asks of it, the means, and the run's notices."""
    summary, source = summarize(_rows(run)), run.record["data"]["source"]
    paper = summary.model.map(PAPER_MEANS).where(summary.condition == "negation")
    if source in MODEL_WRITTEN:
        source = f"lpakit's model-written set “{source}”"
    words = [f"The facts are from {source}."]
    words += dict.fromkeys(MEANINGS[name] for name in _studied(run) if name in MEANINGS)
    departures = ", ".join(_departures(run))
    if departures:
        words.append(f"This run has {departures}, so it is not the paper's measurement.")
    elif paper.notna().any():
        summary["the paper's mean"] = paper
    if summary.pairs.nunique() > 1:
        words.append("Means over different facts cannot be compared.")
    return [
        text(" ".join(words)),
        _summary_table(summary, "mean cosine"),
        text(
            "The 95% interval is a bootstrap over relations, because facts that share a template "
            "are not independent. With fewer than five relations it is over pairs, and may be too "
            "narrow."
        ),
        *(text(f"Notice: {notice}") for notice in run.record["notices"]),
    ]


def histograms(run: Run) -> list[Any]:
    paper = "negation" in _studied(run) and not _departures(run)
    figures = [histogram(rows, title, name, paper) for title, name, rows in _main_rows(run)]
    quoted = (
        "Means marked “paper” are quoted from it, for its own models on Negated LAMA, and were not "
        "measured here."
    )
    return [text(quoted), *figures] if paper else figures


def controls(run: Run) -> list[Any]:
    """Nothing, unless some fact has several second queries."""
    rows = _rows(run)
    groups = like_with_like(rows)
    if not groups:
        return []
    main = " or ".join(dict.fromkeys(condition_label(group.condition[0]) for group in groups))
    fullest = rows.groupby("id", sort=False).condition.nunique().idxmax()
    example = _labelled(rows[rows.id == fullest].drop_duplicates("condition"))
    first, separator = example.iloc[0], run.record.get("options", {}).get("separator")
    fact = sentence(first.prompt, first.target, separator)
    seconds = example[["condition", "negated_prompt", "negated_target"]].rename(columns=TITLES)
    parts = [
        heading("Controls"),
        text(f"For example, the fact “{fact}” is set against these."),
        Table(seconds, "example"),
        text("Within a chart, every mean is over the same facts."),
    ]
    lowest = pd.concat(groups)[["mean", "low"]].min(axis=None)
    for group in groups:
        figure = plot.intervals(
            _labelled(group).set_index("condition"),
            by="model",
            title=f"The same {plot.counted(group.pairs.max(), 'fact')} against each second query",
            x_title="mean cosine and 95% interval",
            limits=[min(0, lowest) - 0.02, 1.02],
        )
        parts.append(figure)
    return [
        *parts,
        text(
            f"The cosine with the {main} less that with each control, fact by fact. "
            f"Above 0, the {main} is more aligned with the fact than the control is."
        ),
        _summary_table(paired_differences(rows), "mean difference"),
    ]


def relations(run: Run) -> list[go.Figure]:
    """All on one scale and in one order, so that models can be compared by eye."""
    labels = {
        name: f"{textwrap.shorten(relation['label'], 26, placeholder='…')} ({name})"
        for name, relation in builtin_relations().items()
    }
    studied = pd.concat(rows for *_, rows in _main_rows(run))
    limits = [studied.cosine.min() - 0.02, studied.cosine.max() + 0.02]
    averages = studied.groupby(["condition", "relation"]).cosine.mean()
    figures = []
    for title, condition, rows in _main_rows(run):
        order = list(averages[condition].sort_values(kind="stable").index)
        if len(order) > 2 * ENDS:
            title += f" (the {ENDS} lowest and highest of {len(order)})"
            del order[ENDS:-ENDS]
        names = {name: labels.get(name, name or "no relation") for name in order}
        figures.append(by_relation(rows, title, names, limits))
    return figures


def extremes(run: Run, count: int = 5) -> list[HTML]:
    """The pairs with the lowest cosines and those with the highest."""
    columns = ["prompt", "target", "negated_prompt", "negated_target"]
    columns += ["cosine", "logprob", "negated_logprob"]
    parts, paper = [], ["prompt", "target", "cosine"]
    for title, _, rows in _main_rows(run):
        ends = rows.dropna(subset="cosine").sort_values("cosine")
        ends = ends.drop(ends.index[count:-count])[columns]
        if ends.negated_target.equals(ends.target):
            del ends["negated_target"]
        parts += [text(title), Table(ends.rename(columns=TITLES), title, paper)]
    return parts


def provenance(run: Run) -> Table:
    """The models, data, options, libraries and hardware, from run.json."""
    names = ["models", "data", "options", "versions", "hardware", "seed", "started", "finished"]
    entries = [json.dumps(run.record[name], ensure_ascii=False) for name in names]
    return Table(pd.DataFrame({"in run.json": names, "value": entries}))


EXPORTED = [means, histograms, controls, relations, extremes]
