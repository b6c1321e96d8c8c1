"""The probe's jobs for benchmarks.calls. The plain scripts use torch and transformers alone."""

from collections.abc import Iterator
from functools import cache, partial
from typing import Any

import torch
import torch.nn.functional as F
from torch import Tensor
from torch.func import functional_call, grad, vmap
from torch.nn.attention import SDPBackend, sdpa_kernel
from torch.nn.utils.rnn import pad_sequence
from transformers import AutoConfig, AutoModelForCausalLM

from lpakit import GradientProbe, load_pairs
from lpakit.options import builtin_corpus
from tests.tiny import queries_of, tiny_tokenizer

Queries = list[tuple[str, str]]


@cache
def loaded(size: str) -> GradientProbe:
    """distilgpt2, or a random GPT-2 of 4 blocks and width 32, where the products cost most."""
    if size == "real":
        return GradientProbe("distilbert/distilgpt2", device="cpu", progress=False)
    torch.manual_seed(0)
    config = AutoConfig.for_model(
        "gpt2", n_embd=32, n_layer=4, n_head=4, vocab_size=600, bos_token_id=0, eos_token_id=1
    )
    model = AutoModelForCausalLM.from_config(config).eval()
    return GradientProbe(model, tiny_tokenizer(), progress=False)


def some_pairs(count: int) -> Any:
    """Built-in pairs in a random order. Beyond the 410, each round opens with another word."""
    pairs = load_pairs().sample(count, replace=count > 410, random_state=1).reset_index(drop=True)
    openers = [["", "So ", "Now ", "Then ", "Yes, "][number // 410] for number in pairs.index]
    return pairs.assign(
        prompt=openers + pairs.prompt, negated_prompt=openers + pairs.negated_prompt
    )


def tokenized(probe: GradientProbe, queries: Queries) -> tuple[Tensor, Tensor]:
    """Padded token ids, and a mask of the targets' tokens: [query, token] each."""
    rows = probe.tokenizer([f"{prompt} {target}" for prompt, target in queries]).input_ids
    prompts = probe.tokenizer([prompt for prompt, _ in queries]).input_ids
    masks = [torch.arange(len(row)) >= len(ids) for row, ids in zip(rows, prompts, strict=True)]
    return pad_sequence([torch.tensor(row) for row in rows], True), pad_sequence(masks, True)


@torch.no_grad()
def plain_scores(probe: GradientProbe, queries: Queries) -> Tensor:
    scores = []
    for start in range(0, len(queries), 32):
        ids, mask = tokenized(probe, queries[start : start + 32])
        logits = probe.model(ids[:, :-1], use_cache=False).logits.log_softmax(-1)
        scores.append((logits.gather(-1, ids[:, 1:, None])[..., 0] * mask[:, 1:]).sum(-1))
    return torch.cat(scores)


def lower_states(probe: GradientProbe, queries: Queries) -> tuple[Tensor, Tensor, Tensor]:
    """What the last block reads, from one batched pass, with the ids and the targets' mask."""
    ids, mask = tokenized(probe, queries)
    with torch.no_grad():
        found = probe.model.transformer(ids[:, :-1], use_cache=False, output_hidden_states=True)
    return found.hidden_states[-2], ids[:, 1:], mask[:, 1:]


def plain_gradients(probe: GradientProbe, queries: Queries, live: bool = False) -> Iterator[tuple]:
    """Each query's gradient in the last block and the head. On a real model vmap is slower."""
    trunk, head = probe.model.transformer, probe.model.lm_head.weight.detach().requires_grad_()
    weights = [*trunk.h[-1].parameters(), head]
    for states, ids, mask in zip(*lower_states(probe, queries), strict=True):
        with sdpa_kernel(SDPBackend.MATH):
            logits = trunk.ln_f(trunk.h[-1](states[None]))[0, mask] @ head.T
        loss = F.cross_entropy(logits, ids[mask], reduction="sum")
        yield torch.autograd.grad(loss, weights, create_graph=live)


def dot(first: tuple, second: tuple) -> Tensor:
    return sum(torch.einsum("...i,...i", a, b).sum() for a, b in zip(first, second, strict=True))


def cosine(first: tuple, second: tuple) -> Tensor:
    return dot(first, second) / (dot(first, first) * dot(second, second)).sqrt()


def plain_cosines(probe: GradientProbe, pairs: Any, live: bool = False) -> Iterator[Tensor]:
    gradients = plain_gradients(probe, queries_of(pairs), live)
    return map(cosine, gradients, gradients)


def scores(large: bool) -> tuple:
    probe, queries = loaded("real"), queries_of(some_pairs(200 if large else 5))
    return partial(probe.scores, queries), partial(plain_scores, probe, queries)


def measure(large: bool) -> tuple:
    probe, pairs = loaded("real"), some_pairs(16 if large else 1)
    return lambda: probe.measure(pairs).cosine, lambda: [*plain_cosines(probe, pairs)]


def gram(large: bool) -> tuple:
    probe, queries = loaded("real"), queries_of(some_pairs(5 if large else 1))

    def plain() -> list:
        rows = [*plain_gradients(probe, queries)]
        return [[dot(first, second) for second in rows] for first in rows]

    return partial(probe.gram, queries), plain


def tiny_gram(large: bool) -> tuple:
    probe, queries = loaded("tiny"), queries_of(some_pairs(600 if large else 200))
    trunk = probe.model.transformer

    def score(block: dict, head: Tensor, states: Tensor, ids: Tensor, mask: Tensor) -> Tensor:
        logits = trunk.ln_f(functional_call(trunk.h[-1], block, states[None]))[0] @ head.T
        return (logits.log_softmax(-1).gather(-1, ids[:, None])[:, 0] * mask).sum()

    @torch.no_grad()
    def plain() -> Tensor:
        weights = dict(trunk.h[-1].named_parameters()), probe.model.lm_head.weight
        each = vmap(grad(score, (0, 1)), (None, None, 0, 0, 0), chunk_size=64)
        with sdpa_kernel(SDPBackend.MATH):
            block, head = each(*weights, *lower_states(probe, queries))
        rows = torch.cat([part.flatten(1) for part in (*block.values(), head)], 1)
        return rows @ rows.T

    return partial(probe.gram, queries), plain


def cosines(large: bool) -> tuple:
    probe = loaded("real")
    fact, *others = queries_of(some_pairs(16 if large else 2))

    def plain() -> list:
        gradients = plain_gradients(probe, [fact, *others])
        first = next(gradients)
        length = dot(first, first)
        return [dot(first, row) / (length * dot(row, row)).sqrt() for row in gradients]

    return lambda: probe.cosines([fact], against=others)[0], plain


def differentiable_cosine(large: bool) -> tuple:
    probe, pairs = loaded("real"), some_pairs(6 if large else 1)
    probe.model.requires_grad_(False)
    trained = probe.model.transformer.h[-1].requires_grad_().mlp.c_proj.weight

    def slope(parts: Any) -> Tensor:
        probe.model.zero_grad()
        for part in parts:
            part.sum().backward()
        return trained.grad

    return (
        lambda: slope([probe.differentiable_cosine(pairs)]),
        lambda: slope(plain_cosines(probe, pairs, live=True)),
    )


def second_moment(large: bool) -> tuple:
    texts = list(builtin_corpus()[: 40 if large else 4])
    probe = loaded("real").with_options(corpus=texts)
    layer = probe.model.transformer.h[3].mlp.c_fc

    def ours() -> Tensor:
        probe.model.transformer.h[0].ln_1.bias.data += 1e-6  # or the moment would be remembered
        return probe.second_moment(layer)

    @torch.no_grad()
    def plain() -> Tensor:
        rows, seen = probe.tokenizer(texts).input_ids, []
        real = pad_sequence([torch.ones(len(row), dtype=torch.bool) for row in rows], True)
        with layer.register_forward_pre_hook(lambda _, args: seen.append(args[0][real].double())):
            probe.model.transformer(pad_sequence([torch.tensor(row) for row in rows], True))
        moment = seen[0].T @ seen[0] / len(seen[0])
        return moment + 0.1 * moment.diag().diag()

    return ours, plain


JOBS = [
    ("`scores`, 10 and 400 queries", scores),
    ("`measure`, 1 and 16 pairs", measure),
    ("`cosines`, one query against 3 and 31", cosines),
    ("`gram`, 2 and 10 queries", gram),
    ("`gram`, 400 and 1,200 queries on a tiny model", tiny_gram),
    ("`differentiable_cosine` and its gradient, 1 and 6 pairs", differentiable_cosine),
    ("`second_moment`, 4 and 40 texts", second_moment),
]
