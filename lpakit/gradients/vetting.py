"""Decides, for a model as it is now, whether its queries may share a pass.

Batches, shared prefixes and a head that sees only the targets all assume what the model's code
does. So that code must come from the libraries, and unless the tests cover it, it must pass a
trial. No trial can clear a hook, which may act on one word or one position only. Such a model
gets a forward pass for each query.
"""

import sys
from collections.abc import Iterator
from dataclasses import replace
from functools import lru_cache, partial
from types import FunctionType, MethodType
from typing import Any

import torch
from torch import nn
from torch.nn.modules import module as every_module
from transformers.modeling_utils import ALL_ATTENTION_FUNCTIONS

from lpakit.errors import InputError, notice
from lpakit.gradients.batches import batches
from lpakit.gradients.features import autograd_features, features_of
from lpakit.gradients.products import inner
from lpakit.gradients.scoring import LONG, all_logits
from lpakit.models.anatomy import Anatomy
from lpakit.models.spans import Span, context_of
from lpakit.models.state import settings
from lpakit.models.temporary import float32_eval

SLACK = 1e-3
TRIAL = (Span((11, 12, 13, 14, 15, 16), 4), Span((11, 12, 17, 18), 3))
LIBRARIES = {
    "accelerate",
    "huggingface_hub",
    "kernels",
    "peft",
    "torch",
    "transformers",
    "typing_extensions",
}
LIBRARIES |= sys.stdlib_module_names
FUNCTIONS = (FunctionType, partial)
HOOKS = ("_forward_pre_hooks", "_forward_hooks", "_backward_pre_hooks", "_backward_hooks")
# What the tested architectures are built from, beside the classes of their own file.
PARTS = {
    nn.Dropout,
    nn.Embedding,
    nn.Identity,
    nn.LayerNorm,
    nn.Linear,
    nn.ModuleList,
    nn.ReLU,
    nn.SiLU,
}
PART_FILES = {"transformers.activations", "transformers.pytorch_utils"}


def unwrapped(model: Any) -> Any:
    """The model inside DataParallel or torch.compile, which do not change what it computes."""
    parallel = isinstance(model, nn.DataParallel | nn.parallel.DistributedDataParallel)
    inside = getattr(model, "_modules", {}).get("module" if parallel else "_orig_mod")
    if inside is None:
        return model
    if any(vars(model).get(kind) for kind in HOOKS):
        raise InputError(
            f"The {type(model).__name__} wrapper has a hook. Put it on the model inside."
        )
    return unwrapped(inside)


def added_code(model: Any) -> Iterator[str]:
    """Describes each piece of a model's code that may not treat all tokens and queries alike."""
    if any(getattr(every_module, f"_global{kind}") for kind in HOOKS):
        yield "a hook is set on all modules"
    for config in getattr(model, "peft_config", {}).values():
        if config.peft_type != "LORA" or getattr(config, "alora_invocation_tokens", None):
            yield "an adapter is no plain LoRA"
    for name, module in model.named_modules():
        fault = _added_to(module)
        if fault:
            yield f"{name or 'the model'} {fault}"
    # A class or a function of the model's own file may have been patched.
    classes = {base for kind in set(map(type, model.modules())) for base in kind.__mro__}
    files = {
        sys.modules[kind.__module__]
        for kind in classes
        if "transformers.models." in kind.__module__
    }
    places: list[Any] = [*classes, *files]
    for place in places:
        functions = [value for value in vars(place).values() if isinstance(value, FUNCTIONS)]
        if not _all_from_libraries(*functions):
            yield f"{place.__name__} has code from outside the libraries"
    attention = ALL_ATTENTION_FUNCTIONS.get(model.config.get_text_config()._attn_implementation)
    if not _from_libraries(attention):
        yield "its attention has code from outside the libraries"


def _added_to(module: nn.Module) -> str:
    own = vars(module)
    hooks = [hook for kind in HOOKS for hook in own[kind].values()]
    for value in module._parameters.values():
        hooks += (getattr(value, "_backward_hooks", None) or {}).values()
    if not all(file.startswith("transformers.") for hook in hooks for file in _files(hook)):
        return "has a hook"
    if own.get("inplace") is True and not isinstance(module, nn.Dropout):
        return "works in place"
    code = list(filter(callable, own.values()))
    if "_hf_hook" in own:  # accelerate keeps one hook here, or a sequence of them
        code += getattr(own["_hf_hook"], "hooks", [own["_hf_hook"]])
    return "" if all(map(_from_libraries, code)) else "has code of its own"


