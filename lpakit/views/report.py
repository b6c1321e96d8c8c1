"""The parts of report.ipynb that adapt to what a run holds: its models and its conditions."""

from collections.abc import Iterator
from typing import Any

import pandas as pd
import plotly.graph_objects as go
from IPython.display import HTML

from lpakit.catalogue import PAPER_MEANS
from lpakit.facts import CONTROLS
from lpakit.facts.templates import builtin_relations
from lpakit.runs.record import Run
from lpakit.runs.summary import main_condition, paired_differences, summarize
from lpakit.views import results as show
from lpakit.views.explorer import paragraph

PAPER_FIGURES = dict(zip(PAPER_MEANS, ["Figure 2", "Figure 4a", "Figure 4b"], strict=True))
MODEL_WRITTEN = {"builtin", "converse", "two-hop"}
_HOPS = "A cosine near 0 means that a small step that raises the first hop leaves its consequence alone."
MEANINGS = {
    "negation": "If a small step that raises a fact were always to lower its negation, the cosine would be −1. "
    f"The paper reports means from {min(PAPER_MEANS.values())} to {max(PAPER_MEANS.values())}.",
    "converse": "A fact and its converse say the same thing, so logic asks for a cosine of +1.",
    "two_hop": _HOPS,
    "multi_hop": _HOPS,
    "paraphrase": "If a small step were to move a fact and its paraphrase alike, the cosine would be +1.",
}


def _rows(run: Run) -> pd.DataFrame:
    return run.results if "condition" in run.results else run.results.assign(condition="negation")


def _studied(run: Run) -> list[str]:
    """The conditions that get figures of their own: all that are no controls, or else the first."""
    rows = _rows(run)
    return [name for name in rows.condition.unique() if name not in CONTROLS] or [main_condition(rows)]


def _main_rows(run: Run) -> Iterator[tuple[str, str, pd.DataFrame]]:
    """For each model and studied condition: a title, the condition and its rows."""
    rows, conditions = _rows(run), _studied(run)
    for condition in conditions:
        for model, label in show.model_labels(list(rows.model.unique())).items():
            title = label if conditions == ["negation"] else f"{label}: {show.second_query(condition)}"
            if condition == "negation" and model in PAPER_FIGURES:
                title += f" (compare the paper's {PAPER_FIGURES[model]})"
            yield title, condition, rows[(rows.model == model) & (rows.condition == condition)]


def _summary_table(summary: pd.DataFrame, mean: str) -> HTML:
    summary = summary.assign(model=summary.model.map(show.model_labels(list(summary.model.unique()))))
    if "condition" in summary:
        summary["condition"] = summary.condition.map(show.second_query)
    names = {"condition": "second query", "mean": mean, "low": "95% from", "high": "to"}
    return show.table(summary.rename(columns=names))


def _text(text: str) -> HTML:
    return HTML(paragraph(text, "margin:1em 0"))


def means(run: Run) -> list[HTML]:
    """What was measured, what logic asks of it, the means, and the run's notices."""
    summary, source = summarize(run.results), run.record["data"]["source"]
    paper = summary.model.map(PAPER_MEANS)
    if "condition" in summary:
        paper = paper.where(summary.condition == "negation")
    if paper.notna().any():
        summary["the paper's mean"] = paper
    origin = f"lpakit's model-written set “{source}”" if source in MODEL_WRITTEN else source
    meanings = dict.fromkeys(MEANINGS[name] for name in _studied(run) if name in MEANINGS)
    return [
        _text(" ".join([f"The facts are from {origin}.", *meanings])),
        _summary_table(summary, "mean cosine"),
        _text(
            "The 95% interval is a bootstrap over relations, because facts that share a template are not "
            "independent. With fewer than five relations it is over pairs, and may be too narrow."
        ),
        *(_text(f"Notice: {text}") for text in run.record["notices"]),
    ]


def histograms(run: Run) -> list[Any]:
    quoted = "Lines marked “paper” are quoted from it, for its own models on Negated LAMA, and were not measured here."
    return [
        *([_text(quoted)] if "negation" in _studied(run) else []),
        *(show.histogram(rows, title, condition=condition) for title, condition, rows in _main_rows(run)),
    ]


def controls(run: Run) -> list[Any]:
    """Nothing, unless some fact has several second queries."""
    rows = _rows(run)
    if (differences := paired_differences(rows)).empty:
        return []
    main = show.second_query(main_condition(rows))
    example = rows[rows.id == rows.groupby("id", sort=False).condition.nunique().idxmax()]
    example = example.drop_duplicates("condition")
    second = {
        "second query": example.condition.map(show.second_query),
        "prompt": example.negated_prompt,
        "target": example.get("negated_target", example.target).where(
            lambda text: text != "", example.target
        ),
    }
    return [
        HTML("<h2>Controls</h2>"),
        _text(
            f"For example, the fact “{example.prompt.iloc[0]} {example.target.iloc[0]}” is set against these."
        ),
        show.table(pd.DataFrame(second)),
        show.by_condition(rows, "The same facts against each second query"),
        _text(
            f"The cosine with the {main} less that with each control, fact by fact. "
            f"Above 0, the {main} is more aligned with the fact than the control is."
        ),
        _summary_table(differences, "mean difference"),
    ]


def relations(run: Run) -> list[go.Figure]:
    """All on one scale, so that models can be compared by eye."""
    labels = {name: relation["label"] for name, relation in builtin_relations().items()}
    parts = list(_main_rows(run))
    cosines = pd.concat([rows.cosine for _, _, rows in parts])
    span = [cosines.min() - 0.02, cosines.max() + 0.02]
    return [show.by_relation(rows, title, labels).update_xaxes(range=span) for title, _, rows in parts]


def extremes(run: Run) -> list[HTML]:
    return [part for title, _, rows in _main_rows(run) for part in (_text(title), show.extremes(rows))]


def provenance(run: Run) -> HTML:
    def listed(values: dict[str, Any]) -> str:
        return ", ".join(f"{name}: {value}" for name, value in values.items() if value not in (None, ""))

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
