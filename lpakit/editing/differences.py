"""Opens a base model and an edited one, and finds the update that turns one into the other."""

import logging
import os
from dataclasses import replace
from pathlib import Path
from typing import Any

import torch
from torch import nn

from lpakit.arguments import parse_size
from lpakit.editing.updates import Update
from lpakit.editing.weights import (
    SLACK,
    answers_of,
    differing,
    is_adapter,
    is_rounding,
    require_same,
    weights_of,
)
from lpakit.errors import InputError, notice
from lpakit.models import adapters, checkpoints, devices, loading, memory
from lpakit.models.spans import Span
from lpakit.models.temporary import swapped
from lpakit.options import Options

# Texts for a check that has no tokenizer. Every vocabulary has these tokens.
TRIAL = [Span(tuple(range(first, first + 60, 5)), 8) for first in range(3, 11)]


def difference(base: Any, edited: Any) -> Update:
    """The update that turns `base` into `edited`: their difference, for each tensor that differs.

    Each is a model, a folder or a hub name, and may be a peft adapter, which counts as merged into
    its matrices. Neither is changed. If base plus update does not score as the edited model really
    does, the update is refused.
    """
    base, edited = opened(base), opened(edited, base)
    shared = set(base.modules()) & set(edited.modules())
    if base is not edited and any(map(is_adapter, shared)):
        base = adapters.without_adapter(edited)
        notice(
            "peft has put the adapter into the base model itself, so the update is the adapter's. "
            "Measure it on a base model that is loaded afresh."
        )
    old, new = weights_of(base, edited)
    update, rounded = {}, 0
    for name, before, after in differing(base, old, new):
        if is_rounding(before, after):
            rounded += 1
        else:
            update[name] = after - before
    require_same(base, old, answers_of(base, TRIAL))
    require_same(base, new, answers_of(edited, TRIAL))
    if rounded:
        notice(
            f"{rounded} tensors differ only by rounding to 16 bits, and are left out of the "
            "update. Save both models in one dtype to be exact."
        )
    if not update:
        notice("The update is empty. If the edit was made in place, load the base model afresh.")
    return update


def opened(
    source: Any,
    base: Any = None,
    device: str = "cpu",
    memory_limit: str | int | None = None,
    beside: Any = None,
) -> Any:
    """A model as it is, or else loaded in float32, so that there is room for a second.

    An adapter is put on a copy of `base` that has none, if a base is given. The model `beside` has
    used some of the memory limit already.
    """
    if isinstance(source, nn.Module):
        return source
    whole, adapter = _parts(source, base)
    if memory_limit and beside is not None:
        held = [value.nbytes for value in beside.parameters() if not value.is_meta]
        memory_limit = max(10**6, parse_size(memory_limit) - sum(held) - max(held))

    def load() -> Any:
        if isinstance(whole, nn.Module):
            return adapters.without_adapter(whole)
        plan = loading.plan(whole, Options(), device, memory_limit)
        room = max(map(memory.available, devices.choose(device)))
        room = min(room, parse_size(memory_limit or room))
        # Any other adapter reads its layer's matrix itself, as does one on a mixture's experts.
        if adapter and (plan.shape.rewritten or not adapters.is_plain_lora(adapter)):
            plan = loading.plan(whole, Options(layers="all"), device, memory_limit)
        elif plan.shape.rewritten:  # what does not fit is copied to disk, as the plan says
            plan = loading.plan(whole, Options(), device, room // 2 if base is None else room)
        elif 4 * plan.memory > room:  # the checkpoint is read in place, and needs no scratch space
            blocks = [path for path in plan.device_map if path.rpartition(".")[2].isdigit()]
            places = dict.fromkeys(plan.device_map, plan.device_map[blocks.pop()])
            plan = replace(plan, device_map=places | dict.fromkeys(blocks, "disk"))
        # accelerate would report the offloading.
        with swapped(vars(logging.getLogger("accelerate.big_modeling")), "disabled", True):
            return loading.load(plan, plan.layout.scratch > 0)

    if not adapter:
        return load()
    with torch.random.fork_rng(devices=[]):
        model = adapters.with_adapter(load(), adapter)
        if not adapters.is_plain_lora(adapter):
            # Some methods draw matrices at random, and do not save them. A second draw shows it.
            first = answers_of(model, TRIAL).score
            del model
            model = adapters.with_adapter(load(), adapter)
            if (answers_of(model, TRIAL).score - first).abs().max() > SLACK:
                raise InputError(
                    f"The adapter {source} gives another model each time that it is loaded, so "
                    "its folder lacks something that was drawn at random. Save the merged model."
                )
    trained_on = adapters.read_config(adapter).base_model_name_or_path
    put_on = model.config.name_or_path
    if trained_on and put_on and Path(trained_on).name != Path(put_on).name:
        notice(f"The adapter was trained on {trained_on}, and is put on {put_on}.")
    return model


def _parts(source: Any, base: Any) -> tuple[Any, Path | None]:
    """The whole model, by name or as an object, and the folder of the adapter that goes on it."""
    if not isinstance(source, str | os.PathLike):
        raise InputError(f"{source!r:.60} is no model. Give a model, a folder or a hub name.")
    folder = Path(source).expanduser()
    if base is None or not (folder / checkpoints.ADAPTER).is_file():
        found = checkpoints.locate(os.fspath(source))
        if not found.base:
            return found.name, None
        checkpoints.fetch(found)
        folder, base = found.folder, base or found.base.name
    return base if isinstance(base, nn.Module) else _parts(base, None)[0], folder
