"""Controls, and the intervals that compare them."""

import hashlib
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from scipy import stats

from lpakit import InputError, add_controls, load_pairs
from lpakit.errors import Notice
from lpakit.facts import CONTROLS, condition_label
from lpakit.facts.controls import Control
from lpakit.runs.summary import interval, like_with_like, paired_differences, summarize


@pytest.mark.filterwarnings("error")
def test_the_builtin_set_supports_all_six_and_each_is_what_it_says():
    pairs = load_pairs()
    table = add_controls(pairs)
    assert table.condition.value_counts().to_dict() == dict.fromkeys(["negation", *CONTROLS], 410)
    relation_of = dict(zip(pairs.prompt, pairs.relation, strict=True))
    true = set(zip(pairs.prompt, pairs.target, strict=True))
    for row in table.itertuples():
        assert (row.negated_target == row.target) != (
            row.condition in ("other_target", "unrelated_fact")
        )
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


def test_the_manual_shows_the_controls_that_are_drawn():
    page = (Path(__file__).parents[2] / "docs" / "data.md").read_text("utf-8")
    for row in add_controls(load_pairs()).query("id == 'P36-0'")[1:7].itertuples():
        assert f"| `{row.condition}` | {row.negated_prompt} → {row.negated_target} |" in page


def test_controls_that_cannot_be_built_are_named():
    pairs = pd.DataFrame(
        {
            "prompt": ["A is", "B is"],
            "negated_prompt": ["A is not", "B isn't"],
            "target": ["x", "y"],
        }
    )
    with pytest.warns(
        Notice,
        match="paraphrase .for 2 of 2.*other subject, same target .for 2 of 2.*“not” .for 1 of 2",
    ):
        table = add_controls(pairs)
    assert table.negated_prompt[table.condition == "neutral_word"].tolist() == ["A is also"]


@pytest.mark.filterwarnings("ignore::lpakit.errors.Notice")
def test_no_control_is_built_that_is_not_what_it_says():
    pairs = pd.DataFrame({"prompt": ["A is", "A was"], "negated_prompt": ["A is not", "A was not"]})
    pairs = pairs.assign(relation="r", subject="A", target=["x", "y"], foil=["y", "x"])
    assert set(add_controls(pairs).condition) == {"negation", "neutral_word"}
    assert set(add_controls(pairs.assign(condition="two_hop")).condition) == {"two_hop"}


def test_the_draws_are_those_of_the_first_release_and_a_new_control_leaves_them_alone(monkeypatch):
    table = add_controls(load_pairs())
    drawn = "|".join(table.negated_prompt + table.negated_target)
    assert hashlib.sha256(drawn.encode()).hexdigest()[:16] == "af4092927a68df81"

    def anyone(fact, others, generator):
        return generator.choice(others.everyone)["negated_prompt"], fact["target"]

    monkeypatch.setattr(
        "lpakit.facts.controls.CONTROLS", {"new": Control("a new one", "", anyone)} | CONTROLS
    )
    more = add_controls(load_pairs())
    assert (
        more.negated_prompt[more.condition == "new"].nunique() > 200
        and condition_label("new") == "a new one"
    )
    pd.testing.assert_frame_equal(more[more.condition != "new"].reset_index(drop=True), table)


@pytest.mark.filterwarnings("ignore::lpakit.errors.Notice")
def test_a_long_prompt_is_compared_in_linear_time():
    far = "far " * 50_000  # comparing all of it would take hours
    pair = pd.DataFrame({"prompt": [far + "is"], "negated_prompt": far + "is not", "target": "b"})
    assert add_controls(pair).negated_prompt[1] == far + "is also"
    reworded = add_controls(pair.assign(negated_prompt="Not " + far + "was"))
    assert reworded.negated_prompt[1] == "also " + far + "was"


def test_one_control_can_be_drawn_again():
    pairs = load_pairs(per_relation=5)
    changed = (
        add_controls(pairs).compare(again := add_controls(pairs, {"unrelated_prompt": 1})).index
    )
    assert set(again.condition[changed]) == {"unrelated_prompt"}
    with pytest.raises(InputError, match="control='unrelated' is not known"):
        add_controls(pairs, {"unrelated": 1})


@pytest.mark.filterwarnings("ignore::lpakit.errors.Notice")
@pytest.mark.parametrize("relations", [["P36", "P19"], ["P527", "P1412"], None])
def test_without_a_relation_column_an_unrelated_prompt_has_another_template(relations):
    pairs = load_pairs()
    pairs = pairs[pairs.relation.isin(relations)] if relations else pairs
    relation_of = dict(zip(pairs.prompt, pairs.relation, strict=True))
    table = add_controls(pairs.drop(columns=["relation", "subject"])).query(
        "condition == 'unrelated_prompt'"
    )
    assert len(table) == len(pairs)
    assert (table.prompt.map(relation_of) != table.negated_prompt.map(relation_of)).all()


