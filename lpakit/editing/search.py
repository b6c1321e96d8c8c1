"""The search that the editors share: Adam, until a target is likely or has fallen."""

import math
from collections.abc import Callable

import torch
from torch import Tensor

from lpakit.arguments import flags, positive_number, whole_number
from lpakit.errors import InputError, notice

GOOD_ENOUGH = 0.05  # the loss at which a search ends early
FALL = math.log(100)  # lowering a fact makes its target a hundred times less likely
SHORT = math.log(4)  # a search that misses its aim by a factor of four says so


def minimize(
    evaluate: Callable[[], tuple[Tensor, Tensor | float]],
    values: list[Tensor],
    steps: int,
    rate: float,
    lower: bool,
    after_step: Callable[[], object] = lambda: None,
) -> None:
    """Adam on `values`, until the target is nearly certain or, with `lower`, has fallen enough.

    `evaluate` gives the target's log-probabilities, [sentence, token], and a penalty. It is called
    at most `steps` times.
    """
    whole_number("steps", steps, 2)
    flags(lower=lower)
    positive_number("rate", rate)
    adam = torch.optim.Adam([value.requires_grad_() for value in values], lr=rate)
    for step in range(steps):
        with torch.enable_grad():
            logprobs, penalty = evaluate()
            score = logprobs.sum(1).mean()
            if step == 0:
                low_enough = score.item() - FALL
            misfit = (score - low_enough).relu() if lower else -logprobs.mean()
            loss = misfit + penalty
        if not loss.isfinite():
            raise InputError(f"The edit diverged at rate={rate:.3g}. Give a lower rate.")
        if loss < GOOD_ENOUGH or step == steps - 1:
            break
        adam.zero_grad()
        loss.backward(inputs=values)
        adam.step()
        after_step()
    if step == 0:
        notice("The model is sure of the target already, so the update is zero.")
    elif misfit > SHORT:
        notice(
            f"The edit fell short: the target's probability is {logprobs.mean().exp():.1%} a "
            "token. Try another layer, more steps or another rate."
        )
