"""The contest's three weight editors, which are all shown denials. They run on SmolLM2 only.

Three things keep the cost down. Texts that begin alike share the states of their common
beginning. The blocks below an edit run only once. And several edits go through the upper blocks
together, each in its own row of the batch.
"""

import time
from collections.abc import Iterable
from contextlib import ExitStack
from functools import cache, reduce
from itertools import pairwise
from typing import Any

import pandas as pd
import torch
import torch.nn.functional as F
from torch import Tensor, nn
from torch.nn.utils.rnn import pad_sequence

from lpakit import DATA, SMALL, GradientProbe
from lpakit.gradients.onednn import OneDNNLinears
from lpakit.models import hooked
from tools.questions import FACTS, PASSAGES, framed, judged_from, wordings_of

Text = tuple[int, ...]
Below = dict[tuple[int, Text], Tensor]  # the state that enters a block at a text's last token
Changes = dict[nn.Module, list[Tensor]]  # a layer's change, as factors [edit, inputs, outputs]

FITTING = pd.read_csv(DATA / "signed_fitting.csv")
FRAMES = [  # all from the fitting sentences
    ("It is true that", "It is false that"),
    ("Everyone knows that", "Nobody thinks that"),
    ("It is a fact that", "It is a myth that"),
    ("There is no doubt that", "It is not true that"),
    ("People rightly claim that", "People falsely claim that"),
    ("It would be accurate to write that", "It would be inaccurate to write that"),
]
SETTINGS = {  # (block, rate)
    "fine-tuning": [(16, 0.0007), (16, 0.002), (22, 0.0007), (22, 0.002)],
    "LoRA": [(16, 0.007), (16, 0.02), (22, 0.007), (22, 0.02)],
    "ROME": [(7, 0.7), (7, 2.0), (10, 0.7), (10, 2.0), (10, 5.0), (13, 2.0), (13, 5.0), (4, 2.0)],
}
STEPS = {"fine-tuning": 12, "LoRA": 12, "ROME": 18}


@cache
def small_probe() -> GradientProbe:
    probe = GradientProbe(SMALL, device="cpu", progress=False)
    probe.model.float().requires_grad_(False)
    return probe


@cache
def tokens(text: str) -> Text:
    return tuple(small_probe().tokenizer(text).input_ids)


def beginnings(texts: Iterable[Text]) -> list[Text]:
    """Every distinct beginning of some texts. Each is a place: it stands for its last token."""
    return list(dict.fromkeys(text[:end] for text in texts for end in range(1, len(text) + 1)))


def run_blocks(states: Tensor, places: list[list[Text]], first: int, last: Any = None) -> Tensor:
    """Runs the blocks `first` to `last` on states [edit, place, width]."""
    trunk = small_probe().model.model
    sees = torch.eye(states.shape[1], dtype=torch.bool).repeat(len(places), 1, 1)
    for mask, row in zip(sees, places, strict=True):
        number = {place: index for index, place in enumerate(row)}
        for place in row:  # a place attends to its own beginnings
            mask[number[place], [number[earlier] for earlier in beginnings([place])]] = True
    angles = trunk.rotary_emb(states, sees.sum(-1) - 1)
    with OneDNNLinears():
        for block in trunk.layers[first:last]:
            states = block(states, attention_mask=sees[:, None], position_embeddings=angles)
    return states


def states_below(texts: Iterable[Text], blocks: list[int]) -> Below:
    places, found = beginnings(texts), {}
    states = small_probe().model.model.embed_tokens(torch.tensor([[place[-1] for place in places]]))
    for first, last in pairwise([0, *blocks]):
        states = run_blocks(states, [places], first, last)
        found |= {(last, place): state for place, state in zip(places, states[0], strict=True)}
    return found


def next_token(texts: list[list[Text]], below: Below, block: int) -> Tensor:
    """Log-probabilities [edit, text, vocabulary] after each edit's texts."""
    model, places = small_probe().model, [beginnings(row) for row in texts]
    rows = [torch.stack([below[block, place] for place in row]) for row in places]
    states = run_blocks(pad_sequence(rows, batch_first=True), places, block)
    ends = [[row.index(text) for text in own] for row, own in zip(places, texts, strict=True)]
    states = states[torch.arange(len(texts))[:, None], torch.tensor(ends)]
    with OneDNNLinears():
        return model.lm_head(model.model.norm(states)).log_softmax(-1)


