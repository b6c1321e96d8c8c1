"""Tries a model of an untested architecture on a few queries before its results are trusted."""

import torch

from lpakit.errors import InputError
from lpakit.gradients.anatomy import Anatomy
from lpakit.gradients.borrow import borrowed
from lpakit.gradients.products import inner
from lpakit.gradients.reference import autograd_features
from lpakit.gradients.scoring import run, score
from lpakit.gradients.spans import Span
from lpakit.gradients.taps import factored_features

TRIAL = [Span((11, 12, 13, 14, 15, 16), 4), Span((11, 12, 17, 18), 3)]


def fast_path_agrees(anatomy: Anatomy) -> bool:
    """Whether token products equal autograd, weight by weight. A model that neither can serve is refused."""
    name = type(anatomy.model).__name__
    slack = 1e-3 if anatomy.options.precision == "float32" else 0.1
    with borrowed(anatomy):
        span = TRIAL[0]
        logits, other = (run(anatomy, torch.tensor([ids]))[0] for ids in (span.ids, (*span.inputs, 19)))
        if not torch.allclose(logits[:-1], other[:-1], atol=1e-4 * float(logits.std())):
            raise InputError(f"{name} reads later tokens, so it is not causal. Use a decoder-only model.")
        plain = sum(logits[i - 1].log_softmax(-1)[span.ids[i]] for i in range(span.start, len(span.ids)))
        try:
            scores, formed = autograd_features(anatomy, TRIAL, anatomy.weights)
            if not torch.isclose(score(anatomy, [span], grad=False)[0], torch.as_tensor(plain), rtol=slack):
                raise ValueError("its head does not treat each position alone")
        except (IndexError, RuntimeError, TypeError, ValueError) as error:
            raise InputError(f"{name} cannot be measured exactly ({error}). Use another model.") from error
        try:
            fast_scores, factored = factored_features(anatomy, TRIAL, None)
            wanted = [inner(formed[weight], formed[weight]) for weight in anatomy.weights]
            found = [inner(factored[weight], factored[weight]) for weight in anatomy.weights]
        except (IndexError, RuntimeError, TypeError, ValueError):
            return False
    floor = 1e-9 * max(float(gram.max()) for gram in wanted)  # a gradient that is zero but for rounding
    return torch.allclose(fast_scores, scores, rtol=slack) and all(
        (got - want).abs().max() <= slack * want.max() + floor
        for got, want in zip(found, wanted, strict=True)
    )
