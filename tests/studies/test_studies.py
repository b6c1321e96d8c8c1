"""A sample of each stored table is measured again, and each study takes the user's own input."""

import json
import warnings
from functools import partial

import numpy as np
import pandas as pd
import pytest
import torch

from lpakit import GradientProbe, InputError, editing, editors, load_pairs, studies
from lpakit.catalogue import SMALL
from lpakit.errors import Notice, TooLarge
from lpakit.models import memory
from lpakit.paths import DATA
from lpakit.studies import stored
from tests.tiny import PAIRS, tiny_model, tiny_tokenizer
from tools import reference

GPT2 = "openai-community/gpt2"
KEYS = ["id", "condition"]
FACT = studies.sample_pairs(1).query("relation == 'P36'")


@pytest.fixture(scope="module", params=[SMALL, GPT2])
def probe(request):
    return GradientProbe(request.param, progress=False)


@pytest.fixture(scope="module")
def tiny():
    return GradientProbe(tiny_model(), tiny_tokenizer(), progress=False)


def kinds(*conditions):
    return FACT[FACT.condition.isin(conditions)]


def assert_stored(table, probe, found, keys, columns=("cosine",), tolerance=3e-4):
    """Each row that was measured now is in the stored table, with the same values."""
    both = found.merge(stored(table, probe.model.name_or_path), on=keys, suffixes=("", "_stored"))
    assert len(both) == len(found) > 0
    for column in columns:
        np.testing.assert_allclose(both[column], both[f"{column}_stored"], atol=tolerance)


def test_pairs_are_as_stored(probe):
    pairs = pd.concat(
        [FACT, load_pairs("converse")[:1], load_pairs("two-hop")[:1]], ignore_index=True
    )
    assert_stored(
        "pairs", probe, probe.measure(pairs), KEYS, ["cosine", "cosine_block", "cosine_head"]
    )


@pytest.mark.parametrize("probe", [SMALL], indirect=True)
def test_both_metrics_are_as_stored_for_facts_and_for_questions(probe):
    assert_stored(
        "metrics", probe, studies.both_metrics(probe, FACT), KEYS, ["cosine", "cosine_whitened"]
    )
    found = studies.yes_or_no(probe, kinds("negation", "other_target"), both_metrics=True)
    assert_stored(
        "answers", probe, found, KEYS, ["cosine", "cosine_whitened", "logprob", "negated_logprob"]
    )


@pytest.mark.parametrize("probe", [GPT2], indirect=True)
def test_rescaling_is_as_stored(probe):
    found = reference.rescaling(probe, kinds("negation", "unrelated_prompt"), [0.01])
    assert_stored(
        "rescaling", probe, found, [*KEYS, "factor"], ["cosine", "cosine_whitened", "logprob"]
    )


@pytest.mark.parametrize("probe", [SMALL], indirect=True)
def test_the_first_threats_are_as_stored(probe):
    update = editors.rome(probe, "The capital of France is", "Lyon", "France")
    found = reference.cells_of("workbench")["threats"](probe, update, stored("threats")[:3])
    assert_stored("threats", probe, found, ["prompt"], ["predicted", "actual"], tolerance=0.1)


def test_the_two_tables_of_euclidean_cosines_agree():
    both = stored("metrics").merge(stored("pairs"), on=["model", *KEYS])
    assert len(both) == 2 * 7 * 410
    np.testing.assert_allclose(both.cosine_x, both.cosine_y, atol=3e-4)


def test_the_second_family_is_stored_on_the_same_pairs():
    pairs = studies.sample_pairs()[KEYS].to_numpy().tolist()
    assert stored("second_family")[KEYS].to_numpy().tolist() == pairs
    assert stored("metrics", SMALL)[KEYS].to_numpy().tolist() == pairs


def test_a_copy_that_does_not_fit_is_refused_before_it_is_made(tiny, monkeypatch):
    head = tiny.model.get_output_embeddings().weight
    monkeypatch.setattr(memory, "available", lambda _: head.nbytes - 1)
    with pytest.raises(TooLarge, match="untrained twin"):
        studies.untrained(tiny, PAIRS[:1])


def test_options_are_as_stored(probe):
    found = reference.open_choices(probe, kinds("negation"))
    assert set(found.option) == set(stored("options", probe.model.name_or_path).option)
    rounded = found.option == "bfloat16"
    assert_stored("options", probe, found[~rounded], [*KEYS, "option"], ["cosine", "change"])
    assert_stored("options", probe, found[rounded], [*KEYS, "option"], tolerance=0.03)


def test_layers_are_as_stored(probe):
    assert_stored("layers", probe, studies.by_block(probe, kinds("negation")), [*KEYS, "layer"])


def test_random_weights_are_as_stored_and_leave_the_users_seed_alone(probe):
    state = torch.get_rng_state()
    assert_stored("random", probe, studies.untrained(probe, kinds("negation", "paraphrase")), KEYS)
    assert torch.equal(state, torch.get_rng_state())


def test_questions_are_as_stored(probe):
    found = studies.yes_or_no(probe, kinds("negation", "other_target"))
    assert_stored("questions", probe, found, KEYS, ["cosine", "logprob", "negated_logprob"])


def test_head_factors_are_as_stored(probe):
    factors = reference.cells_of("extras/why_gradients_align")["output_factors"]
    found = factors(probe, kinds("negation", "neutral_word"))
    assert_stored("head", probe, found, KEYS, ["cosine_states", "cosine_errors"])


