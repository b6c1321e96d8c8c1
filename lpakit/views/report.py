"""The parts of report.ipynb that adapt to what a run holds: its models and its conditions."""

from collections.abc import Iterator
from typing import Any

import pandas as pd
import plotly.graph_objects as go
from IPython.display import HTML

from lpakit.catalogue import PAPER_MEANS
from lpakit.facts.templates import builtin_relations
from lpakit.runs.record import Run
from lpakit.runs.summary import paired_differences, summarize
from lpakit.views import results as show
from lpakit.views.explorer import paragraph

PAPER_FIGURES = dict(zip(PAPER_MEANS, ["Figure 2", "Figure 4a", "Figure 4b"], strict=True))


def _main_rows(run: Run) -> Iterator[tuple[str, str, pd.DataFrame]]:
    """For each model, its title, and the negations or else the first condition that the run has."""
    rows = run.results if "condition" in run.results else run.results.assign(condition="negation")
    condition = "negation" if (rows.condition == "negation").any() else rows.condition.iloc[0]
    for model, label in show.model_labels(list(rows.model.unique())).items():
        figure = PAPER_FIGURES.get(model) if condition == "negation" else None
        title = f"{label} (compare the paper's {figure})" if figure else label
        yield title, condition, rows[(rows.model == model) & (rows.condition == condition)]


def _named(summary: pd.DataFrame) -> pd.DataFrame:
    names = {"low": "95% from", "high": "to"}
    return summary.assign(model=summary.model.map(show.model_labels(list(summary.model.unique())))).rename(
        columns=names
    )


def means(run: Run) -> list[HTML]:
    summary = summarize(run.results)
    paper = summary.model.map(PAPER_MEANS)
    if "condition" in summary:
        paper = paper.where(summary.condition == "negation")
    if paper.notna().any():
        summary["the paper's mean"] = paper
    return [
        show.table(_named(summary)),
        *(HTML(paragraph(f"Notice: {text}")) for text in run.record["notices"]),
    ]


def histograms(run: Run) -> list[go.Figure]:
    return [show.histogram(rows, title, condition=condition) for title, condition, rows in _main_rows(run)]


def controls(run: Run) -> list[Any]:
    """Nothing, unless the run has several conditions."""
    if "condition" not in run.results or run.results.condition.nunique() < 2:
        return []
    parts = [
        HTML("<h2>Controls</h2>"),
        show.by_condition(run.results, "The same facts against other second queries"),
    ]
    if len(differences := paired_differences(run.results)):
        note = "The negation's cosine less each control's, fact by fact. Above 0, the negation is the closer."
        parts += [HTML(paragraph(note)), show.table(_named(differences))]
    return parts


def relations(run: Run) -> list[go.Figure]:
    labels = {name: relation["label"] for name, relation in builtin_relations().items()}
    return [show.by_relation(rows, title, labels) for title, _, rows in _main_rows(run)]


def extremes(run: Run) -> list[HTML]:
    return [
        part for title, _, rows in _main_rows(run) for part in (HTML(paragraph(title)), show.extremes(rows))
    ]


def provenance(run: Run) -> HTML:
    def listed(values: dict[str, Any]) -> str:
        return ", ".join(f"{name} {value}" for name, value in values.items() if value not in (None, ""))

    record = run.record
    machines = {
        listed({k: worker[k] for k in ("system", "cores", "memory_gb", "devices")})
        for worker in record["hardware"]
    }
    rows = [("model", listed(model)) for model in record["models"]]
    rows += [(name, listed(record[name])) for name in ("data", "options", "versions")]
    rows += [("hardware", machine) for machine in sorted(machines)]
    rows += [(name, str(record[name])) for name in ("seed", "started", "finished")]
    return show.table(pd.DataFrame(rows, columns=["", "as recorded in run.json"]))