def test_a_control_of_some_facts_is_set_against_the_negation_of_those_facts():
    negation = pd.DataFrame(
        {"id": range(20), "condition": "negation", "cosine": [0.5] * 8 + [0.9] * 12}
    )
    also = negation[:8].assign(condition="neutral_word", cosine=0.6)
    whole, part = like_with_like(
        pd.concat([negation, also, negation.assign(condition="paraphrase")])
    )
    assert whole.condition.tolist() == ["negation", "paraphrase"] and set(whole.pairs) == {20}
    assert part.condition.tolist() == ["negation", "neutral_word"]
    assert part["mean"].tolist() == pytest.approx([0.5, 0.6])


def test_differences_without_controls_say_how_to_get_some():
    results = load_pairs().assign(cosine=0.5)
    with pytest.raises(InputError, match="--controls"):
        paired_differences(results)
    with pytest.warns(Notice, match="--controls"):
        assert paired_differences(results.assign(condition="converse"))["mean"].empty


def test_the_interval_is_scipys():
    values = np.random.default_rng(1).normal(size=31)
    theirs = stats.bootstrap(
        [values], np.mean, method="percentile", n_resamples=2000, batch=100, rng=0
    )
    ours = interval(pd.DataFrame({"cosine": values}))
    assert (ours["low"], ours["high"]) == pytest.approx(tuple(theirs.confidence_interval))


def test_the_interval_resamples_whole_relations():
    means = np.random.default_rng(0).normal(size=200)
    table = pd.DataFrame({"relation": np.arange(200).repeat(10), "cosine": means.repeat(10)})
    found = interval(table)
    assert found["high"] - found["low"] == pytest.approx(
        2 * 1.96 * means.std() / 200**0.5, rel=0.08
    )
    alone = interval(table.assign(relation=""))
    assert alone["high"] - alone["low"] == pytest.approx(
        2 * 1.96 * means.std() / 2000**0.5, rel=0.08
    )
    assert np.isnan(interval(table[:1])["low"])


@pytest.mark.parametrize("main", ["negation", "converse"])
def test_differences_are_paired_by_fact(main):
    negation = pd.DataFrame({"id": range(20), "condition": main, "cosine": np.linspace(0, 1, 20)})
    control = negation.assign(condition="paraphrase", cosine=negation.cosine - 0.25)[:5:-1]
    [row] = paired_differences(pd.concat([negation, control])).to_dict("records")
    assert [row[key] for key in ("pairs", "mean", "low", "high")] == pytest.approx(
        [14, 0.25, 0.25, 0.25]
    )


def test_rows_with_no_relation_or_no_condition_still_count():
    table = pd.DataFrame({"relation": [*"abcde", *[None] * 5], "cosine": [0.0] * 5 + [1.0] * 5})
    assert interval(table) == interval(table.fillna("z"))
    joined = pd.concat([table, table[:2].assign(condition="paraphrase")])
    assert summarize(joined).pairs.tolist() == [10, 2]


def test_every_own_condition_is_set_against_its_controls():
    own = pd.DataFrame({"id": range(6), "condition": ["antonym"] * 4 + ["converse"] * 2})
    own["cosine"] = [0.9] * 4 + [0.3] * 2
    results = pd.concat([own, own.assign(condition="other_target", cosine=0.1)])
    differences = paired_differences(results).set_index("own_condition")
    assert differences["mean"].to_dict() == pytest.approx({"antonym": 0.8, "converse": 0.2})
    assert differences.pairs.tolist() == [4, 2]
    assert [group.condition.tolist() for group in like_with_like(results)] == [
        ["antonym", "other_target"],
        ["converse", "other_target"],
    ]


@pytest.mark.filterwarnings("ignore::lpakit.errors.Notice")
def test_the_neutral_word_of_another_language_is_given_as_a_word_or_in_a_column():
    rows = [
        ("Rom liegt in", "Rom liegt nicht in", "Italien", ""),
        ("Oslo est en", "Oslo n'est pas en", "Norvège", "Oslo est aussi en [MASK]."),
    ]
    pairs = load_pairs(
        pd.DataFrame(rows, columns=["prompt", "negation", "target", "Neutral prompt"])
    )
    table = add_controls(pairs, neutral_words={"Nicht": "auch"})
    built = table.negated_prompt[table.condition == "neutral_word"]
    assert built.tolist() == ["Rom liegt auch in", "Oslo est aussi en"]
