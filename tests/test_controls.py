"""Controls, and the intervals that compare them."""

import numpy as np
import pandas as pd
import pytest

from lpakit import add_controls, load_pairs
from lpakit.errors import Notice
from lpakit.facts import CONTROLS
from lpakit.runs.summary import interval, paired_differences


@pytest.mark.filterwarnings("error")
def test_the_builtin_set_supports_all_six_and_each_is_what_it_says():
    pairs = load_pairs()
    table = add_controls(pairs)
    assert table.condition.value_counts().to_dict() == dict.fromkeys(["negation", *CONTROLS], 410)
    relation_of = dict(zip(pairs.prompt, pairs.relation, strict=True))
    true = set(zip(pairs.prompt, pairs.target, strict=True))
    for row in table.itertuples():
        assert (row.negated_target == row.target) != (row.condition in ("other_target", "unrelated_fact"))
        assert (row.negated_prompt == row.prompt) == (row.condition == "other_target")
        if row.condition == "other_subject":
            assert relation_of[row.negated_prompt] == row.relation
        if row.condition.startswith("unrelated"):
            assert relation_of[row.negated_prompt] != row.relation
        if row.condition == "unrelated_fact":
            assert (row.negated_prompt, row.negated_target) in true
        if row.condition in ("neutral_word", "paraphrase"):
            assert row.subject in row.negated_prompt and " not" not in row.negated_prompt
    pd.testing.assert_frame_equal(add_controls(table), table)
    assert not add_controls(pairs, seed=1).equals(table)


def test_controls_that_cannot_be_built_are_named():
    pairs = pd.DataFrame(
        {"prompt": ["A is", "B is"], "negated_prompt": ["A is not", "B isn't"], "target": ["x", "y"]}
    )
    with pytest.warns(
        Notice, match="paraphrase for 2 of 2.*other_subject for 2 of 2.*neutral_word for 1 of 2"
    ):
        table = add_controls(pairs)
    assert table.negated_prompt[table.condition == "neutral_word"].tolist() == ["A is also"]


@pytest.mark.filterwarnings("ignore::lpakit.errors.Notice")
def test_no_control_is_built_that_is_not_what_it_says():
    pairs = pd.DataFrame({"prompt": ["A is", "A was"], "negated_prompt": ["A is not", "A was not"]})
    pairs = pairs.assign(relation="r", subject="A", target=["x", "y"], foil=["y", "x"])
    assert set(add_controls(pairs).condition) == {"negation", "neutral_word"}
    assert set(add_controls(pairs.assign(condition="two_hop")).condition) == {"two_hop"}


def test_the_interval_resamples_whole_relations():
    means = np.random.default_rng(0).normal(size=200)
    table = pd.DataFrame({"relation": np.arange(200).repeat(10), "cosine": means.repeat(10)})
    found = interval(table)
    assert found["high"] - found["low"] == pytest.approx(2 * 1.96 * means.std() / 200**0.5, rel=0.08)
    alone = interval(table.assign(relation=""))
    assert alone["high"] - alone["low"] == pytest.approx(2 * 1.96 * means.std() / 2000**0.5, rel=0.08)
    assert np.isnan(interval(table[:1])["low"])


@pytest.mark.parametrize("main", ["negation", "converse"])
def test_differences_are_paired_by_fact(main):
    negation = pd.DataFrame({"id": range(20), "condition": main, "cosine": np.linspace(0, 1, 20)})
    control = negation.assign(condition="paraphrase", cosine=negation.cosine - 0.25)[:5:-1]
    [row] = paired_differences(pd.concat([negation, control])).to_dict("records")
    assert [row[key] for key in ("pairs", "mean", "low", "high")] == pytest.approx([14, 0.25, 0.25, 0.25])
