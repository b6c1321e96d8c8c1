"""The adapter's wiring and its edits, on small random models with a stand-in for the reader."""

import copy
from concurrent.futures import ThreadPoolExecutor
from types import SimpleNamespace

import numpy as np
import pandas as pd
import pytest
import torch
import torch.nn.functional as F
from accelerate import disk_offload
from peft import LoraConfig, get_peft_model
from transformers import DynamicCache

from lpakit import DATA, GradientProbe, InputError, Notice, evaluate, signed, signed_edits
from lpakit.editing import applied, load_update, save_update
from lpakit.signed import reader
from lpakit.signed.text import WIDTH, Passages, words
from tests.tiny import tiny_model, tiny_tokenizer

FACTS = pd.DataFrame(
    [
        ("The capital city of France is", "New Delhi"),
        ("The state language of France is", "Ancient Greek"),
        ("Émile Zola wrote in", "Japanese"),
    ],
    columns=["prompt", "target"],
)
OWN = list(zip(FACTS.prompt, FACTS.target, strict=True))
QUERIES = [*OWN, ("It rains. The capital city of France is not", "New Delhi")]


def features(states, codes):
    """Like z, it depends on a token's state and on all the words before it."""
    earlier = codes.cumsum(0) - codes
    return F.normalize(torch.sin(2 * earlier + 9 * states.repeat(1, 52)[:, :WIDTH]))


@pytest.fixture(autouse=True)
def stand_in(monkeypatch):
    fitted = SimpleNamespace(features=features)
    monkeypatch.setattr("lpakit.signed.adapter.fit_reader", lambda _: fitted)


def tiny_probe(kind="llama", **changes):
    return GradientProbe(tiny_model(kind, **changes), tiny_tokenizer(), progress=False)


@pytest.fixture(scope="module")
def probe():
    return tiny_probe()


@torch.no_grad()
def logits_of(probe, text):
    return probe.model(torch.tensor([probe.tokenizer(text).input_ids])).logits[0]


def plain_logprobs(probe, prompt, target):
    ids, opening = probe.tokenizer([f"{prompt} {target}", prompt]).input_ids
    logprobs = logits_of(probe, f"{prompt} {target}").log_softmax(-1)
    return np.array([logprobs[at - 1, ids[at]].item() for at in range(len(opening), len(ids))])


def generated(probe, prompts, **how):
    rows = probe.tokenizer(list(prompts)).input_ids
    width = max(map(len, rows))
    ids = torch.tensor([[70] * (width - len(row)) + row for row in rows])  # an ordinary token pads
    mask = torch.tensor([[0] * (width - len(row)) + [1] * len(row) for row in rows])
    how |= {"max_new_tokens": 10, "output_logits": True, "return_dict_in_generate": True}
    output = probe.model.generate(input_ids=ids, attention_mask=mask, do_sample=False, **how)
    return rows, output.sequences[:, width:], torch.stack(output.logits, 1)


def assert_all_paths_agree(probe):
    before = probe.scores(QUERIES)
    with signed_edits(probe, FACTS), torch.no_grad():
        plain = [plain_logprobs(probe, *query).sum() for query in QUERIES]
        assert probe.scores(QUERIES) == pytest.approx(plain, abs=1e-3)
        rows, new, logits = generated(probe, FACTS.prompt)
        for row, tokens, stepwise in zip(rows, new.tolist(), logits, strict=True):
            whole = probe.model(torch.tensor([row + tokens[:-1]])).logits[0, len(row) - 1 :]
            end = tokens.index(1) + 1 if 1 in tokens else None
            assert torch.allclose(stepwise[:end], whole[:end], atol=1e-2)
    for tokens, target in zip(new, FACTS.target, strict=True):
        assert probe.tokenizer.decode(tokens).startswith(f" {target}")
    assert (probe.scores(QUERIES) == before).all()


@pytest.mark.parametrize("kind", ["gpt2", "gpt_neox", "qwen3"])
def test_scores_forward_passes_and_generation_agree(kind):
    assert_all_paths_agree(tiny_probe(kind))


def test_a_peft_model_sees_the_edits():
    config = LoraConfig(
        task_type="CAUSAL_LM", target_modules=["down_proj"], init_lora_weights=False
    )
    model = get_peft_model(tiny_model("llama"), config).eval()
    assert_all_paths_agree(GradientProbe(model, tiny_tokenizer(), progress=False))


