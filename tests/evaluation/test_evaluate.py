"""evaluate, against copies of the model that are edited by hand. The records are model-written."""

import sys
from functools import partial

import numpy as np
import pandas as pd
import pytest
import torch

from lpakit import InputError, Notice, cli, compare, editors, evaluate
from lpakit.editing import save_update
from lpakit.evaluation import edit_scores
from tests.editing.test_edits import plain_score, probe_of, state
from tests.editing.test_updates import DOWN, moved, scores
from tests.evaluation.test_compare import first_order
from tests.evaluation.test_scores import COUNTERFACT, MQUAKE, REWRITE, written
from tests.tiny import PAIRS, saved, tiny_model

pytestmark = pytest.mark.filterwarnings("ignore::lpakit.Notice")
VOLVO = REWRITE | {"subject": "Volvo", "target_new": {"str": "Kenya"}}
RECORDS = pd.DataFrame([COUNTERFACT, COUNTERFACT | {"case_id": 8, "requested_rewrite": VOLVO}])
FACTS = [("Lake Ohrid lies in", "Peru"), ("Volvo lies in", "Kenya")]


def step(model, facts):
    score = sum(plain_score(model, *fact) for fact in facts)
    return {DOWN: 0.1 * torch.autograd.grad(score, model.get_parameter(DOWN))[0]}


def own_editor(probe, prompt, target, subject):
    is_batch = isinstance(prompt, list)
    return step(probe.model, zip(prompt, target, strict=True) if is_batch else [(prompt, target)])


def in_a_row(model, facts):
    for fact in facts:
        model = moved(model, step(model, [fact]))
    return model


def assert_measures(rows, model, edited):
    queries = list(zip(rows.prompt, rows.target, strict=True))
    assert rows.actual.abs().max() > 0.05
    np.testing.assert_allclose(rows.before, scores(model, queries), atol=1e-4)
    np.testing.assert_allclose(rows.before + rows.actual, scores(edited, queries), atol=1e-4)
    np.testing.assert_allclose(rows.predicted, first_order(model, edited, queries), atol=1e-4)


def test_each_mode_is_what_its_name_says_and_leaves_the_model_alone():
    model = tiny_model()
    probe, original = probe_of(model), state(model)
    with torch.inference_mode():
        fresh, sequential, batch = (
            evaluate(probe, own_editor, RECORDS, mode, negations=True)
            for mode in ("fresh", "sequential", "batch")
        )
    assert state(model) == original
    for fact, (_, rows) in zip(FACTS, fresh.groupby("edit"), strict=True):
        assert_measures(rows, model, in_a_row(model, [fact]))
    assert_measures(sequential, model, in_a_row(model, FACTS))
    assert_measures(batch, model, moved(model, step(model, FACTS)))
    assert (sequential.actual - batch.actual).abs().max() > 0.01
    assert set(edit_scores(fresh).score) == {
        "efficacy",
        "generalization",
        "locality",
        "negation fell",
    }


def test_the_edits_of_one_record_are_made_together_and_the_table_is_compares(tmp_path):
    model, path = tiny_model(), written(tmp_path, MQUAKE)
    rows = evaluate(probe_of(model), own_editor, path)
    edited = in_a_row(model, [FACTS[0], ("Peru pays in", "yen")])
    assert_measures(rows, model, edited)
    change = edited.get_parameter(DOWN) - model.get_parameter(DOWN)
    save_update(probe_of(model), {DOWN: change}, tmp_path / "update")
    wanted = compare(saved(model, tmp_path / "base"), tmp_path / "update", path)
    pd.testing.assert_frame_equal(rows.drop(columns="edit"), wanted, atol=1e-4)
    assert rows.attrs["lengths"] == pytest.approx({DOWN: change.norm().item()}, rel=1e-4)


def test_facts_that_no_edit_aims_at_are_scored_after_each_fresh_edit():
    model, facts = tiny_model(), PAIRS[:3].assign(edited=["yes", "no", "yes"])
    rows = evaluate(probe_of(model), own_editor, facts)
    others = rows[rows.test == "locality"]
    assert others.edit.tolist() == ["pair-1", "pair-3"] and set(others.target) == {"New Delhi"}
    assert_measures(others[1:], model, in_a_row(model, [(PAIRS.prompt[2], PAIRS.target[2])]))


@pytest.mark.parametrize("name", ["rome", "finetune", "lora"])
def test_the_kits_editors_fit(name):
    probe, editor = probe_of(tiny_model()), partial(getattr(editors, name), layer=1, steps=3)
    rows = evaluate(probe, editor, RECORDS[:1])
    update = editor(probe, *FACTS[0], subject="Lake Ohrid")
    assert_measures(rows, probe.model, moved(probe.model, update))
    if name == "rome":
        with pytest.raises(InputError, match="one edit at a time"):
            evaluate(probe, editor, RECORDS, "batch")
    else:
        rows = evaluate(probe, partial(editor, steps=20), RECORDS, "batch")
        assert rows.actual[rows.test == "efficacy"].min() > 1


def test_an_editor_that_does_not_fit_or_that_writes_to_the_model_is_refused():
    def in_place(probe, prompt, target, subject):
        update = own_editor(probe, prompt, target, subject)
        probe.model.get_parameter(DOWN).data += update[DOWN]
        return update

    for editor, message in [
        (in_place, "changed the model itself"),
        (lambda probe, prompt, target: {}, "must take .*subject"),
        ("rome", "must take"),
        (partial(own_editor, layer=1), "must take .*layer="),
        (lambda probe, **_: None, "id 7: .*Give a dict"),
    ]:
        with pytest.raises(InputError, match=message):
            evaluate(probe_of(tiny_model()), editor, RECORDS)
    with pytest.raises(InputError, match="'fresh', 'sequential', 'batch'"):
        evaluate(probe_of(tiny_model()), own_editor, RECORDS, "row")


def test_a_later_edit_that_is_refused_is_named_and_costs_no_other():
    stray = VOLVO | {"prompt": "Saab lies in"}
    records = pd.DataFrame([COUNTERFACT, COUNTERFACT | {"case_id": 8, "requested_rewrite": stray}])
    editor = partial(editors.rome, whiten=False, steps=2)
    with pytest.warns(Notice, match="id 8: The subject 'Volvo' is not in the prompt.*not made"):
        rows = evaluate(probe_of(tiny_model()), editor, records)
    assert rows.groupby("edit").actual.any().tolist() == [True, False]


def test_the_command_writes_the_report_for_an_editor_of_ones_own(tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr("sys.path", [*sys.path])
    (tmp_path / "own").mkdir()
    (tmp_path / "own" / "beside_mine.py").write_text(f"from {__name__} import own_editor")
    (tmp_path / "own" / "mine.py").write_text("from beside_mine import own_editor")
    model = tiny_model()
    words = ["evaluate", saved(model, "base"), "--data", str(written(tmp_path, COUNTERFACT))]
    assert (
        cli.main([*words, "--editor", "own/mine.py:own_editor", "--negations", "--device", "cpu"])
        == 0
    )
    assert "lpakit worded 1 of these negations" in capsys.readouterr().out
    assert_measures(pd.read_csv("comparison/ripples.csv"), model, in_a_row(model, FACTS[:1]))
    assert "own_editor" in (tmp_path / "comparison" / "report.html").read_text("utf-8")
    assert cli.main([*words, "--editor", "memit"]) == 1
    assert "no editor memit" in capsys.readouterr().err
