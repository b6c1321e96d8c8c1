"""An edit of the adapter is gradient descent on the fact alone. docs/signed.md has the method."""

from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from typing import Any

import pandas as pd
import torch
from torch import Tensor

from lpakit.arguments import positive_number
from lpakit.editing.updates import Update
from lpakit.errors import InputError, located
from lpakit.facts import typed_query
from lpakit.gradients.onednn import OneDNNLinears
from lpakit.gradients.probe import GradientProbe
from lpakit.gradients.scoring import padded, run
from lpakit.models.temporary import detached, float32_eval, hooked
from lpakit.pairs import as_text
from lpakit.signed.adapter import Adapter, attached

STEPS = 200
STRIDE = 2.0  # nats that a target token gains in the first step


@contextmanager
def signed_edits(probe: GradientProbe, facts: Any, margin: float = 1.0) -> Iterator[Adapter]:
    """Within the block the model holds `facts`: a table with the columns prompt and target.

    A target rises after its prompt and falls after the prompt's negations. `probe.scores`, the
    model's forward pass and its `generate` all see this. A column `subject` is not needed.
    """
    prompts, targets = _checked(facts)
    positive_number("margin", margin, 10_000)
    with attached(probe) as adapter:
        [adapter.weight.data] = signed_edit(probe, prompts, targets, margin=margin).values()
        yield adapter


def _checked(facts: Any) -> tuple[list[str], list[str]]:
    example = "Give a DataFrame with the columns prompt and target."
    alone = isinstance(facts, dict) and isinstance(facts.get("prompt"), str)
    try:
        table = pd.DataFrame([facts] if alone else facts)[["prompt", "target"]]
    except (KeyError, TypeError, ValueError):
        table = pd.DataFrame()
    if table.empty or table.shape[1] != 2:
        raise InputError(f"The facts are {facts!r:.60}. {example}")
    taught: dict[str, str] = {}
    for label, prompt, target in table.itertuples(name=None):
        with located(f"Row {label}: "):
            prompt, target = typed_query(as_text("prompt", prompt), as_text("target", target))
            if taught.setdefault(prompt, target) != target:
                raise InputError(f"{prompt!r} has the target {taught[prompt]!r} already. Keep one.")
    return list(taught), list(taught.values())


def signed_edit(
    probe: GradientProbe,
    prompt: str | Sequence[str],
    target: str | Sequence[str],
    subject: object = None,
    margin: float = 1.0,
) -> Update:
    """The change of the attached adapter that teaches a fact, or lists of facts together.

    After its own prompt, each token of a target gets log-odds of at least `margin`. The adapter
    finds the subject by itself, so `subject` is taken only to match the other editors.
    """
    adapters = {name: x for name, x in probe.model.named_modules() if isinstance(x, Adapter)}
    if not adapters:
        raise InputError("The model has no adapter. Work inside `with signed.attached(probe):`.")
    positive_number("margin", margin, 10_000)
    [(name, adapter)], anatomy = adapters.items(), probe.anatomy
    facts: Any = [(prompt, target)] if isinstance(prompt, str) else zip(prompt, target, strict=True)
    facts = list(facts)
    spans = probe.encoder.queries(facts)
    seen: list[Tensor] = []

    def logits(states: Tensor) -> Tensor:
        """By a pass over one token, so that the model's own cap or scale is applied."""
        with hooked(anatomy.head, lambda *_: states[None], pre=True):
            return run(anatomy, padded([spans[0].ids[:1]]))[0]

    with float32_eval(anatomy), detached(probe.model), OneDNNLinears():
        for span in spans:
            with (
                hooked(adapter, lambda _, args: seen.append(args[0][0]), pre=True),
                hooked(anatomy.head, lambda _, args: seen.append(args[0][0]), pre=True),
            ):
                run(anatomy, padded([span.inputs]))
            seen[-2:] = [each[span.scored] for each in seen[-2:]]
        z, states = torch.cat(seen[::2]), torch.cat(seen[1::2])
        tokens = torch.tensor([token for span in spans for token in span.target])
        owners = torch.tensor([number for number, span in enumerate(spans) for _ in span.target])
        firsts = owners != torch.cat([torch.tensor([-1]), owners[:-1]])
        # Only a huge change could raise one token after two nearly opposite prompts.
        short = ((z.cpu() @ z.cpu().T < -0.5) & (tokens[:, None] == tokens)).any(1)
        if not short.any():
            change, short = descend(logits, states, z, tokens, firsts, margin)
    if short.any():
        failed = [facts[number] for number in owners[short].unique()]
        raise InputError(
            f"{failed!r:.300} could not be taught. Facts that contradict each other, or that the "
            "adapter can't tell apart, don't fit together, and a prompt must name its subject."
        )
    return {f"{name}.weight": change}


@torch.enable_grad()
def descend(
    logits: Callable[[Tensor], Tensor],
    states: Tensor,  # [token, hidden]
    z: Tensor,  # [token, WIDTH]
    tokens: Tensor,  # [token]: what should come next
    firsts: Tensor,  # [token]: whether it begins a target
    margin: float,
) -> tuple[Tensor, Tensor]:
    """Plain gradient descent on M, from zero. It gives M, and which tokens still fall short."""
    change = states.new_zeros(states.shape[1], z.shape[1]).requires_grad_()
    for step in range(STEPS):
        moved = states + z @ change.T
        found = logits(moved)
        index = tokens[:, None].to(found.device)
        odds = (found.gather(1, index)[:, 0] - found.scatter(1, index, -1e30).logsumexp(1)).cpu()
        if step == 0:
            # A first token always gains something, so that a known fact's negation falls too.
            goal = margin + odds.detach().clamp(min=0) * firsts
        short = odds < goal
        if not short.any():
            break
        slope, slopes = torch.autograd.grad(odds[short].sum(), [change, moved])
        if step == 0:
            rate = STRIDE * short.sum() / slopes.square().sum()
        change.data += rate * slope
    return change.detach(), short
