"""Many passes through the same queries, each under other weights. Shared work is done once."""

from collections.abc import Callable, Iterator, Sequence
from contextlib import ExitStack, contextmanager
from functools import partial
from typing import Any

import torch
from torch import Tensor

from lpakit.gradients.onednn import OneDNNLinears
from lpakit.gradients.prefixes import Tokens
from lpakit.gradients.scoring import padded, run
from lpakit.models.anatomy import Anatomy
from lpakit.models.spans import Span
from lpakit.models.temporary import hooked, replaced_forward


@contextmanager
def as_rows(_: Anatomy, texts: Sequence[Tokens]) -> Iterator[tuple[dict[str, Tensor], dict]]:
    """Like `prefixes.as_tree`, but each text has a row. Its places count through all the rows."""
    ids = padded(texts)
    places = torch.arange(ids.numel()).view_as(ids).tolist()
    yield {"input_ids": ids}, dict(zip(texts, places, strict=True))


@contextmanager
def repeated_passes(
    anatomy: Anatomy,
    spans: Sequence[Span],
    layout: Callable[..., Any] = as_rows,
    arithmetic: Callable[[], Any] = OneDNNLinears,
) -> Iterator[Callable[[], Tensor]]:
    """Gives a function that runs the spans, and returns log-probabilities: [token, vocabulary].

    There is a row for each token of each target. The blocks below `anatomy.frozen`, which an edit
    can't reach, run only the first time. Use it inside `float32_eval`.
    """
    frozen: dict[str, Any] = {}

    @torch.no_grad()
    def once(forward: Callable[..., Any], *args: Any, **kwargs: Any) -> Any:
        if "done" not in frozen:
            frozen["output"] = forward(*args, **kwargs)
        return frozen["output"]

    def scored(states: Tensor) -> Tensor:
        """Tokens are counted from the end, since a learned prompt puts its own in front."""
        return states[:, -inputs["input_ids"].shape[1] :].flatten(0, 1)[None, distinct]

    def logprobs() -> Tensor:
        with arithmetic():
            logits = run(anatomy, **inputs)
        frozen["done"] = True
        return (scored(logits) if anatomy.unbatched_reason else logits)[0].log_softmax(-1)[rows]

    with ExitStack() as stack:
        inputs, paths = stack.enter_context(layout(anatomy, [span.inputs for span in spans]))
        places = [paths[span.inputs][place] for span in spans for place in span.scored]
        distinct, rows = torch.tensor(places).unique(return_inverse=True)
        if not anatomy.unbatched_reason:  # added code may need every block, and all the logits
            stack.enter_context(hooked(anatomy.head, lambda _, args: scored(args[0]), pre=True))
            for block in anatomy.blocks[: anatomy.frozen]:
                stack.enter_context(replaced_forward(block, partial(once, block.forward)))
        yield logprobs
