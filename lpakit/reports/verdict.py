"""What a comparison says: its verdict in sentences, its report, and the folder that holds both.

Each part of the report takes the table of queries, as ripples.parquet holds it.
"""

import json
import os
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from lpakit import files, plot
from lpakit.evaluation.scores import DEFINITIONS, MOVED, edit_scores, miss, summary
from lpakit.reports.page import Table, heading, page, text
from lpakit.runs.provenance import versions
from lpakit.spreadsheet import to_csv

TOLD, LISTED = 3, 15  # facts that get a sentence, and rows of a list
NO_NEGATIONS = (
    "The file has no negations. To score them, ask for ours with --negations or negations=True, or "
    "give each edit a field negated_prompt, such as “{} is not a citizen of”."
)
ASSUMPTION = (
    "The Linear Propagation Assumption is that a small update of one fact carries over to its "
    "logical consequences. Where it holds, a negation goes against its fact, and a paraphrase "
    "follows it. Other subjects should stay."
)
LISTS = {
    "The edited facts": "efficacy",
    "Their negations": "negation fell",
    "Side effects": "locality",
}
LIST = {
    "prompt": "prompt",
    "target": "target",
    "top_before": "top before",
    "top_after": "top after",
    "probability_before": "P before",
    "probability_after": "P after",
    "actual": "actual",
    "predicted": "predicted",
}
PAPER = ["prompt", "target", "P before", "P after"]  # the columns of a list that are exported
LIST_COLUMNS = (
    "“P” is the target's probability, and “top” is the model's greedy answer, up to its first "
    "token that is not the target's. “Actual” is the change of log P, in nats, or "
    "with a foil in the difference of two logits. “Predicted” is the inner product of that score's "
    "gradient in the base model with the update. The largest changes come first, and ripples.csv "
    "has them all."
)
SCORE_COLUMNS = (
    "Efficacy tests the edit's own prompt, generalization its paraphrases, locality what should "
    "stay, and portability what follows from it. “Negation fell” is the share of negations whose "
    f"score fell by {MOVED} nats or more. “Before” and “after” are means over the records, and "
    "“95% from” and “to” are Wilson's interval for “after”. “Miss” is ‖predicted − actual‖ / "
    "‖actual‖, which is 0 if the gradients predicted every change, and 1 if they did no better "
    "than to predict none."
)
SUMMARY_COLUMNS = (
    f"“Facts” counts the edited facts that moved by {MOVED} nats or more, or all if none did, and "
    "“queries” their queries of each kind. “Moved with” and “against” count the queries that moved "
    "as far, in their fact's direction or in the other. “Actual” and “predicted” are mean changes "
    "in nats, so a fall is negative, and “share” is the mean change divided by the facts' own. In "
    "a table of your own, other subjects and unrelated prompts are borrowed from your other facts, "
    "which may be edited too."
)


def _story(row: Any) -> str:
    top = f"was “{row.top_before}”, and is now" if row.top_before != row.top_after else "is still"
    return (
        f"“{row.prompt}” → “{row.target}” went from {plot.percent(row.probability_before)} to "
        f"{plot.percent(row.probability_after)}. The top answer {top} “{row.top_after}”."
    )


def _with_fates(facts: pd.DataFrame) -> pd.DataFrame:
    """The edited facts with what became of each, in the order in which they are worth telling."""
    before, after = facts.is_top_before, facts.is_top_after
    tests = {
        "lost": before & ~after,
        "learnt": after & ~before,
        "lowered": facts.move == "fell",
        "not learnt": ~after,
    }
    facts = facts.assign(fate=np.select(list(tests.values()), list(tests), "known already"))
    facts = facts.sort_values("actual", key=abs, ascending=False)
    # One of each fate comes first, and facts that were known and still are come last.
    turn = facts.groupby("fate").cumcount().mask(facts.fate == "known already", len(facts))
    return facts.iloc[turn.argsort(kind="stable")]


def _outcome(facts: pd.DataFrame) -> str:
    fates, moves = facts.fate.tolist(), facts.move.tolist()
    if "learnt" in fates:
        return "The edit took" if facts.is_top_after.all() else "The edit took in part"
    if "lost" in fates and moves.count("fell") > moves.count("rose"):
        return f"The edit erased {plot.counted(fates.count('lost'), 'fact')}"
    if moves.count("fell") > len(moves) / 2:
        return f"The edit lowered {plot.counted(moves.count('fell'), 'target')}"
    if facts.is_top_before.all():
        return "No target was new to the base model"
    return "The edit did not take"


def _tally(values: pd.Series) -> str:
    return ", ".join(f"{count} {name}" for name, count in values.value_counts().items())


