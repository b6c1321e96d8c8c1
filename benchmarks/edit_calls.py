"""The rows of `benchmarks.calls` that concern edits, each beside the plainest batched script.

The scripts use nothing of lpakit's. They take 64 queries at a time, in the order of their lengths,
and compute logits only for the targets. One number for each row scales the update, so that one
backward pass gives a whole batch's predictions.
"""

import tempfile
from functools import cache, partial
from pathlib import Path

import numpy as np
import pandas as pd
import torch
from torch.nn.utils.rnn import pad_sequence
from transformers import AutoModelForCausalLM

import lpakit
from benchmarks.editors import EDITS, plain_rome
from lpakit.evaluation.reading import load_edits

MODEL, LAYER = "distilbert/distilgpt2", 1
W = f"transformer.h.{LAYER}.mlp.c_proj.weight"


@cache
def setup():
    """A probe, and a small random change of the matrix that ROME edits."""
    probe = lpakit.GradientProbe(MODEL, progress=False, device="cpu")
    probe.model.requires_grad_(False)
    change = 0.02 * torch.randn(3072, 768, generator=torch.Generator().manual_seed(0))
    return probe, {W: change}


def batches(tokenizer, queries):
    """Each batch's query numbers, its inputs, and its targets, with -1 where nothing is scored."""
    starts = [len(ids) for ids in tokenizer([prompt for prompt, _ in queries]).input_ids]
    texts = tokenizer([f"{prompt} {target}" for prompt, target in queries]).input_ids
    for numbers in torch.tensor(list(map(len, texts))).argsort().split(64):
        ids = pad_sequence([torch.tensor(texts[n]) for n in numbers], True, -1)
        is_prompt = torch.arange(ids.shape[1]) < torch.tensor(starts)[numbers, None]
        yield numbers, ids[:, :-1].clamp(min=0), ids.masked_fill(is_prompt, -1)[:, 1:]


def plain_scores(model, ids, targets):
    scored = targets >= 0
    states = model.transformer(ids, use_cache=False).last_hidden_state[scored]
    own = model.lm_head(states).log_softmax(-1)[range(len(states)), targets[scored]]
    return torch.zeros(ids.shape).masked_scatter(scored, own).sum(1)


def scaled(model, change, sizes):
    """Within the block, each row sees W plus its own size times the change."""
    layer = model.get_submodule(W.removesuffix(".weight"))
    return layer.register_forward_hook(lambda _, x, y: y + sizes[:, None, None] * (x[0] @ change))


def plain_ripples(model, tokenizer, change, queries, actual=True, edited=None):
    """[query, 3]: before, predicted and actual."""
    found = torch.zeros(len(queries), 3)
    for numbers, ids, targets in batches(tokenizer, queries):
        sizes = torch.zeros(len(ids), requires_grad=True)
        with scaled(model, change, sizes):
            before = plain_scores(model, ids, targets)
        found[numbers, 0] = before.detach()
        found[numbers, 1] = torch.autograd.grad(before.sum(), sizes)[0]
        if actual:
            weight = model.get_parameter(W)
            original, weight.data = weight.data, weight.data + change
            found[numbers, 2] = plain_scores(edited or model, ids, targets) - before.detach()
            weight.data = original
    return found.numpy()


def queries_of(rows):
    return list(zip(rows.prompt, rows.target, strict=True))


def numbers_of(table):
    return table[["before", "predicted", "actual"]].to_numpy()


def some_facts(large):
    return lpakit.load_pairs().sample(230 if large else 14, random_state=1)


def ripples_of(large):
    (probe, update), facts = setup(), some_facts(large)
    return (
        lambda: numbers_of(lpakit.ripples_of(probe, update, facts)),
        lambda: plain_ripples(probe.model, probe.tokenizer, update[W], queries_of(facts)),
    )


def forecast(large):
    (probe, update), facts = setup(), some_facts(large)
    plain = partial(plain_ripples, probe.model, probe.tokenizer, update[W], actual=False)
    return (
        lambda: lpakit.forecast(probe, update, facts).predicted[facts.index].to_numpy(),
        lambda: plain(queries_of(facts))[:, 1],
    )


