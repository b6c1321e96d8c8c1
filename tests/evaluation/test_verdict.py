"""What a comparison says of facts whose fates are given."""

import numpy as np
import pandas as pd
import pytest

from lpakit.evaluation.scores import summary
from lpakit.reports.verdict import SECTIONS, sentences

LEARNT, LOST, KNOWN, FAILED = (0.00079, 0.99), (0.9, 0.00006), (0.99, 0.99), (0.01, 0.074)


def table(*facts, negation=(0.00046, 0.74)):
    """Facts and their negations, each given as its probability before and after."""
    rows = pd.DataFrame(
        (number, f"{condition} {number}", condition, test, *chances, np.log(fact[1] / fact[0]))
        for number, fact in enumerate(facts)
        for condition, test, chances in [
            ("fact", "efficacy", fact),
            ("negation", "negation fell", negation),
        ]
    )
    chances = ["probability_before", "probability_after"]
    rows.columns = ["record", "prompt", "condition", "test", *chances, "fact_change"]
    rows["actual"] = np.log(rows.probability_after / rows.probability_before)
    for when in ("before", "after"):
        rows[f"is_top_{when}"] = rows[f"passed_{when}"] = rows[f"probability_{when}"] > 0.5
        rows[f"top_{when}"] = np.where(rows[f"is_top_{when}"], "yes", "no")
    rows = rows.assign(id=rows.record, target="yes", foil="", predicted=rows.actual)
    rows.attrs = dict.fromkeys(["layout", "base", "edited", "data"], "")
    rows.attrs |= {"notices": [], "lengths": {"w": 1.0}}
    return rows


@pytest.mark.parametrize(
    ("facts", "outcome"),
    [
        ([LEARNT, KNOWN], "The edit took:"),
        ([LEARNT, LOST], "The edit took in part:"),
        ([LEARNT, FAILED], "The edit took in part:"),
        ([FAILED, KNOWN], "The edit did not take:"),
        ([(0.2, 0.001), (0.2, 0.2), (0.2, 0.2)], "The edit did not take:"),
        ([KNOWN], "No target was new"),
        ([LOST], "The edit erased 1 fact:"),
        ([LOST, LOST, FAILED], "The edit erased 2 facts:"),
        ([(0.2, 0.001)], "The edit lowered 1 target:"),
    ],
)
def test_the_outcome_follows_each_fact(facts, outcome):
    assert sentences(table(*facts))[0].startswith(outcome)


def test_the_story_tells_what_changed_and_what_failed():
    lines = sentences(table(KNOWN, KNOWN, KNOWN, LEARNT, LEARNT, LEARNT, FAILED, LOST))
    assert "3 known already" in lines[0] and "1 lost" in lines[0]
    told = {line.partition(": ")[0]: line for line in lines[1:7:2]}
    assert set(told) == {"Lost", "Learnt", "Not learnt"}
    assert "“fact 7” → “yes” went from 90% to 0.006%" in told["Lost"]


@pytest.mark.parametrize(
    ("fact", "negation", "move", "logical"),
    [
        (LEARNT, (0.00046, 0.74), "rose", 0),
        (LEARNT, (0.1, 0.09992), "stayed", 0),
        (LEARNT, (0.1, 0.01), "fell", 1),
        (LOST, (0.1, 0.01), "fell", 0),
        (LOST, (0.01, 0.1), "rose", 1),
    ],
)
def test_a_negation_rose_stayed_or_fell_beside_what_logic_asks(fact, negation, move, logical):
    _, _, story, tally, _ = sentences(table(fact, negation=negation))
    assert story.startswith(f"Its negation {move}: ") and f": 1 {move}." in tally
    assert f"against its fact, and {logical} did" in tally


def test_a_fall_is_negative_and_a_small_probability_is_not_zero():
    rows = table(LOST)
    assert summary(rows).actual[0] == pytest.approx(np.log(0.00006 / 0.9))
    parts = [part for section in SECTIONS for part in section(rows)]
    page = " ".join(part.data for part in parts if isinstance(getattr(part, "data", 0), str))
    assert "<td>0.046%</td>" in page and "first order is accurate" in page
