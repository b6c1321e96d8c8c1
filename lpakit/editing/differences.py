"""Opens a base model and an edited one, and finds the update that turns one into the other."""

import logging
import os
from contextlib import nullcontext
from dataclasses import replace
from pathlib import Path
from typing import Any

import pandas as pd
import torch
from torch import Tensor, nn

from lpakit.editing.answers import answers
from lpakit.editing.updates import Update
from lpakit.editing.weights import SLACK, differing, is_adapter, rebuilt, weights_of
from lpakit.errors import InputError, notice
from lpakit.models import adapters, checkpoints, loading
from lpakit.models.anatomy import select_weights
from lpakit.models.spans import Span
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
    rebuilt(base, old, real_answers(base))
    rebuilt(base, new, real_answers(edited))
    if rounded:
        notice(
            f"{rounded} tensors differ only by rounding to 16 bits, and are left out of the "
            "update. Save both models in one dtype to be exact."
        )
    if not update:
        notice("The update is empty. If the edit was made in place, load the base model afresh.")
    return update


def is_rounding(before: Tensor, after: Tensor) -> bool:
    """Whether saving in 16 bits made this change. In the other direction, it would be training."""
    pair = before.flatten().split(2**20), after.flatten().split(2**20)  # in parts, to save memory
    return any(
        all(old.to(dtype).float().equal(new) for old, new in zip(*pair, strict=True))
        for dtype in (torch.bfloat16, torch.float16)
    )


def real_answers(model: Any, spans: list[Span] = TRIAL, title: str = "") -> pd.DataFrame:
    with adapters.refused("The model can't be run", "It must need no input but its tokens."):
        [found] = answers(select_weights(model, Options()), spans, [nullcontext], title)
    if found.score.isna().any():
        raise InputError("Some of the model's scores are NaN. Check the edit that made it.")
    return found


def opened(
    source: Any,
    base: Any = None,
    device: str = "cpu",
    memory_limit: str | int | None = None,
) -> Any:
    """A model as it is, or else loaded in float32 with all blocks but the last left on disk.

    An adapter is put on a copy of `base` that has none, if a base is given.
    """
    if isinstance(source, nn.Module):
        return source
    whole, adapter = _parts(source, base)

    def load() -> Any:
        if isinstance(whole, nn.Module):
            return adapters.without_adapter(whole)
        plan = loading.plan(whole, Options(), device, memory_limit)
        # Any other adapter reads its layer's matrix itself, as does one on a mixture's experts.
        if adapter and (plan.shape.rewritten or not adapters.is_plain_lora(adapter)):
            plan = loading.plan(whole, Options(layers="all"), device, memory_limit)
            return loading.load(plan, False)
        blocks = [path for path in plan.device_map if path.rpartition(".")[2].isdigit()]
        places = dict.fromkeys(plan.device_map, plan.device_map[blocks.pop()])
        places |= dict.fromkeys(blocks, "disk")
        # accelerate would report the offloading.
        logging.getLogger("accelerate.big_modeling").setLevel(logging.ERROR)
        return loading.load(replace(plan, device_map=places), False)

    if not adapter:
        return load()
    with torch.random.fork_rng():
        model = adapters.with_adapter(load(), adapter)
        if not adapters.is_plain_lora(adapter):
            # Some methods draw matrices at random, and do not save them. A second draw shows it.
            first = real_answers(model).score
            del model
            model = adapters.with_adapter(load(), adapter)
            if (real_answers(model).score - first).abs().max() > SLACK:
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
