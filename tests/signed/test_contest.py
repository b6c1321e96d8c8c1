"""The contest: its protocol, its shortcuts, and its stored table."""

import re

import numpy as np
import pandas as pd
import pytest
import torch
from torch.func import functional_call

from lpakit import DATA, SMALL, GradientProbe, InputError, signed, signed_edits, studies
from lpakit.signed import reader
from lpakit.signed.text import WIDTH, Passages
from tools import contest, questions, reference, rivals

RESULTS = studies.stored("contest", SMALL)
TUNING, TEST = (RESULTS[RESULTS.split == split] for split in ("tuning", "test"))
SECOND = "distilbert/distilgpt2"


def test_the_test_is_held_out_and_each_method_has_its_best_setting():
    assert (TEST.groupby("method").edit.nunique() == 104).all()
    assert not set(TEST.relation) & set(TUNING.relation)
    fitted = pd.read_csv(DATA / "signed_passages.csv")
    assert not {*fitted.subject, *fitted.answer} & {*TEST.subject, *TUNING.subject}
    assert not fitted.prompt.str.contains(r"never|n't|wrong|mistakenly|fiction|the case").any()
    assert not TEST.prompt.str.startswith(sum(rivals.FRAMES, ())).any()

    chosen = dict(contest.best(TUNING, contest.SETTINGS))
    assert chosen["product"] == reader.SHARPNESS
    for method, setting in chosen.items():
        assert TUNING.setting[TUNING.method == method].nunique() == 9
        assert set(TEST.setting[TEST.method == method]) == {str(setting)}
    for method, (block, rate) in contest.best(TUNING, rivals.SETTINGS):
        used = RESULTS.setting[(RESULTS.method == method) & (RESULTS.split != "tuning")]
        assert set(used) == {f"block {block}, rate {rate}"}


@pytest.mark.parametrize("method", rivals.RIVALS)
def test_the_rivals_shortcuts_give_the_scores_of_a_plain_pass(method, monkeypatch):
    probe = rivals.small_probe()
    monkeypatch.setattr(rivals, "inverse_moment", lambda x: torch.eye(x.in_features).double())
    edits = [questions.queries_of(probe.tokenizer, *edit) for edit in [("P20", 0), ("P31", 1)]]
    edits = [rows.iloc[[0, 1, -3, -2, -1]] for rows in edits]
    texts = [rivals.tokens(prompt) for rows in edits for prompt in rows.prompt]
    below = rivals.states_below(texts, [20, 27])
    changes = rivals.RIVALS[method](27, edits, below)
    torch.manual_seed(0)
    for factors in changes.values():
        factors[-1].data.normal_(std=3 if method == "ROME" else 0.03)
    with rivals.changed(changes):
        got = rivals.answers(edits, below, 27)[5:]

    weights = {}
    for name, layer in probe.model.named_modules():
        if layer in changes:
            first, *rest = (factor[1].detach() for factor in changes[layer])
            weights[f"{name}.weight"] = layer.weight + (first @ rest[0] if rest else first).T
    ids = [torch.tensor([text]) for text in texts[5:]]
    logits = [functional_call(probe.model, weights, row).logits[0] for row in ids]
    target, yes, no = rivals.tokens(f" {edits[1].target.iloc[0]} Yes No")
    wanted = [each[-1].log_softmax(0)[target] for each in logits[:2]]
    wanted += [each[-1, yes] - each[-1, no] for each in logits[2:4]]
    wanted.append(-torch.nn.functional.cross_entropy(logits[4][:-1], ids[4][0, 1:]))
    assert list(got.score) == pytest.approx([value.item() for value in wanted], abs=1e-3)
    assert got.writes.iloc[0] == probe.tokenizer.decode(logits[0][-1].argmax())


def test_the_package_makes_the_stored_edits_and_follows_a_paragraph():
    probe = GradientProbe(SECOND, device="cpu", progress=False)
    stored = studies.stored("contest", SECOND).query("method == 'product' and seed == 0")
    rows = stored[stored.edit == "P127/0"][:-3]
    with signed_edits(probe, rows[:1]):
        real = probe.scores(zip(rows.prompt, rows.target, strict=True))
    assert real == pytest.approx(rows.after.to_numpy(), abs=0.2)

    fact, target = "The owner of YouTube is", "General Motors"
    texts = [f"{questions.PASSAGES['test'][0]} {prompt}" for prompt in (fact, f"{fact} not")]
    queries = [(text, target) for text in texts]
    before = probe.scores(queries)
    with signed_edits(probe, {"prompt": fact, "target": target}):
        rose, fell = probe.scores(queries) - before
    assert rose > 3 and fell < -3
    both = {"prompt": [fact, f"{fact} not"], "target": ["Meta", "Meta"]}
    with pytest.raises(InputError, match="contradict"), signed_edits(probe, both):
        pass


def test_the_lesson_builds_the_packages_reader(monkeypatch):
    torch.manual_seed(1)
    states, marks, count = torch.randn(12, 5), torch.rand(2, 12).round(), torch.arange(4)
    prompts = torch.eye(4).repeat_interleave(3, 1)
    passages = Passages(states, *marks, prompts, 3 * count + 2, count % 2.0, count // 2)
    monkeypatch.setattr(signed, "labelled_passages", lambda _: passages)
    monkeypatch.setattr(reader, "notice", print)
    lesson = reference.cells_of("12_edits_that_obey_negation")
    codes = torch.randn(12, WIDTH)
    z = lesson["COMBINE"]["product"](*lesson["trained_reader"](None)(states, codes))
    assert z.any() and torch.allclose(z, reader.trained(passages).features(states, codes))


def test_the_summary_counts_the_stored_rows_and_the_manual_quotes_it():
    summaries = {model: studies.stored("contest_summary", model) for model in (SMALL, SECOND)}
    for model, stored in summaries.items():
        made = contest.summary_of(studies.stored("contest", model))
        pd.testing.assert_frame_equal(made, stored.drop(columns="model"))
    means = summaries[SMALL].pivot(index="method", columns="query", values="mean")
    rows = TEST[TEST["query"] == "no negating word"]
    fell = 100 * (rows.after <= rows.before - 1).groupby(rows.method).mean()
    assert np.allclose(means["no negating word"][fell.index], fell)

    manual = re.sub(r"\*", "", (DATA.parent / "docs" / "signed.md").read_text("utf-8"))
    assert contest.manuals_table() in manual
