"""Each query's gradient, by the quickest of three ways that is exact for the model as it is."""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager, nullcontext
from dataclasses import replace

import torch
from torch import Tensor
from torch.nn.utils.rnn import pad_sequence

from lpakit.gradients.products import Factored, Features, Formed, Gradients
from lpakit.gradients.recorder import Recorder, Uses
from lpakit.gradients.scoring import LONG, score
from lpakit.models import memory
from lpakit.models.anatomy import Anatomy, Weight
from lpakit.models.spans import Span
from lpakit.models.temporary import detached, replaced_weights


def features_of(
    anatomy: Anatomy, spans: Sequence[Span], hidden: Tensor | None, live: bool = False
) -> tuple[Tensor, Features]:
    """Each query's score, [query], and its gradient for every measured weight.

    With `live`, autograd can differentiate the gradients in the model's weights.
    """
    whole = anatomy.options.method == "autograd" or any(len(span.inputs) > LONG for span in spans)
    if whole and not live:
        return autograd_features(anatomy, spans)
    if not anatomy.unbatched_reason:
        scores, uses = batch_uses(anatomy, spans, hidden, live)
        return scores, {weight: _joined(weight, uses[weight]) for weight in anatomy.weights}
    each, recorded, rests = zip(
        *(unbatched_uses(anatomy, span, live) for span in spans), strict=True
    )
    features = {weight: _stacked(weight, recorded, rests) for weight in anatomy.weights}
    return torch.cat(each), features


def autograd_features(anatomy: Anatomy, spans: Sequence[Span]) -> tuple[Tensor, Features]:
    """The reference: plain autograd, one query at a time, with each gradient formed whole."""
    scores = []
    features: dict[Weight, Formed] = {weight: [] for weight in anatomy.weights}
    with _leaves(anatomy, len(spans)) as leaves:
        for span in spans:
            own = score(anatomy, [span])
            gradients = torch.autograd.grad(own, leaves, materialize_grads=True)
            for weight, gradient in zip(features, gradients, strict=True):
                features[weight].append(gradient.contiguous())
            scores.append(own.detach())
    return torch.cat(scores), dict(features)


def batch_uses(
    anatomy: Anatomy, spans: Sequence[Span], hidden: Tensor | None, live: bool = False
) -> tuple[Tensor, Uses]:
    """The fast path: one backward pass for a whole batch.

    Queries in a batch never meet, so the gradient of the summed scores at a token is that
    query's own.
    """
    recorder = Recorder(anatomy.weights, len(spans), live=live)
    with recorder, recorder.other_layers():
        scores = score(anatomy, spans, hidden)
    uses, _ = recorder.backward(scores, [])
    return scores.detach(), uses


def unbatched_uses(
    anatomy: Anatomy, span: Span, live: bool = False
) -> tuple[Tensor, Uses, dict[Weight, Tensor]]:
    """One query's score, its linear products as factors, and the rest of its gradient whole.

    The recorder hides from autograd each use that it sees. So the two parts add up to the
    gradient, whatever the model does.
    """
    with _leaves(anatomy, 0, live) as leaves:
        unhooked = [weight for weight in anatomy.weights if not weight.value._backward_hooks]
        with Recorder(unhooked, 1, guarded=True, live=live) as recorder:
            own = score(anatomy, [span])
        uses, rest = recorder.backward(own, leaves)
    found = zip(anatomy.weights, rest, strict=True)
    return own.detach(), uses, {weight: whole for weight, whole in found if whole is not None}


@contextmanager
def _leaves(anatomy: Anatomy, gradients: int, live: bool = False) -> Iterator[list[Tensor]]:
    """Stand-ins that share the measured weights' memory, and alone ask for a gradient.

    With `live`, the model's own weights keep asking, and each stand-in leads on to its original.
    """
    needed = sum(w.value.nbytes * (gradients + w.value.is_meta) for w in anatomy.weights)
    memory.require(needed, anatomy.device, "Plain autograd", "Measure fewer layers.")
    leaves = {}
    for weight in anatomy.weights:
        original = weight.read()
        leaves[weight] = leaf = (original[...] if live else original.detach()).requires_grad_()
        vars(leaf)["original"] = original
        for hook in (weight.value._backward_hooks or {}).values():
            leaf.register_hook(hook)
    with nullcontext() if live else detached(anatomy.model), replaced_weights(leaves):
        yield list(leaves.values())


def _joined(weight: Weight, uses: list[Factored]) -> Factored:
    """A weight used in several places has more tokens to sum over."""
    whole = uses[0]
    if len(uses) > 1:
        a = torch.cat([use.a.to(weight.device) for use in uses], 1)
        g = torch.cat([use.g.to(weight.device) for use in uses], 1)
        whole = replace(whole, a=a, g=g)
    if weight.value.ndim == 1:  # its input is always 1, so its tokens can be summed at once
        return Factored(whole.a[:, :1], whole.g.sum(1, keepdim=True))
    return whole


def _stacked(
    weight: Weight, recorded: Sequence[Uses], rests: Sequence[dict[Weight, Tensor]]
) -> Gradients:
    """One weight's gradients from separate passes: as factors, if no query's has another part."""
    if all(weight in uses for uses in recorded) and not any(weight in rest for rest in rests):
        parts = [_joined(weight, uses[weight]) for uses in recorded]
        a = pad_sequence([part.a[0] for part in parts], batch_first=True)
        g = pad_sequence([part.g[0] for part in parts], batch_first=True)
        return replace(parts[0], a=a, g=g)
    wholes = []
    for uses, rest in zip(recorded, rests, strict=True):
        whole = torch.zeros_like(weight.value, device=weight.device) + rest.get(weight, 0)
        if weight in uses:
            whole += next(_joined(weight, uses[weight]).formed(whole.shape))
        wholes.append(whole.contiguous())
    return wholes
