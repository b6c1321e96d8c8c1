"""An update is a dict from a parameter's name to its change. This checks one, and applies it."""

import re
from collections import Counter
from collections.abc import Collection, Iterable, Iterator, Mapping
from contextlib import ExitStack, contextmanager
from dataclasses import replace
from difflib import get_close_matches
from typing import Any

import numpy as np
import torch
from numpy.typing import ArrayLike
from torch import Tensor, nn

from lpakit.errors import InputError, notice
from lpakit.gradients.probe import GradientProbe
from lpakit.models import memory, streaming
from lpakit.models.anatomy import Anatomy, Weight
from lpakit.models.temporary import float32_eval, replaced_weights, swapped

Update = dict[str, Tensor]
Changes = dict[Weight, Tensor]


@contextmanager
def applied(probe: GradientProbe, update: Update, size: float = 1.0) -> Iterator[None]:
    """Within the block, the weights are θ + size · update, for the probe and for `generate`.

    Float32 copies stand in for the model's own tensors, which are never written to. The model runs
    without dropout and in float32. Autograd works as it does outside, so an editor can run here.
    """
    [factor] = numbers("sizes", [size], 1)
    anatomy, changes = placed(probe, update)
    if anatomy.options.precision != "float32" and anatomy.frozen < probe.anatomy.frozen:
        notice(
            "The probe runs some updated blocks in bfloat16, which rounds small changes away. "
            "Use precision='float32'."
        )
    records = torch.is_grad_enabled()
    with running_with(anatomy, moved(changes, factor)), torch.set_grad_enabled(records):
        for value in stand_ins(probe.model):
            value.requires_grad_(value.stands_for_trainable)
        yield


def stand_ins(model: nn.Module) -> list[Any]:
    """The parameters that a `with` block has put in the place of the model's own."""
    return [value for value in model.parameters() if hasattr(value, "stands_for_trainable")]


@contextmanager
def running_with(anatomy: Anatomy, values: Changes) -> Iterator[None]:
    """The model with other values for some weights, in a state that `save_pretrained` can write."""
    model = anatomy.model
    with replaced_weights(values), float32_eval(anatomy), ExitStack() as stack:
        if anatomy.head.weight is not model.get_input_embeddings().weight:
            # Otherwise transformers would tie them again on loading, and so drop the edit.
            for config in (model.config, anatomy.config):
                stack.enter_context(swapped(vars(config), "tie_word_embeddings", False))
        yield


def plain_name(name: str) -> str:
    """A parameter's name without what peft and torch.compile wrap around it.

    >>> plain_name("base_model.model.model.layers.3.mlp.down_proj.base_layer.weight")
    'model.layers.3.mlp.down_proj.weight'
    """
    return re.sub(r"\b(base_model\.model|base_layer|_orig_mod)\.", "", name)


def require_probe(probe: object) -> None:
    if not isinstance(probe, GradientProbe):
        raise InputError(
            f"{type(probe).__name__} is no probe. Give GradientProbe(model, tokenizer)."
        )


def placed(probe: GradientProbe, update: Update) -> tuple[Anatomy, Changes]:
    """Checks an update, and finds the weight that each of its names stands for."""
    require_probe(probe)
    if not isinstance(update, Mapping) or not update:
        raise InputError(
            f"The update is {update!r:.60}. Give a dict from a parameter's name to its change."
        )
    known = {plain_name(n): n for n, _ in probe.model.named_parameters(remove_duplicate=False)}
    changes = {}
    for name, change in update.items():
        found = known.get(plain_name(name))
        if found is None:
            [nearest] = get_close_matches(name, known, 1, 0)
            raise InputError(
                f"The model has no parameter {name!r}. Its nearest name is {nearest!r}."
            )
        if found in changes:
            raise InputError(f"The update names {found} twice, once as {name!r}. Keep one.")
        changes[found] = change
    anatomy = anatomy_of(probe, changes)
    return anatomy, {w: _checked(changes[name_of(w)], w) for w in anatomy.weights}


def name_of(weight: Weight) -> str:
    """The parameter's name, for a weight that `anatomy_of` has found."""
    return f"{weight.module}.{weight.attribute}".lstrip(".")