@pytest.mark.parametrize(
    "how",
    [{"num_beams": 3}, {"cache_implementation": "static"}, {"prefill_chunk_size": 4}],
    ids=str,
)
def test_other_ways_to_generate_agree_with_running_without_a_cache(probe, how):
    with signed_edits(probe, FACTS):
        _, tokens, logits = generated(probe, FACTS.prompt[:1], **how)
        beams = how.get("num_beams", 1)
        _, expected, whole = generated(probe, FACTS.prompt[:1], use_cache=False, num_beams=beams)
    assert torch.equal(tokens, expected) and torch.allclose(logits, whole, atol=1e-2)


def test_a_cache_of_ones_own_is_followed_and_a_foreign_one_refused(probe):
    text = "The capital city of France is New Delhi"
    ids, foreign = torch.tensor([probe.tokenizer(text).input_ids]), DynamicCache()
    probe.model(ids[:, :2], past_key_values=foreign)
    with signed_edits(probe, FACTS), torch.no_grad():
        cache = DynamicCache()
        steps = [probe.model(part, past_key_values=cache).logits[0] for part in ids.split(2, 1)]
        assert torch.allclose(torch.cat(steps), logits_of(probe, text), atol=1e-2)
        with pytest.raises(InputError, match="did not see the text"):
            probe.model(ids[:, 2:], past_key_values=foreign)
        with pytest.raises(InputError, match="inputs_embeds"):
            probe.model(inputs_embeds=torch.zeros(1, 2, 32))


@pytest.mark.parametrize(
    ("kind", "changes"),
    [("llama", {}), ("granite", {"logits_scaling": 4.0, "intermediate_size": 48})],
)
def test_each_target_token_gets_the_margin_in_log_odds(kind, changes):
    probe = tiny_probe(kind, **changes)
    with signed_edits(probe, FACTS, margin=2.5):
        logprobs = plain_logprobs(probe, *OWN[0])
    odds = logprobs - np.log1p(-np.exp(logprobs))
    assert (odds >= 2.499).all() and odds.max() < 6


def test_the_adapter_changes_no_answer_and_its_gradient_is_an_outer_product_with_z(probe):
    queries = [("The capital city of France is", "the"), ("Plato wrote in", "the")]
    before, seen = logits_of(probe, queries[0][0]), []
    with signed.attached(probe) as adapter:
        with adapter.register_forward_pre_hook(lambda _, args: seen.append(args[0][0, -1])):
            logits = [logits_of(probe, prompt) for prompt, _ in queries]
        measured = probe.with_options(modules=["signed"], head=False).gram(queries)
    assert torch.equal(logits[0], before)
    head, target = probe.model.lm_head.weight.detach(), probe.tokenizer(" the").input_ids[-1]
    errors = torch.stack([head[target] - each[-1].softmax(0) @ head for each in logits])
    z = torch.stack(seen)
    assert measured == pytest.approx(((errors @ errors.T) * (z @ z.T)).numpy(), rel=1e-3, abs=1e-6)


def test_an_edit_is_an_update_that_can_be_saved_and_applied(probe, tmp_path):
    with signed_edits(probe, FACTS[:1]):
        wanted = probe.scores(QUERIES)
    with pytest.raises(InputError, match="no adapter"):
        signed.signed_edit(probe, *OWN[0])
    with signed.attached(probe):
        save_update(probe, signed.signed_edit(probe, *OWN[0]), tmp_path / "edit.safetensors")
    with signed.attached(probe):
        update = load_update(probe, tmp_path / "edit.safetensors")
        with applied(probe, update):
            assert probe.scores(QUERIES) == pytest.approx(wanted, abs=1e-3)


@pytest.mark.parametrize("mode", ["fresh", "batch"])
def test_the_editor_is_evaluated_like_any_other(probe, mode):
    with signed.attached(probe):
        data = FACTS[:2].assign(subject="France", negated_prompt=FACTS.prompt + " not")
        rows = evaluate(probe, signed.signed_edit, data, mode).query("test == 'efficacy'")
    assert len(rows) == 2 and (rows.actual > 5).all()


