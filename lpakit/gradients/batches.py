"""The one loop over batches of queries. Its budget of tokens shrinks if memory runs out."""

import gc
import math
from collections.abc import Callable, Generator, Iterator, Sequence
from itertools import chain, groupby
from typing import TypeVar

import torch
from torch import Tensor
from torch.nn.utils.rnn import pad_sequence
from tqdm import tqdm

from lpakit.errors import TooLarge, notice
from lpakit.gradients.prefixes import Tokens, can_share, frozen_states
from lpakit.gradients.scoring import LONG
from lpakit.models import memory
from lpakit.models.anatomy import Anatomy
from lpakit.models.spans import Span

T = TypeVar("T")
Group = tuple[Span, ...]  # queries that go through the measured blocks together, such as a pair
# Its last argument is what the frozen blocks give, [query, token, width], if they have been run.
Work = Callable[[Anatomy, list[Span], Tensor | None], T]
LOGITS = 6_000_000  # numbers that one batch may hold in its logits, on a CPU
STATES = 2_500_000  # and in the inputs of its measured blocks
PASSES = 4  # through the frozen blocks before the rest runs, so that the head gets full batches


def default_budget(anatomy: Anatomy) -> int:
    """Tokens for one pass. Streamed weights are read once a pass, so few passes are best."""
    return 8192 if anatomy.streamed or anatomy.device.type == "cuda" else 2048


def batches(
    anatomy: Anatomy,
    groups: Sequence[Group],
    work: Work[T],
    budget: int,
    alone: bool = False,
    progress: bool = False,
) -> Generator[tuple[list[int], T], None, int]:
    """Yields the numbers of some groups and `work`'s result for them, until each has been done.

    Use it inside `float32_eval`. `work` is repeated if memory runs out, so it must change nothing.
    `alone` asks for one group at a time. The generator returns the budget, less any cuts.
    """

    def tokens(number: int) -> int:
        return sum(len(span.inputs) for span in groups[number])

    for span in chain(*groups):
        _require_room(anatomy, span)
    reason = anatomy.unbatched_reason
    title = reason and f"One at a time, since {reason}"
    # Sorted, so that queries with the same prefix go together.
    pending = dict.fromkeys(sorted(range(len(groups)), key=groups.__getitem__))
    with tqdm(None, title, len(groups), delay=1, disable=not progress) as bar:
        while pending:
            chunk = next(_fill(list(pending), tokens, PASSES * budget))
            try:
                states = _frozen_states(anatomy, [groups[number] for number in chunk], budget)
                for numbers in _split(anatomy, groups, chunk, budget, alone or bool(reason)):
                    spans = [span for number in numbers for span in groups[number]]
                    rows = [states[span.inputs] for span in spans if states]
                    hidden = pad_sequence(rows, batch_first=True) if rows else None
                    yield numbers, work(anatomy, spans, hidden)
                    bar.update(len(numbers))
                    for number in numbers:
                        del pending[number]
                continue
            except RuntimeError as error:
                if not memory.ran_out(error):
                    raise
                if len(chunk) == 1:
                    raise TooLarge(
                        "One pair alone does not fit in memory. Set a lower memory_limit, so that "
                        "more of the model is streamed, or use precision='bfloat16'."
                    ) from None
            # Only here, after the `except`, is the failed pass's traceback gone.
            gc.collect()
            torch.cuda.empty_cache()
            budget = min(budget, sum(map(tokens, chunk))) // 2
            notice(f"The device ran out of memory. Going on with {budget} tokens a batch.")
    return budget


def _require_room(anatomy: Anatomy, span: Span) -> None:
    """Refuses a long query that would not fit, by a rough count."""
    if len(span.inputs) <= LONG:
        return
    vocabulary, width = anatomy.head.weight.shape
    tokens = len(span.ids)
    squares = 1  # the mask
    if anatomy.config._attn_implementation == "eager":  # each head's weights, twice
        squares += 2 * getattr(anatomy.config, "num_attention_heads", 0)
    block = 40 * width * tokens + squares * tokens**2
    logits = vocabulary * (4 * len(span.target) + (3 * tokens if anatomy.unbatched_reason else 0))
    gradients = 2 * sum(weight.value.numel() for weight in anatomy.weights)
    needed = 4 * (block * (1 + len(anatomy.blocks) - anatomy.frozen) + logits + gradients)
    cure = "Shorten it, or measure fewer and later layers."
    memory.require(needed, anatomy.device, f"A query of {tokens:,} tokens", cure)


def _fill(items: list[T], cost: Callable[[T], float], budget: float) -> Iterator[list[T]]:
    """Consecutive runs that fit the budget. An item that is too large by itself goes alone."""
    run: list[T] = []
    spent = 0.0
    for item in items:
        if run and spent + cost(item) > budget:
            yield run
            run, spent = [], 0
        run.append(item)
        spent += cost(item)
    yield run


def _frozen_states(anatomy: Anatomy, groups: list[Group], budget: int) -> dict[Tokens, Tensor]:
    """What the frozen blocks make of each query. It is empty if prefixes cannot be shared."""
    sequences = sorted({span.inputs for group in groups for span in group})
    states: dict[Tokens, Tensor] = {}
    if anatomy.options.method == "fast" and can_share(anatomy, max(map(len, sequences))):
        for some in _fill(sequences, len, budget):
            states |= frozen_states(anatomy, some)
    return states


def _split(
    anatomy: Anatomy, groups: Sequence[Group], chunk: list[int], budget: int, alone: bool
) -> Iterator[list[int]]:
    """The groups of a chunk, in batches for the measured blocks and the head."""
    vocabulary, width = anatomy.head.weight.shape
    depth = len(anatomy.blocks) - anatomy.frozen
    room = 16 if anatomy.device.type == "cuda" else 1

    def lengths(number: int) -> tuple[int, int]:
        spans = groups[number]
        return max(len(span.target) for span in spans), max(len(span.inputs) for span in spans)

    def share_of_a_batch(number: int) -> float:
        targets, tokens = lengths(number)
        if tokens > LONG:
            return math.inf
        logits = vocabulary * (targets + tokens if anatomy.shared else targets)
        fullest = max(logits / LOGITS, tokens * width * depth / STATES) / room
        return len(groups[number]) * max(fullest, tokens / budget)

    # Targets of one length go together, so that the head computes no padding.
    for _, alike in groupby(sorted(chunk, key=lengths), key=lambda number: lengths(number)[0]):
        yield from _fill(list(alike), share_of_a_batch, 0 if alone else 1)