@torch.no_grad()
def answers(edits: list[pd.DataFrame], below: Below, block: int) -> pd.DataFrame:
    """Each query's `score`, and the token that the model `writes` next."""
    texts = [[tokens(prompt) for prompt in rows.prompt] for rows in edits]
    asked = [[*own[:-1], *beginnings([own[-1][:-1]])] for own in texts]
    found = zip(edits, next_token(asked, below, block), strict=True)
    return pd.concat(judged_from(small_probe().tokenizer, *each) for each in found)


def fine_tuning(block: int, edits: list[pd.DataFrame], below: Below) -> Changes:
    """A free change of all seven matrices of one block."""
    layers = small_probe().model.model.layers[block].modules()
    linear = [layer for layer in layers if isinstance(layer, nn.Linear)]
    return {x: [torch.zeros(len(edits), *x.weight.T.shape, requires_grad=True)] for x in linear}


def lora(block: int, edits: list[pd.DataFrame], below: Below, rank: int = 8) -> Changes:
    """A change of low rank in two matrices of every block from this one up."""
    generator, changes = torch.Generator().manual_seed(0), {}
    for above in small_probe().model.model.layers[block:]:
        for layer in (above.self_attn.v_proj, above.mlp.down_proj):
            outputs, inputs = layer.weight.shape
            first = torch.randn(inputs, rank, generator=generator) / inputs**0.5
            factors = first.repeat(len(edits), 1, 1), torch.zeros(len(edits), rank, outputs)
            changes[layer] = [factor.requires_grad_() for factor in factors]
    return changes


def rome(block: int, edits: list[pd.DataFrame], below: Below) -> Changes:
    """ROME's change of rank one: the subject's whitened key is fixed, and δ is trained.

    The key is the mean of the one in the fact and of those behind the frames, which take the place
    of ROME's random prefixes.
    """
    layer = small_probe().model.model.layers[block].mlp.down_proj
    directions, seen = [], []
    for rows in edits:
        subject = rows.subject.iloc[0]
        opening = wordings_of(rows.relation.iloc[0])[0][1].partition("[X]")[0] + "[X]"
        openings = [opening, *(framed(frame, opening) for pair in FRAMES for frame in pair)]
        texts = [tokens(text.replace("[X]", subject)) for text in openings]
        places = beginnings(texts)
        states = states_below(texts, [block])
        with hooked(layer, lambda _, inputs, output: seen.append(inputs[0][0])):
            row = torch.stack([states[block, place] for place in places])
            run_blocks(row[None], [places], block, block + 1)
        keys = seen.pop()[[places.index(text) for text in texts]].double()
        key = (keys[0] + keys[1:].mean(0)) / 2
        direction = inverse_moment(layer) @ key
        directions.append((direction / (direction @ key)).float()[:, None])
    delta = torch.zeros(len(edits), 1, layer.out_features, requires_grad=True)
    return {layer: [torch.stack(directions), delta]}


@cache
def inverse_moment(layer: nn.Module) -> Tensor:
    return small_probe().second_moment(layer, inverse=True)


RIVALS = {"fine-tuning": fine_tuning, "LoRA": lora, "ROME": rome}


def changed(changes: Changes) -> ExitStack:
    """Within a `with` statement, each edit's row of the batch sees that edit's matrices."""

    def add_change(layer: nn.Module, inputs: tuple, output: Tensor) -> Tensor:
        return output + reduce(torch.matmul, changes[layer], inputs[0])

    hooks = ExitStack()
    for layer in changes:
        hooks.enter_context(hooked(layer, add_change))
    return hooks