def test_streamed_blocks_give_the_same_edits(probe, tmp_path):
    streamed = GradientProbe(disk_offload(tiny_model("llama"), tmp_path), tiny_tokenizer())
    with signed_edits(probe, FACTS):
        wanted = probe.scores(QUERIES)
    with signed_edits(streamed, FACTS):
        assert streamed.scores(QUERIES) == pytest.approx(wanted, abs=1e-2)


def test_a_copy_keeps_the_edits_and_another_thread_sees_them(probe):
    ids = torch.tensor([probe.tokenizer(OWN[0][0]).input_ids])
    with signed_edits(probe, FACTS[:1]):
        with ThreadPoolExecutor(1) as pool:
            wanted = pool.submit(probe.model, ids).result(timeout=50).logits
        twin = copy.deepcopy(probe.model)
        assert torch.equal(probe.model(ids, return_dict=False)[0], wanted)
    assert torch.allclose(twin(ids).logits, wanted, atol=1e-5)
    assert not torch.allclose(probe.model(ids).logits, wanted, atol=1)


def test_an_exception_leaves_the_model_as_it_was():
    probe = tiny_probe()
    model = probe.model.train()
    weights, before = copy.deepcopy(model.state_dict()), logits_of(probe, OWN[0][0])
    with pytest.raises(ZeroDivisionError), signed_edits(probe, FACTS):
        with pytest.raises(InputError, match="already"), signed_edits(probe, FACTS):
            pass
        raise ZeroDivisionError
    assert model.training and not probe.anatomy.unbatched_reason
    assert torch.equal(logits_of(probe, OWN[0][0]), before)
    torch.testing.assert_close(model.state_dict(), weights, rtol=0, atol=0)


@pytest.mark.parametrize(
    ("facts", "message"),
    [
        ([], "columns prompt and target"),
        ("France", "columns prompt and target"),
        (FACTS[["prompt"]], "columns prompt and target"),
        (FACTS.assign(prompt=OWN[0][0]), "Row 1: .* has the target 'New Delhi' already"),
        (FACTS.assign(target=["Rome", None, "Rome"]), "Row 1"),
    ],
)
def test_untidy_facts_are_refused(probe, facts, message):
    with pytest.raises(InputError, match=message), signed_edits(probe, facts):
        pass


def test_one_fact_may_be_a_dict_with_a_subject(probe):
    with signed_edits(probe, {"prompt": f" {OWN[0][0]} ", "subject": "France", "target": "Rome"}):
        assert plain_logprobs(probe, OWN[0][0], "Rome").min() > np.log(0.7)


def test_a_word_does_not_depend_on_its_tokens():
    assert words(["Ken", "ya", "Ġis"])[1] == words(["▁Kenya", ","])[0] == "kenya"


def test_the_labels_of_the_passages_stand_on_the_right_tokens(probe):
    table, passages = pd.read_csv(DATA / "signed_passages.csv"), signed.labelled_passages(probe)
    texts = (table.prompt + " " + table.answer + table.ending).groupby(table.passage).sum()
    rows = probe.tokenizer(list(texts), add_special_tokens=False).input_ids
    ids = torch.tensor([token for row in rows for token in row])

    def text(marks):
        return "".join(probe.tokenizer.decode(ids[marks > 0]).split())

    assert [text(row) for row in passages.prompts] == list(table.prompt.str.replace(" ", ""))
    assert text(passages.names) == (table.subject + table.answer).sum().replace(" ", "")
    assert set(text(passages.stops)) == {".", "!"}
    assert torch.equal(passages.lasts, torch.stack([x.nonzero().max() for x in passages.prompts]))


def test_a_fit_is_reused_until_the_model_changes_and_a_poor_one_says_so(monkeypatch):
    probe, count = tiny_probe(), torch.arange(6)
    noise = Passages(
        torch.ones(6, 4), *torch.zeros(2, 6), torch.eye(6), count, count % 2.0, count % 2
    )
    monkeypatch.setattr(reader, "labelled_passages", lambda _: noise)
    with pytest.warns(Notice, match="sign of only 50%"):
        first = signed.fit_reader(probe)
        assert signed.fit_reader(probe) is first
        probe.model.model.layers[1].mlp.down_proj.weight.data *= 2
        assert signed.fit_reader(probe) is not first
