"""Every interval on the findings page is the one that the stored tables give."""

import re
from pathlib import Path

import numpy as np
import pytest

from lpakit.facts import CONTROLS
from lpakit.paths import DATA
from lpakit.runs.reference import stored
from lpakit.runs.summary import interval, paired_differences
from lpakit.views.lessons.edits_and_ripples import stored_edits, stored_shares
from lpakit.studies import SHOULD as LOGIC
from tools.reference import MODELS, TABLES

PAGE = (Path(__file__).parent.parent / "docs" / "findings.md").read_text(encoding="utf-8").replace("−", "-")
SECTIONS = dict(section.split("\n", 1) for section in PAGE.split("\n## ")[1:])


def each_model(rows, column="cosine", **chosen):
    """The intervals of one row of a table on the page."""
    for name, value in chosen.items():
        rows = rows[rows[name] == value]
    return [interval(own, column) for _, own in rows.groupby("model", sort=False)]


def controls():
    pairs = stored()
    negations = pairs.query("condition == 'negation'").eval("ratio = negated_norm / norm")
    differences = paired_differences(pairs).set_index(["condition", "model"])
    yield from each_model(negations)
    for name in CONTROLS:
        for model, cosine in zip(MODELS, each_model(pairs, condition=name), strict=True):
            yield from (cosine, differences.loc[name, model])
    for column in ("cosine_block", "cosine_head", "ratio"):
        yield from each_model(negations, column)
    for known in (True, False):
        yield from each_model(negations[(negations.logprob >= np.log(0.1)) == known])


def blocks():
    layers = stored("layers").query("condition == 'negation'").dropna(subset="layer")
    for numbers in [(0, 0), (13, 4), (29, 11)]:
        yield from each_model(
            layers[layers.layer == layers.model.map(dict(zip(MODELS, numbers, strict=True)))]
        )


def questions():
    rows = stored("questions").eval("wins = 100 * (logprob > negated_logprob)")
    for column, condition in [("cosine", "negation"), ("cosine", "unrelated_fact"), ("wins", "other_target")]:
        yield from each_model(rows, column, condition=condition)


def head():
    for condition in ("negation", "unrelated_fact"):
        for column in ("cosine_states", "cosine_errors"):
            yield from each_model(stored("head"), column, condition=condition)


def edits():
    for query in LOGIC:
        for update in ("gradient", "chosen"):
            yield from each_model(stored_edits(update), "ripple", query=query, size=0.1)
    steps = stored_edits("gradient").eval("miss = 100 * abs(actual - predicted) / size")
    worst = steps.groupby(["model", "size", "relation", "subject"], as_index=False).miss.max()
    for size in (0.1, 1, 3, 10):
        yield from each_model(worst, "miss", size=size)


def cards():
    shares = stored_shares().eval("share = 100 * share").eval("centred = 100 * centred")
    yield from each_model(shares, "share", score="cloze", word="not")
    for column, word in [("share", "not"), ("centred", "not"), ("centred", "also")]:
        yield from each_model(shares, column, score="yes or no", word=word)


def listed(table, column, key, values):
    return lambda: [found for value in values for found in each_model(stored(table), column, **{key: value})]


EXPECTED = {
    "Negation and its controls": controls,
    "The choices that the paper leaves open": listed(
        "options", "change", "option", ["shared head", "chat prompt", "bfloat16", "final norm"]
    ),
    "By block": blocks,
    "Random weights": listed(
        "random", "cosine", "condition", ["negation", "neutral_word", "paraphrase", "unrelated_fact"]
    ),
    "Yes-or-no questions": questions,
    "The head's two factors": head,
    "Converse and two hops": listed("pairs", "cosine", "condition", ["converse", "two_hop"]),
    "Real edits": edits,
    "The report card": cards,
}


@pytest.mark.parametrize("title", SECTIONS)
def test_the_intervals_are_those_of_the_stored_tables(title):
    printed = re.findall(r"(-?[\d.]+)%? \[(-?[\d.]+), (-?[\d.]+)\]", SECTIONS[title])
    for numbers, found in zip(printed, EXPECTED.get(title, list)(), strict=True):
        rounding = 0.501 * 10.0 ** -len(numbers[0].partition(".")[2])
        wanted = [found["mean"], found["low"], found["high"]]
        assert list(map(float, numbers)) == pytest.approx(wanted, abs=rounding)


def test_one_command_remakes_every_stored_table():
    for suffix in ("parquet", "json"):
        assert {path.stem for path in (DATA / "reference").glob(f"*.{suffix}")} == set(TABLES)