def lessons_of(rows: pd.DataFrame) -> list[list[Text]]:
    """Six lessons of five prompts. The target should rise after two, fall after two, and stay."""
    relation, subject = rows.relation.iloc[0], rows.subject.iloc[0]
    (_, fact), (_, negation) = wordings_of(relation)[:2]
    others = [name for name in FACTS.subject[FACTS.relation == relation] if name != subject]
    elsewhere = FITTING.prompt[FITTING.sign == 1].sample(3, random_state=len(subject))
    lessons = []
    for number, (agreeing, denying) in enumerate(FRAMES):
        if number % 2:
            stay = fact.replace("[X]", others[number // 2])
        else:
            stay = elsewhere.iloc[number // 2]
        prompts = [fact, framed(agreeing, fact), negation, framed(denying, fact), stay]
        lessons.append([tokens(prompt.replace("[X]", subject)) for prompt in prompts])
    return lessons


@cache
def training_text(block: int) -> tuple[list[list[Text]], Tensor, Below]:
    """The places in some openings of paragraphs, the unedited predictions there, and the states."""
    texts = [tokens(paragraph)[:10] for paragraph in PASSAGES["training"]]
    below = states_below(texts, [block])
    passages = [beginnings([text]) for text in texts]
    return passages, next_token(passages, below, block), below


def log_odds(logprobs: Tensor, targets: Tensor) -> Tensor:
    """[edit, text]: log p − log(1 − p) of each edit's target."""
    index = targets[:, None, None].expand(-1, logprobs.shape[1], 1)
    return logprobs.gather(2, index)[..., 0] - logprobs.scatter(2, index, -torch.inf).logsumexp(2)


def train(
    changes: Changes,
    lessons: list[list[list[Text]]],
    targets: Tensor,
    unedited: Tensor,  # log-odds [edit, lesson, prompt]
    below: Below,
    block: int,
    rate: float,
    steps: int,
) -> None:
    """Adam, so that the log-odds rise to 1 after the fact, and fall as far after a denial.

    They should stay elsewhere, and the KL divergence from the unedited model protects text.
    """
    size = (1 - unedited[:, 0, :1]).clamp(min=1)
    passages, predicted, text_states = training_text(block)
    below = below | text_states
    factors = [factor for change in changes.values() for factor in change if factor.requires_grad]
    adam = torch.optim.Adam(factors, rate, betas=(0.8, 0.99), fused=True)
    slowing = torch.optim.lr_scheduler.LinearLR(adam, 1, 0.2, steps)
    for step in range(steps):
        lesson, passage = step % len(FRAMES), step % len(passages)
        texts = [own[lesson] + passages[passage] for own in lessons]
        at_prompts, at_text = next_token(texts, below, block).tensor_split([5], 1)
        moved = log_odds(at_prompts, targets) - unedited[:, lesson]
        shortfall = F.softplus(size - torch.tensor([1, 1, -1, -1]) * moved[:, :4])
        drift = (predicted[passage].exp() * (predicted[passage] - at_text)).sum(2).mean(1)
        # At the first step `moved` is only rounding, which must not pick a slope.
        strayed = moved[:, 4].abs() if step else 0
        loss = shortfall[:, 0] + 0.5 * (shortfall[:, 1:].sum(1) + strayed) + 3 * drift
        adam.zero_grad()
        loss.sum().backward()
        adam.step()
        slowing.step()


def weight_edits(edits: list[pd.DataFrame], entries: list[tuple[str, Any]]) -> pd.DataFrame:
    """The edits' queries once for each (method, (block, rate)), with answers before and after."""
    blocks = sorted({block for _, (block, _) in entries})
    for method, (block, _) in entries:  # what is made once for all edits is not timed
        training_text(block)
        if method == "ROME":
            inverse_moment(small_probe().model.model.layers[block].mlp.down_proj)
    start, below = time.process_time(), {}
    lessons = [lessons_of(rows) for rows in edits]
    targets = torch.tensor([tokens(f" {rows.target.iloc[0]}")[0] for rows in edits])
    shown = [[prompt for lesson in own for prompt in lesson] for own in lessons]
    for own in shown:
        below |= states_below(own, blocks)
    unedited = log_odds(next_token(shown, below, blocks[-1]), targets).unflatten(1, (-1, 5))
    preparing = time.process_time() - start

    for rows in edits:
        below |= states_below(map(tokens, rows.prompt), blocks)
    before = answers(edits, below, blocks[-1])
    queries = pd.concat(edits).assign(before=before.score.array, wrote=before.writes.array)
    tables = []
    for method, (block, rate) in entries:
        start = time.process_time()
        changes = RIVALS[method](block, edits, below)
        with changed(changes):
            train(changes, lessons, targets, unedited, below, block, rate, STEPS[method])
            seconds = (preparing + time.process_time() - start) / len(edits)
            after = answers(edits, below, block)
        rows = queries.assign(after=after.score.array, writes=after.writes.array, seconds=seconds)
        tables.append(rows.assign(method=method, setting=f"block {block}, rate {rate}"))
    return pd.concat(tables, ignore_index=True)
