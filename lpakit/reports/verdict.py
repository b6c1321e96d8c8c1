"""The parts of a comparison's report. Each takes the rows of ripples.parquet."""

from typing import Any

import pandas as pd

from lpakit import plot
from lpakit.evaluation.scores import DEFINITIONS, MOVED, miss, scores, summary
from lpakit.reports.page import Table, heading, text

TOLD, LISTED = 3, 30  # facts that get a sentence, and rows of a list
NO_NEGATIONS = (
    "The file has no negations, and none were invented. To score them, give each edit a field "
    "negated_prompt, such as “{} is not a citizen of”, where {} stands for its subject."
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
    "score fell. “Before” and “after” are means over the records, and “95% from” and “to” are "
    "Wilson's interval for “after”. “Miss” is ‖predicted − actual‖ / ‖actual‖, which is 0 if the "
    "gradients predicted every change, and 1 if they did no better than to predict none."
)
SUMMARY_COLUMNS = (
    f"“Facts” counts the edited facts that moved by {MOVED} nats or more, or all if none did, and "
    "“queries” their queries of each kind. A change counts as positive if it goes the same way as "
    "its fact's. “Moved with” and “against” count the queries that moved as far, “actual” and "
    "“predicted” are mean changes in nats, and “share” is the mean change divided by the facts' "
    "own. Logic asks a negation to go the other way, a paraphrase to follow, and other subjects "
    "to stay. In a table of your own, other subjects and unrelated prompts are borrowed from your "
    "other facts, which may be edited too."
)


def _percent(probability: float) -> str:
    if probability < 1e-5:
        return "under 0.001%"
    return f"{probability:.0%}" if probability >= 0.095 else f"{100 * probability:.2g}%"


def _story(row: Any) -> str:
    top = f"was “{row.top_before}”, and is now" if row.top_before != row.top_after else "is still"
    return (
        f"“{row.prompt}” → “{row.target}” went from {_percent(row.probability_before)} to "
        f"{_percent(row.probability_after)}. The top answer {top} “{row.top_after}”."
    )


def sentences(rows: pd.DataFrame) -> list[str]:
    """Whether the edit took, what became of the first facts and negations, and what else moved."""
    facts, negations, others = (rows[rows.test == test] for test in LISTS.values())
    before, after = facts.is_top_before.sum(), facts.is_top_after.sum()
    if before == len(facts):
        outcome = "No target was new to the base model"
    elif after <= before:
        outcome = "The edit did not take"
    else:
        outcome = "The edit took" if after == len(facts) else "The edit took in part"
    lines = [
        f"{outcome}: the target is the top answer for {after} of "
        f"{plot.counted(len(facts), 'edited fact')}, and was for {before} before."
    ]
    for fact in facts.head(TOLD).itertuples():
        lines.append(f"Fact: {_story(fact)}")
        own = (negations.record == fact.record) & (negations.id == fact.id)
        for negation in negations[own].itertuples():
            lines.append(f"Its negation: {_story(negation)}")
    if negations.empty:
        lines.append(NO_NEGATIONS)
    else:
        fell = (negations.actual < 0).sum()
        against = ", measured against its foil" if negations.foil.any() else ""
        lines.append(f"The negation fell for {fell} of {len(negations)}{against}.")
    changed = (others.top_before != others.top_after).sum()
    if others.empty:
        lines.append(
            "Side effects were not scored, since no prompt is marked as one that should stay. In "
            "a table of your own, add such facts, with “no” in a column called edited."
        )
    else:
        lines.append(
            f"Side effects: the top answer changed for {changed} "
            f"of {plot.counted(len(others), 'prompt')} that should stay."
        )
    return lines


def as_text(rows: pd.DataFrame) -> str:
    """The answer and the scores, for a terminal."""
    table = scores(rows, rows.attrs["layout"])
    printed = table.to_string(index=False, float_format="{:.2f}".format, na_rep="")
    rule = DEFINITIONS.get(rows.attrs["layout"], DEFINITIONS[""])
    return "\n".join([*sentences(rows), "", printed, rule, "", SUMMARY_COLUMNS])


def answer(rows: pd.DataFrame) -> list[Any]:
    layout = rows.attrs["layout"]
    return [
        "<h1>What the edit did</h1>",
        *map(text, sentences(rows)),
        text("This compares {edited} with its base, {base}, on {data}.".format(**rows.attrs)),
        *(text(f"Notice: {notice}") for notice in rows.attrs["notices"]),
        heading("Scores"),
        Table(scores(rows, layout), "scores"),
        text(f"{SCORE_COLUMNS} {DEFINITIONS.get(layout, DEFINITIONS[''])}"),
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
            parts += [heading(title, 3), Table(largest[list(LIST)].rename(columns=LIST), title)]
    return parts


def ripples(rows: pd.DataFrame) -> list[Any]:
    means = summary(rows)
    return [
        heading("Did negations and neighbours move with their facts?"),
        plot.bars(
            means.set_index("query").actual,
            predicted=means.predicted.to_numpy() if means.predicted.notna().any() else None,
            x_title="mean change in nats",
        ),
        Table(means),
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
            f"{right.sum()} of the {len(right)} that moved by {MOVED} nats or more. Where the "
            "Linear Propagation Assumption holds, a dot lies on the line."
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
            "change, and the longest come first."
        ),
        Table(lengths.nlargest(LISTED).reset_index(), "tensors"),
    ]


SECTIONS = [answer, facts, ripples, prediction]