@pytest.mark.parametrize("probe", [GPT2], indirect=True)
def test_modules_are_as_stored(probe):
    """The table holds means, so all of one condition's pairs are measured, in one block."""
    found = studies.by_module(probe, studies.sample_pairs(2, "negation"), layers=-1)
    assert_stored("modules", probe, found, ["condition", "layer", "module"], ["cosine", "pairs"])


@pytest.mark.parametrize("probe", [GPT2], indirect=True)
def test_edits_are_as_stored(probe):
    relation, subject, wordings = next(iter(studies.false_facts()))
    few = {name: wordings[name] for name in ("fact", "negation", "other subject", "unrelated")}
    found = reference.gradient_edits(probe, [(relation, subject, few)])
    keys = ["subject", "update", "size", "query"]
    assert_stored("edits", probe, found, keys, ["before", "predicted", "actual"], tolerance=5e-3)


def test_report_cards_are_as_stored(probe):
    """The queries about two of the three cities have a part of the stored Gram matrix."""
    found = reference.report_cards(probe, [("north of", "south of", "Oslo", "Paris")])
    algebra = studies.comparison("north of", "south of", ["Oslo", "Paris", "Rome"])
    rows = [row for row, query in enumerate(algebra.queries) if "Rome" not in query]
    whole = stored("report_cards", probe.model.name_or_path).query("relation == 'north of'")
    for key, card in found.groupby(["score", "word"]):
        kept = whole.groupby(["score", "word"]).get_group(key).iloc[rows]
        assert list(card.prompt) == list(kept.prompt)
        want = np.stack(kept.gram)[:, rows]
        np.testing.assert_allclose(np.stack(card.gram), want, atol=3e-4 * want.max())


@pytest.mark.parametrize("converse", ["south of", "north of"], ids=["an order", "its own converse"])
def test_the_report_card_has_the_share_that_the_gram_matrix_gives(tiny, converse):
    things = ["Oslo", "Rome"]
    algebra = studies.comparison("north of", converse, things)
    gram = tiny.gram(studies.worded(algebra, "cloze"))
    negated, turned = algebra.rows(negate=True), algebra.rows(reverse=True)
    one = np.eye(len(gram))
    want = np.trace((one - one[negated]) @ (one + one[turned]) @ gram) / 4 / np.trace(gram)
    report = studies.slp_report(tiny, "north of", converse, things, score="cloze")
    assert report.equivariant_share == pytest.approx(want, rel=1e-4) and not report.holds


@pytest.mark.parametrize(
    ("given", "cure"),
    [
        ({"relation": "older than"}, "converse"),
        ({"relation": "", "converse": "x"}, "words after"),
        ({"entities": "Oslo"}, "two things"),
        ({"entities": ["Oslo"]}, "two things"),
        ({"score": "logit"}, "cloze"),
    ],
)
def test_a_report_card_that_cannot_be_worded_is_refused(tiny, given, cure):
    with pytest.raises(InputError, match=cure):
        studies.slp_report(tiny, **given)


@pytest.mark.parametrize("name", ["by_block", "by_module", "untrained", "both_metrics"])
def test_a_study_takes_a_plain_table_of_pairs_and_refuses_an_empty_one(tiny, name):
    study = getattr(studies, name)
    assert (
        study(tiny.with_options(corpus=list(PAIRS.prompt)), PAIRS[:2])
        .cosine.between(-1.001, 1.001)
        .all()
    )
    with pytest.raises(InputError, match="some pairs"):
        study(tiny, PAIRS[:0])


def test_editor_ripples_takes_the_kits_editors_and_a_users_by_one_convention(tiny):
    def mine(probe, *, prompt, target, subject):
        return editing.gradient_step(probe, [(prompt, target)], [0.01])

    edits = studies.false_edits(1)[:2]
    with warnings.catch_warnings(action="ignore"):  # a random model may not learn the fact
        ways = {"kit's": partial(editors.finetune, steps=2), "mine": mine}
        found = studies.editor_ripples(tiny, edits, ways, sizes=[1])
    for name, editor in ways.items():
        with warnings.catch_warnings(action="ignore"):
            update = editor(tiny, prompt=edits.prompt[0], target=edits.target[0], subject="")
        queries = list(zip(edits.prompt, edits.target, strict=True))
        with editing.applied(tiny, update):
            after = tiny.scores(queries)
        changes = found.actual[found.editor == name]
        np.testing.assert_allclose(changes, after - tiny.scores(queries), atol=1e-3)


def test_an_unknown_table_or_model_is_named():
    with pytest.raises(InputError, match="pairs"):
        stored("pears")
    with pytest.warns(Notice, match="gpt2"):
        assert stored("head", "distilgpt2").empty


def test_each_stored_table_has_its_study_and_a_record_of_each_model():
    tables = {path.stem for path in (DATA / "reference").glob("*.parquet")}
    # Lesson 13's tables have a tool and tests of their own.
    assert {name for name in tables if not name.startswith("growing_")} == set(reference.TABLES)
    for table, (_, models) in reference.TABLES.items():
        record = json.loads((DATA / "reference" / f"{table}.json").read_text())
        assert set(stored(table).model) == set(models) == set(record), table


def test_remaking_one_models_rows_keeps_the_others(tiny, tmp_path, monkeypatch):
    monkeypatch.setattr(reference, "DATA", tmp_path)
    (tmp_path / "reference").mkdir()
    for name, value in [("first", 1), ("second", 2), ("first", 3)]:
        monkeypatch.setattr(tiny.model, "name_or_path", name)
        reference.save("mine", tiny, pd.DataFrame({"value": [value]}))
    assert pd.read_parquet(tmp_path / "reference" / "mine.parquet").to_numpy().tolist() == [
        [3, "first"],
        [2, "second"],
    ]