def compare(large):
    """Two checkpoints, from their folders. Each fact has its negation and six controls."""
    (probe, update), folder = setup(), tempfile.TemporaryDirectory()
    with lpakit.editing.applied(probe, update):
        probe.model.save_pretrained(Path(folder.name, "edited"))
    facts = lpakit.load_pairs()[: 30 if large else 4]
    queries = queries_of(load_edits(facts))

    def plain():
        base, edited = (
            AutoModelForCausalLM.from_pretrained(name).requires_grad_(False)
            for name in (MODEL, Path(folder.name, "edited"))
        )
        pairs = zip(base.parameters(), edited.parameters(), strict=True)
        [change] = [new - old for old, new in pairs if not old.equal(new)]
        tokenizer = type(probe.tokenizer).from_pretrained(MODEL)
        return plain_ripples(base, tokenizer, change, queries, edited=edited)

    def ours():
        return numbers_of(lpakit.compare(MODEL, Path(folder.name, "edited"), facts, device="cpu"))

    return ours, plain


def evaluate(large):
    """A fresh ROME edit for each record, with two paraphrases and ten neighbours."""
    probe, _ = setup()
    others = list(lpakit.load_pairs().prompt[::40][:10])
    records = pd.DataFrame(
        {"prompt": prompt, "target_new": target, "subject": subject}
        | {"rephrase": [f"We know. {prompt}", f"It was late. {prompt}"]}
        | {"locality_prompt": others, "locality_ground_truth": target}
        for prompt, target, subject in EDITS[: 3 if large else 1]
    )
    editor = partial(lpakit.editors.rome, layer=LAYER, whiten=False)
    layer = probe.model.get_submodule(W.removesuffix(".weight"))

    def plain():
        for row in records.itertuples():
            edit = row.prompt, row.target_new, row.subject
            change = plain_rome(probe.model, probe.tokenizer, layer, *edit).T
            queries = [(prompt, row.target_new) for prompt in [row.prompt, *row.rephrase, *others]]
            yield plain_ripples(probe.model, probe.tokenizer, change, queries)

    return (
        lambda: numbers_of(lpakit.evaluate(probe, editor, records)),
        lambda: np.concatenate(list(plain())),
    )


def rome(large):
    probe, _ = setup()
    prefixes = ["It was late in the evening.", "We read the news.", "So"] if large else []
    layer = probe.model.get_submodule(W.removesuffix(".weight"))
    return (
        lambda: lpakit.editors.rome(probe, *EDITS[3], LAYER, False, prefixes)[W].numpy(),
        lambda: plain_rome(probe.model, probe.tokenizer, layer, *EDITS[3], prefixes).T.numpy(),
    )


def trained(editor, large):
    """Eight steps of Adam on W or on a LoRA of it, for one fact or for a batch of twelve."""
    probe, _ = setup()
    facts = lpakit.load_pairs()[::35][: 12 if large else 1].assign(target="Madrid")
    settings = {"layer": LAYER, "steps": 9, "rate": 1e-4}

    def plain():
        [(_, ids, targets)] = batches(probe.tokenizer, queries_of(facts))
        torch.manual_seed(0)
        torch.rand(8 * (3072 + 768))  # as peft does
        a, b = torch.nn.init.kaiming_uniform_(torch.empty(8, 3072), 5**0.5), torch.zeros(768, 8)
        values = [a, b] if editor == "lora" else [torch.zeros(3072, 768)]
        adam = torch.optim.Adam([value.requires_grad_() for value in values], settings["rate"])
        for step in range(settings["steps"]):
            change = (b @ a).T if editor == "lora" else values[0]
            with scaled(probe.model, change, torch.ones(len(ids))):
                loss = -plain_scores(probe.model, ids, targets).sum() / (targets >= 0).sum()
            if loss < 0.05 or step == settings["steps"] - 1:
                return change.detach().norm(dim=0).numpy()
            adam.zero_grad()
            loss.backward()
            adam.step()

    def ours():
        make = getattr(lpakit.editors, editor)
        update = make(probe, list(facts.prompt), list(facts.target), **settings)
        # Adam magnifies the rounding of a gradient near zero, so whole columns are compared.
        return update[W].norm(dim=0).numpy()

    return ours, plain


JOBS = [
    ("ripples_of", ripples_of),
    ("forecast", forecast),
    ("compare", compare),
    ("evaluate", evaluate),
    ("editors.rome", rome),
    ("editors.finetune", partial(trained, "finetune")),
    ("editors.lora", partial(trained, "lora")),
]
