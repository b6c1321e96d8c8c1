"""Every interval on the findings page is the one that the stored tables give."""

import re
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

from lpakit.algebra import check_slp, features_from_gram
from lpakit.facts import CONTROLS
from lpakit.runs import interval
from lpakit.studies import comparison, stored, stored_edits
from tools.reference import FAMILY, MODELS

METRICS = ("cosine", "cosine_whitened")
PAGE = (
    (Path(__file__).parents[2] / "docs" / "findings.md")
    .read_text(encoding="utf-8")
    .replace("−", "-")
)
SECTIONS = dict(section.split("\n", 1) for section in PAGE.split("\n## ")[1:])


def each_model(rows, column="cosine", **chosen):
    """The intervals of one row of a table on the page."""
    for name, value in chosen.items():
        rows = rows[rows[name] == value]
    return [interval(own, column) for _, own in rows.groupby("model", sort=False)]


def all_metrics():
    return pd.concat([stored("metrics"), stored("second_family")])


def six_models():
    table = all_metrics()
    for condition in ["negation", *CONTROLS]:
        yield from each_model(table, condition=condition)
    for condition in ["negation", "paraphrase", "neutral_word", "unrelated_prompt"]:
        yield from each_model(table, "cosine_whitened", condition=condition)


def second_family():
    keys = ["relation", "id"]
    olmo = stored("second_family").pivot(index=keys, columns="condition")
    smol = stored("metrics", FAMILY[-1]).pivot(index=keys, columns="condition")
    for query in ["negation", "unrelated_prompt", "gap"]:
        for column in METRICS:
            differences = (olmo[column] - smol[column]).eval("gap = neutral_word - negation")
            yield interval(differences.reset_index(), query)


def parts():
    negations = stored().query("condition == 'negation'").eval("ratio = negated_norm / norm")
    for column in ("cosine_block", "cosine_head", "ratio"):
        yield from each_model(negations, column)


def questions():
    rows = pd.concat([stored("answers"), stored("questions", MODELS[1])])
    rows["wins"] = 100 * (rows.logprob > rows.negated_logprob)
    rows["both"] = 100 * ((rows.logprob > 0) & (rows.negated_logprob < 0))
    for column, condition in [("wins", "other_target"), ("both", "negation")]:
        yield from each_model(rows, column, condition=condition)
    for condition in ["negation", "unrelated_fact"]:
        yield from each_model(rows, condition=condition)


def edits():
    shown = [
        "paraphrase",
        "converse",
        "two hops",
        "negation",
        "denial",
        "other subject",
        "unrelated",
    ]
    for query in shown:
        yield from each_model(stored_edits("gradient"), "ripple", query=query, size=0.1)
    steps = stored_edits("gradient").eval("miss = 100 * abs(actual - predicted) / size")
    worst = steps.groupby(["model", "size", "relation", "subject"], as_index=False).miss.max()
    for size in (0.1, 1, 3, 10):
        yield from each_model(worst, "miss", size=size)


def cards():
    algebra, rows = comparison("r", "c", ["x", "y", "z"]), []
    keys = ["model", "score", "word", "relation"]
    for key, card in stored("report_cards").groupby(keys, sort=False):
        features = features_from_gram(np.stack(card.gram))
        both = [check_slp(algebra, each) for each in (features, features - features.mean(axis=0))]
        rows.append((*key, *(100 * report.equivariant_share for report in both)))
    shares = pd.DataFrame(rows, columns=[*keys, "share", "centred"])
    yield from each_model(shares, "share", score="cloze", word="not")
    for column, word in [("share", "not"), ("centred", "not"), ("centred", "also")]:
        yield from each_model(shares, column, score="yes or no", word=word)


def listed(table, column, key, values):
    return lambda: [
        found for value in values for found in each_model(stored(table), column, **{key: value})
    ]


EXPECTED = {
    "Six models in two metrics": six_models,
    "A second family": second_family,
    "The block, the head and the lengths": parts,
    "The choices that the paper leaves open": listed(
        "options", "change", "option", ["shared head", "chat prompt", "bfloat16", "final norm"]
    ),
    "Random weights": listed(
        "random",
        "cosine",
        "condition",
        ["negation", "neutral_word", "paraphrase", "unrelated_fact"],
    ),
    "Yes-or-no questions": questions,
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


def test_a_change_of_units_moves_no_score_and_no_whitened_cosine():
    values = stored("rescaling").groupby(["model", "id", "condition"])[
        ["logprob", "cosine_whitened"]
    ]
    assert (values.max() - values.min()).max(axis=None) < 1e-3