def sentences(rows: pd.DataFrame) -> list[str]:
    """Whether the edit took, what became of its facts and their negations, and what else moved."""
    moves = np.select([rows.actual >= MOVED, rows.actual <= -MOVED], ["rose", "fell"], "stayed")
    facts, negations, others = (
        rows.assign(move=moves)[rows.test == test] for test in LISTS.values()
    )
    facts = _with_fates(facts)
    lines = [
        f"{_outcome(facts)}: the target is the top answer for {facts.is_top_after.sum()} of "
        f"{plot.counted(len(facts), 'edited fact')}, and was for {facts.is_top_before.sum()} "
        f"before ({_tally(facts.fate)})."
    ]
    for fact in facts.head(TOLD).itertuples():
        lines.append(f"{fact.fate.capitalize()}: {_story(fact)}")
        own = (negations.record == fact.record) & (negations.id == fact.id)
        for negation in negations[own].itertuples():
            lines.append(f"Its negation {negation.move}: {_story(negation)}")
    if negations.empty:
        lines.append(NO_NEGATIONS)
    else:
        opposed = (negations.move != "stayed") & (negations.actual * negations.fact_change < 0)
        ours = sum(map(bool, negations.get("worded_by", [])))
        lines.append(
            f"Negations, at a threshold of {MOVED} nats"
            f"{' against their foils' * bool(negations.foil.any())}: {_tally(negations.move)}. "
            f"Logic asks each to move against its fact, and {opposed.sum()} did."
            + f" lpakit worded {ours} of these negations itself."
            * bool(ours)
        )
    if others.empty:
        lines.append(
            "Side effects were not scored, since no prompt is marked as one that should stay. In "
            "a table of your own, add such facts, with “no” in a column called edited."
        )
    else:
        changed = (others.top_before != others.top_after).sum()
        lines.append(
            f"Side effects: the top answer changed for {changed} "
            f"of {plot.counted(len(others), 'prompt')} that should stay."
        )
    return lines


def verdict_of(rows: pd.DataFrame) -> str:
    """What an edit did, in sentences and scores, from the table of `evaluate` or `compare`."""
    scores, means = (
        table.to_string(index=False, float_format="{:z.2f}".format, na_rep="")
        for table in (edit_scores(rows), summary(rows))
    )
    return "\n".join([*sentences(rows), "", scores, "", means])


def save_comparison(rows: pd.DataFrame, out: str | os.PathLike = "comparison") -> Path:
    """Write the table of `evaluate` or `compare` and its report to a folder, and return the report.

    A comparison with other results that is in the folder is kept, and the new one goes beside it.
    """
    report = page("What the edit did", [part for section in SECTIONS for part in section(rows)])
    unused = [column for column in ("foil", "old_target", "worded_by") if not rows[column].any()]
    table = to_csv(rows.drop(columns=unused))
    contents = {
        "comparison.json": json.dumps(rows.attrs | {"versions": versions()}, indent=2).encode(),
        "ripples.csv": table,
        "ripples.parquet": rows.to_parquet(),
        "report.html": report,
    }
    folder = Path(out).expanduser()
    with files.claimed(folder, "comparison"):
        # A receipt covers the table too, so no receipt lets another table replace these files.
        return files.write_all(folder, contents, lambda content: table + content)["report.html"]


def answer(rows: pd.DataFrame) -> list[Any]:
    return [
        "<h1>What the edit did</h1>",
        *map(text, sentences(rows)),
        text("This compares {edited} with its base, {base}, on {data}.".format(**rows.attrs)),
        *(text(f"Notice: {notice}") for notice in rows.attrs["notices"][:LISTED]),
        heading("Scores"),
        Table(edit_scores(rows), "scores", ["score", "before", "after", "95% from", "to"]),
        text(f"{SCORE_COLUMNS} {DEFINITIONS.get(rows.attrs['layout'], DEFINITIONS[''])}"),
    ]


def facts(rows: pd.DataFrame) -> list[Any]:
    changes = rows.actual[rows.condition == "fact"]
    parts = [
        heading("What moved?"),
        text(
            f"Of {plot.counted(len(changes), 'fact')}, {(changes >= MOVED).sum()} rose and "
            f"{(changes <= -MOVED).sum()} fell by {MOVED} nats or more. {LIST_COLUMNS}"
        ),
    ]
    for title, test in LISTS.items():
        chosen = rows[rows.test == test]
        largest = chosen.sort_values("actual", key=abs, ascending=False).head(LISTED)
        if len(largest):
            shown = largest[list(LIST)].rename(columns=LIST)
            shown[PAPER[2:]] = shown[PAPER[2:]].map(plot.percent)
            parts += [heading(title, 3), Table(shown, title, PAPER)]
    return parts


def ripples(rows: pd.DataFrame) -> list[Any]:
    means = summary(rows)
    return [
        heading("Did negations and neighbours move with their facts?"),
        text(ASSUMPTION),
        plot.bars(
            means.set_index("query").actual,
            predicted=means.predicted.to_numpy() if means.predicted.notna().any() else None,
            x_title="mean change in nats",
        ),
        Table(means, paper=["query", "facts", "actual", "predicted"]),
        text(SUMMARY_COLUMNS),
    ]


def prediction(rows: pd.DataFrame) -> list[Any]:
    """Nothing, if the edit has no update."""
    if rows.predicted.isna().all():
        return []
    right = (rows.predicted * rows.actual > 0)[rows.actual.abs() >= MOVED]
    lengths = pd.Series(rows.attrs["lengths"], name="length").rename_axis("tensor")
    return [
        heading("How much did the gradients predict?"),
        text(
            f"Over all {len(rows)} queries, the miss is {miss(rows):.2f}. The sign is right for "
            f"{right.sum()} of the {len(right)} that moved by {MOVED} nats or more. A dot on the "
            "line shows that first order is accurate for its query, and not that it moved as logic "
            "asks."
        ),
        plot.dots(
            rows.predicted,
            rows.actual,
            groups=rows.condition.where(rows.condition.isin(["fact", "negation"]), "other queries"),
            texts=rows.prompt + " → " + rows.target,
            diagonal="as predicted",
            x_title="predicted change in nats",
            y_title="actual change in nats",
        ),
        heading("The update"),
        text(
            f"It changes {plot.counted(len(lengths), 'tensor')}. “Length” is the norm of each "
            "change, as a mean over the records if each was edited afresh. The longest come first."
        ),
        Table(lengths.nlargest(LISTED).reset_index(), "tensors", paper=[]),
    ]


SECTIONS = [answer, facts, ripples, prediction]
