"""The last hidden state, and what a change of its units does to the cosines."""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager

import numpy as np
import pandas as pd
import torch
from torch import Tensor, nn

from lpakit.errors import InputError
from lpakit.gradients.probe import GradientProbe
from lpakit.models import memory
from lpakit.models.anatomy import Weight, final_norms
from lpakit.models.temporary import float32_eval, replaced_weights
from lpakit.options import builtin_corpus
from lpakit.studies.cosines import both_metrics, pairs_or_sample

PROMPT = "The capital city of France is"
EXAMPLE = [(PROMPT, "Paris")]


def short_corpus(paragraphs: int = 10) -> list[str]:
    """The start of the whitened metric's built-in text, for a quick and rough second moment."""
    return list(builtin_corpus()[:paragraphs])


def last_state(probe: GradientProbe, prompt: str = PROMPT) -> Tensor:
    """The hidden state that the head reads at the end of a prompt: [width]."""
    device = probe.model.get_output_embeddings().weight.device
    ids = torch.tensor([probe.tokenizer.encode(prompt)], device=device)
    with float32_eval(probe.anatomy):
        return probe.model(ids, output_hidden_states=True).hidden_states[-1][0, -1].cpu()


@contextmanager
def rescaled(probe: GradientProbe, scales: Tensor) -> Iterator[None]:
    """Within the block, the model computes the same function with its last state in other units.

    The state is multiplied by `scales`, [width], and the head's columns are divided by them.
    Copies stand in for the final norm and the head, so no weight is written to.
    """
    head = probe.model.get_output_embeddings()
    matrix = head.weight.detach()  # [vocabulary, width]
    scales = torch.as_tensor(scales, dtype=torch.float32, device=matrix.device)
    if scales.shape != matrix.shape[1:] or not (scales.isfinite() & (scales != 0)).all():
        raise InputError(
            f"Give {matrix.shape[1]} scales, one for each coordinate, and none of them zero."
        )
    before = probe.scores(EXAMPLE)
    memory.require(4 * matrix.numel(), matrix.device, "A rescaled copy of the head")
    copies = {Weight(None, "head", "weight", (head,)): nn.Parameter(matrix / scales, False)}
    for norm in final_norms(probe.model):
        for attribute, value in norm.named_parameters():
            stretched = nn.Parameter(value * scales.to(value.device), False)
            copies[Weight(None, "final_norm", attribute, (norm,))] = stretched
    with replaced_weights(copies):
        if not np.allclose(probe.scores(EXAMPLE), before, atol=1e-3):
            raise InputError(
                "This model's final norm is no plain rescaling, so its scores would change. "
                "Use another model."
            )
        yield


def rescaling(
    probe: GradientProbe,
    pairs: pd.DataFrame | None = None,
    factors: Sequence[float] = (0.01, 0.1, 1, 10, 100),
) -> pd.DataFrame:
    """`both_metrics`, with the last state's three largest coordinates stretched by each factor."""
    pairs = pairs_or_sample(pairs, 1, "negation", "unrelated_prompt")
    state = last_state(probe)
    largest = state.abs().topk(3).indices
    tables = []
    for factor in factors:
        with rescaled(probe, torch.ones_like(state).index_fill(0, largest, factor)):
            tables.append(both_metrics(probe, pairs).assign(factor=float(factor)))
    return pd.concat(tables, ignore_index=True)
