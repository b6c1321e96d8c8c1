"""The one predictor: what versions of a model answer, and how fast each score moves with an update.

A weight may carry its change as a tangent. Forward-mode differentiation then gives ⟨∇s, update⟩ for
every query in the pass that scores it. No gradient is formed, and nothing outlives its batch.
"""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import replace
from functools import partial, reduce
from itertools import islice
from typing import Any

import numpy as np
import pandas as pd
import torch
import torch.nn.functional as F
from torch import Tensor
from torch.autograd.forward_ad import dual_level, make_dual, unpack_dual
from tqdm import tqdm

from lpakit.editing.passes import as_rows, repeated_passes
from lpakit.gradients.onednn import OneDNNLinears
from lpakit.gradients.prefixes import as_tree, can_share
from lpakit.gradients.vetting import added_code
from lpakit.models.anatomy import Anatomy
from lpakit.models.spans import Span, context_of
from lpakit.models.temporary import float32_eval, swapped

Version = Callable[[], Any]  # gives a context, in which the model has other weights
BATCH = 1024  # tokens, where a token of a target counts five times, since it needs logits
COLUMNS = ["span", "score", "logprob", "slope", "tokens", "top"]


def answers(
    anatomy: Anatomy, spans: Sequence[Span], versions: Sequence[Version], title: str = ""
) -> list[pd.DataFrame]:
    """For each version, a table with a row for each span. A `title` asks for a progress bar.

    - score and logprob, which differ only if the query has a foil.
    - slope: the score's derivative along any tangents that the weights carry, or else 0.
    - tokens: the target's.
    - top: at each place of the target, the likeliest token after the true ones before it.

    The versions must agree in the blocks below `anatomy.frozen`.
    """
    longest = max(len(span.inputs) for span in spans)
    # Here the tree runs through all the blocks, so none needs to be frozen.
    shares = can_share(replace(anatomy, frozen=1), longest) and not any(added_code(anatomy.model))
    ordered = sorted(set(spans), key=lambda span: (0 if shares else len(span.ids), span))
    costs = np.cumsum([len(span.inputs) + 4 * len(span.target) for span in ordered])
    budget = BATCH * (4 if anatomy.device.type == "cuda" else 1)
    batches = pd.Series(ordered).groupby(costs // (1 if anatomy.unbatched_reason else budget))
    found: list[dict[Span, tuple]] = [{} for _ in versions]
    with (
        float32_eval(anatomy),
        dual_level(),
        # A mixture's fused kernels have no forward-mode derivative.
        swapped(vars(anatomy.config), "_experts_implementation_internal", "eager"),
    ):
        for _, batch in tqdm(batches, title, delay=1, disable=not title):
            read = [_whole(anatomy, span) if anatomy.unbatched_reason else span for span in batch]
            with repeated_passes(anatomy, read, as_tree if shares else as_rows, Tangents) as run:
                for rows, version in zip(found, versions, strict=True):
                    with version():
                        rows.update(_rows(list(batch), run()))
    return [pd.DataFrame(map(rows.get, spans), columns=COLUMNS) for rows in found]


def _whole(anatomy: Anatomy, span: Span) -> Span:
    """Added code gets the whole text, as in the probe. This scores one last row that is unused."""
    return Span((*span.ids[: context_of(anatomy.config)], 0), span.start)


def _rows(spans: list[Span], logprobs: Tensor) -> Iterator[tuple[Span, tuple]]:
    targets = [(token, span.foil) for span in spans for token in span.target]
    tokens, foils = torch.tensor(targets, device=logprobs.device).T
    own = logprobs[range(len(tokens)), tokens]
    score, slope = unpack_dual(own.where(foils < 0, own - logprobs[range(len(foils)), foils]))
    columns = score, own, torch.zeros_like(own) if slope is None else slope, logprobs.argmax(-1)
    by_token = zip(*(column.tolist() for column in columns), strict=False)
    for span in spans:
        *terms, top = zip(*islice(by_token, len(span.target)), strict=True)
        yield span, (span, *map(sum, terms), span.target, top)


class Tangents(OneDNNLinears):
    """Linear layers and attention that carry tangents on every device."""

    def __torch_function__(self, func: Callable[..., Any], *args: Any, **kwargs: Any) -> Any:
        func = _attention if func is F.scaled_dot_product_attention else func
        return super().__torch_function__(func, *args, **kwargs)

    def linear(
        self, input: Tensor, weight: Tensor, bias: Tensor | None = None, transposed: bool = False
    ) -> Tensor:
        """d(W·x + b) = W·dx + dW·x + db, where only the terms that are there cost anything."""
        product = partial(super().linear, transposed=transposed)
        x, w = input.detach(), weight.detach()
        pairs = (unpack_dual(input).tangent, w), (x, unpack_dual(weight).tangent)
        terms = [product(*pair) for pair in pairs if all(map(torch.is_tensor, pair))]
        output, tangent = unpack_dual(product(x, w, bias))
        terms += [] if tangent is None else [tangent]
        return make_dual(output, reduce(torch.add, terms)) if terms else output


def _attention(q: Tensor, k: Tensor, v: Tensor, attn_mask: Any = None, **settings: Any) -> Tensor:
    """Attention in plain operations, since no fused kernel has a forward-mode derivative.

    Asking for SDPBackend.MATH is not enough: on Apple's MPS, that calls such a kernel too.
    """
    if attn_mask is not None and attn_mask.dtype == torch.bool:
        attn_mask = attn_mask.float().log()
    return torch._scaled_dot_product_attention_math(q, k, v, attn_mask, **settings)[0]
