"""Reads a model's weights one tensor at a time, and runs a model on weights that are read so.

An adapter counts as merged into the layers that it wraps. Nothing here knows one adapter from
another: peft merges them, and `require_same` checks the outcome against the model that really runs.
"""

import copy
from collections import defaultdict
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager, nullcontext
from functools import partial
from typing import Any

import pandas as pd
import torch
from torch import Tensor, nn
from torch.autograd import forward_ad

from lpakit.editing.answers import answers
from lpakit.editing.updates import plain_name, require_shape
from lpakit.errors import InputError
from lpakit.models import streaming
from lpakit.models.anatomy import select_weights
from lpakit.models.checkpoints import refused
from lpakit.models.spans import Span
from lpakit.models.temporary import replaced_forward
from lpakit.options import Options

# By each parameter's plain name, a function that reads it.
Weights = dict[str, Callable[[], Tensor]]
SLACK = 1e-3  # nats for each token of a target, by which rounding in float32 may move a score


class NoUpdate(InputError):
    """No change of the base model's weights does what the edit does."""


def is_adapter(module: nn.Module) -> bool:
    """Whether peft wrapped this layer, to adapt it or to train a copy of it."""
    return "base_layer" in module._modules or hasattr(module, "unload_and_optionally_merge_module")


def _inner(model: Any) -> nn.Module:
    return model.get_base_model() if hasattr(model, "get_base_model") else model


def _layers(module: nn.Module, path: str = "") -> Iterator[tuple[str, nn.Module]]:
    """The outermost adapters, and the other modules that hold parameters. Paths end in a dot."""
    if is_adapter(module) or module._parameters:
        yield plain_name(path), module
    if not is_adapter(module):
        for name, child in module.named_children():
            yield from _layers(child, f"{path}{name}.")


def _read(module: Any, name: str) -> Tensor:
    value = streaming.read(module, name)
    if not value.is_floating_point():
        raise InputError("The model is quantized. Give the plain model, or its folder.")
    return value.detach().float()


def _merged(adapter: nn.Module) -> nn.Module:
    """A plain copy of the wrapped layer, in float32, with the adapter merged into it."""
    replacements: dict[int, Any] = {}
    for part in adapter.modules():
        replacements[id(getattr(part, "_hf_hook", None))] = None
        for name, value in part.named_parameters(recurse=False):
            replacements[id(value)] = nn.Parameter(_read(part, name).clone(), requires_grad=False)
    twin: Any = copy.deepcopy(adapter, replacements).float()
    active = not twin.disable_adapters
    with refused("peft can't merge this adapter", "It has no update.", NoUpdate):
        if hasattr(twin, "unload_and_optionally_merge_module"):
            return twin.unload_and_optionally_merge_module(active, False, None)
        if active and not twin.merged:
            twin.merge()
        return twin.get_base_layer()


def _read_merged(adapter: nn.Module, name: str) -> Tensor:
    return _merged(adapter).get_parameter(name).detach()


def _weights(module: nn.Module) -> Weights:
    weights: Weights = {}
    for path, layer in _layers(module):
        if is_adapter(layer):
            for name, _ in _merged(layer).named_parameters(remove_duplicate=False):
                weights[path + name] = partial(_read_merged, layer, name)
        else:
            for name, _ in layer.named_parameters(recurse=False):
                weights[path + name] = partial(_read, layer, name)
    return weights


def weights_of(base: Any, edited: Any) -> tuple[Weights, Weights]:
    """The weights of two versions of one model, in float32."""
    old, new = _weights(_inner(base)), _weights(_inner(edited))
    for name in sorted(old.keys() ^ new.keys()):
        if hasattr(edited, "peft_config"):
            raise NoUpdate(f"The adapter has {name}, which is no weight of the base model.")
        side = "base" if name in old else "edited"
        raise InputError(f"Only the {side} model has {name}. Give two versions of one model.")
    return old, new


def differing(base: Any, old: Weights, new: Weights) -> Iterator[tuple[str, Tensor, Tensor]]:
    """The name of each tensor that differs, with its values before and after."""
    parameters = _inner(base).named_parameters(remove_duplicate=False)
    identity = {plain_name(name): id(value) for name, value in parameters}
    tied = defaultdict(list)
    for name in old:
        tied[identity.get(name, name)].append(name)
    for names in tied.values():
        before = [old[name]() for name in names]
        after = [new[name]().to(before[0].device) for name in names]
        require_shape(names[0], after[0].shape, before[0].shape)
        if all(map(torch.equal, before, after)):
            continue
        # One name moves every use of a tied parameter. All are needed only if the edit untied them.
        still_tied = all(side[0].equal(other) for side in (before, after) for other in side[1:])
        yield from zip(names[:1] if still_tied else names, before, after, strict=False)


def is_rounding(before: Tensor, after: Tensor) -> bool:
    """Whether saving in 16 bits made this change. In the other direction, it would be training."""
    pair = before.flatten().split(2**20), after.flatten().split(2**20)  # in parts, to save memory
    return any(
        all(old.to(dtype).float().equal(new) for old, new in zip(*pair, strict=True))
        for dtype in (torch.bfloat16, torch.float16)
    )


def along(old: Weights, new: Weights) -> Weights:
    """The old weights, each with its change as a tangent, for forward-mode differentiation."""

    def dual(name: str) -> Tensor:
        before = old[name]()
        after = new[name]().to(before.device)
        return before if before.equal(after) else forward_ad.make_dual(before, after - before)

    return {name: partial(dual, name) for name in old}


@contextmanager
def _running_on(model: nn.Module, weights: Weights, root: str = "") -> Iterator[None]:
    """Each layer reads its weights when it is called, and drops them when it returns."""

    def forward(path: str, layer: nn.Module, first: Tensor, /, *args: Any, **kwargs: Any) -> Any:
        if is_adapter(layer):
            plain = _merged(layer)
            with _running_on(plain, weights, path):
                return plain(first, *args, **kwargs)
        twin = copy.copy(layer)
        twin._parameters = layer._parameters.copy()
        for name, _ in layer.named_parameters(recurse=False):
            twin._parameters[name] = weights[path + name]().to(first.device)  # type: ignore[assignment]
        return type(layer).forward(twin, first, *args, **kwargs)

    with ExitStack() as stack:
        for path, layer in _layers(model, root):
            stack.enter_context(replaced_forward(layer, partial(forward, path, layer)))
        yield


def answers_of(
    model: Any, spans: list[Span], weights: Weights | None = None, title: str = ""
) -> pd.DataFrame:
    """The `answers` of a model as transformers or peft runs it, or of its code on other weights."""
    version: Any = nullcontext
    if weights:
        model = _inner(model)
        version = partial(_running_on, model, weights)
    kind = NoUpdate if weights else InputError
    with refused("The model can't be run", "It must need no input but its tokens.", kind):
        [found] = answers(select_weights(model, Options()), spans, [version], title)
    if found.score.isna().any():
        raise InputError("Some of the model's scores are NaN. Check the edit that made it.")
    return found


def require_same(base: Any, weights: Weights, real: pd.DataFrame, title: str = "") -> None:
    """Refuses weights on which the base model's code does not give the `real` answers."""
    gaps = abs(answers_of(base, list(real.span), weights, title).score.to_numpy() - real.score)
    if not (gaps <= SLACK * real.top.map(len)).all():
        raise NoUpdate(
            f"The models' own scores are up to {gaps.max():.2g} nats from those of their merged "
            "weights, so they differ in more than the update's weights. The cause may be another "
            "configuration, a hook, or an adapter that changes no weight, such as a learned prompt."
        )