def anatomy_of(probe: GradientProbe, names: Collection[str]) -> Anatomy:
    """The probe's anatomy, with the named parameters as its weights.

    A tied head and embedding are one parameter, so either name stands for both uses. If both are
    named, each stands for its own.
    """
    model, anatomy = probe.model, probe.anatomy
    values = dict(model.named_parameters(remove_duplicate=False))
    layers = {
        module: number for number, block in enumerate(anatomy.blocks) for module in block.modules()
    }
    weights = []
    for name in names:
        if not values[name].is_floating_point():
            raise InputError(f"{name} is quantized. Load the plain model.")
        tied = [other for other in values if values[other] is values[name] and other not in names]
        holders = tuple(model.get_submodule(use.rpartition(".")[0]) for use in [name, *tied])
        module, _, attribute = name.rpartition(".")
        weights.append(Weight(layers.get(holders[0]), module, attribute, holders))
    # The blocks below the lowest change need to run only once. An embedding counts as lying at -1.
    layers |= dict.fromkeys(anatomy.head.modules(), len(anatomy.blocks) - 1)
    lowest = min(layers.get(holder, -1) for weight in weights for holder in weight.holders)
    return replace(anatomy, weights=tuple(weights), frozen=max(0, lowest), shared=lowest < 0)


@torch.inference_mode(False)  # autograd can't use a tensor that was made in inference mode
def _checked(change: Any, weight: Weight) -> Tensor:
    """A change as a float32 tensor on its weight's device."""
    name, change = name_of(weight), torch.as_tensor(change).detach()
    require_shape(name, change.shape, weight.value.shape)
    change = change.to(weight.device, torch.float32, copy=change.is_inference())
    if not change.abs().max().isfinite():
        raise InputError(f"The change of {name} holds NaN or infinity. Check what made it.")
    return change


def require_shape(name: str, found: tuple[int, ...], wanted: tuple[int, ...]) -> None:
    """Refuses a shape that is not the parameter's, with the likeliest cause."""
    if found == wanted:
        return
    cure = "Check that both come from the same model."
    if found == wanted[::-1]:
        cure = "Transpose it: a Linear stores [outputs, inputs], and GPT-2's Conv1D the reverse."
    elif found[1:] == wanted[1:] and re.search("embed|wte|lm_head", name):
        cure = "If tokens were added, first call resize_token_embeddings on the base model."
    raise InputError(
        f"{name} has the shape {list(wanted)} in the model, and {list(found)} in the edit. {cure}"
    )


def read_parameter(module: nn.Module, name: str) -> Tensor:
    """The values of a parameter of `module.named_parameters()`, also if it is streamed."""
    path, _, attribute = name.rpartition(".")
    return streaming.read(module.get_submodule(path), attribute).detach()


def require_copies(weights: Iterable[Weight], count: int, step: str) -> None:
    """Refuses a step that needs `count` float32 copies of the weights, if they would not fit."""
    needed = Counter[torch.device]()
    for weight in weights:
        needed[weight.device] += 4 * count * weight.value.numel()
    for device, size in needed.items():
        memory.require(size, device, step, "Edit fewer layers, or load with a lower memory_limit.")


@torch.inference_mode(False)
def copies(weights: Iterable[Weight]) -> Changes:
    """Stand-ins for the weights, in float32, since 16 bits would round a small change away."""
    require_copies(weights, 1, "A copy of the edited weights")
    return {
        weight: nn.Parameter(
            weight.read().detach().to(torch.float32, copy=True), requires_grad=False
        )
        for weight in weights
    }


def moved(changes: Changes, size: float) -> Changes:
    """θ + size · change, for each weight."""
    return {
        weight: value.add_(changes[weight], alpha=size) for weight, value in copies(changes).items()
    }


def lengths_of(changes: Mapping[Any, Tensor]) -> dict[Any, float]:
    """The norm of each change."""
    return {w: change.square().sum().item() ** 0.5 for w, change in changes.items()}


def numbers(name: str, values: ArrayLike, count: int) -> np.ndarray:
    """Refuses anything but a list of `count` finite numbers."""
    array = np.asarray(values)
    if array.shape != (count,) or array.dtype.kind not in "iuf" or not np.isfinite(array).all():
        raise InputError(
            f"The {name} are {values!r:.80}. Give a list of finite numbers, {count} in all."
        )
    return array.astype(float)