def _files(code: Any) -> Iterator[str]:
    """Where a callable, and all that it wraps, was written. Wrappers copy `__module__`."""
    if isinstance(code, MethodType):
        yield from _files(code.__func__)
    elif isinstance(code, partial):
        yield from _files(code.func)
    elif isinstance(code, FunctionType):
        yield code.__globals__.get("__name__", "")
    else:
        yield type(code).__module__
    wrapped = getattr(code, "__dict__", {}).get("__wrapped__")
    if wrapped:
        yield from _files(wrapped)


def _from_libraries(code: Any) -> bool:
    return all(
        file.partition(".")[0] in LIBRARIES or file == float32_eval.__module__
        for file in _files(code)
    )


@lru_cache(256)
def _all_from_libraries(*functions: Any) -> bool:
    return all(map(_from_libraries, functions))


def vetted(anatomy: Anatomy, trials: dict[Any, str]) -> Anatomy:
    """The anatomy, with any reason not to batch. `trials` keeps the last trial's verdict."""
    reason = anatomy.unbatched_reason or next(added_code(anatomy.model), "")
    if reason:
        return replace(anatomy, unbatched_reason=reason)
    if _is_tested(anatomy):
        return anatomy
    state = anatomy.weights, settings(anatomy.model)
    if state not in trials:
        trials.clear()
        trials[state] = _trial(anatomy)
    return replace(anatomy, unbatched_reason=trials[state])


def _is_tested(anatomy: Anatomy) -> bool:
    config = vars(anatomy.model.config)
    unusual = config.get("use_bidirectional_attention") or config.get("add_cross_attention")
    if unusual or not config.get("is_causal", True) or not anatomy.tested:
        return False
    files = {type(anatomy.blocks[0]).__module__, *PART_FILES}
    classes = set(map(type, anatomy.model.modules())) - PARTS
    return all(kind.__module__ in files for kind in classes)


def notice_unless_causal(anatomy: Anatomy, spans: list[Span]) -> None:
    """Added code is tried on one of the user's own queries, since it may fail on any other text."""
    if not (anatomy.unbatched_reason and spans):
        return
    shortest = min(spans, key=lambda span: len(span.ids))
    if len(shortest.ids) <= LONG and not _is_causal(anatomy, shortest):
        notice(
            "This model's logits at a token are random or depend on what follows it, as with a "
            "hook on the last position. The scores are those of one pass over prompt and target, "
            "which generating would not give."
        )


def _is_causal(anatomy: Anatomy, span: Span) -> bool:
    """Whether the logits at a query's tokens stay as they are when one more token follows."""
    ids = span.ids[: context_of(anatomy.config) - 1]
    with float32_eval(replace(anatomy, options=replace(anatomy.options, precision="float32"))):
        alone = all_logits(anatomy, ids)
        followed = all_logits(anatomy, (*ids, ids[0]))[:, :-1]
    spread = float(alone[alone.isfinite()].std())
    return torch.allclose(alone, followed, rtol=0, atol=SLACK * spread, equal_nan=True)


def _trial(anatomy: Anatomy) -> str:
    """Compares the fast path with autograd, weight by weight, and says what is wrong, if any."""
    name = type(anatomy.model).__name__
    unbatched = replace(anatomy, unbatched_reason="on trial")
    slack = SLACK if anatomy.options.precision == "float32" else 0.1
    try:
        causal = _is_causal(unbatched, TRIAL[0])
        with float32_eval(anatomy):
            scores, formed = autograd_features(unbatched, TRIAL)
    except (IndexError, RuntimeError, TypeError, ValueError) as error:
        raise InputError(
            f"{name} cannot be measured exactly ({error}). Use another model."
        ) from error
    if not causal:
        raise InputError(
            f"{name} reads later tokens, so it is not causal. Use a decoder-only model."
        )
    with float32_eval(anatomy):
        try:
            [(_, (fast_scores, fast))] = batches(anatomy, [TRIAL], features_of, 64)
            grams = [
                (inner(fast[w], fast[w]), inner(formed[w], formed[w])) for w in anatomy.weights
            ]
        except (AttributeError, LookupError, RuntimeError, TypeError, ValueError):
            return f"{name} has a layer with no shortcut"
    # A gradient that is zero but for rounding is not compared.
    floor = 1e-9 * max(float(want.max()) for _, want in grams)
    exact = all((got - want).abs().max() <= slack * want.max() + floor for got, want in grams)
    if exact and torch.allclose(fast_scores, scores, rtol=slack):
        return ""
    notice(
        f"The fast path is not exact for {name}. Using autograd on one query at a time, "
        "which is slower."
    )
    return f"{name} failed its trial"
