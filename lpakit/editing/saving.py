"""An update as one safetensors file, which knows the model that it was made for."""

import hashlib
import os
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import torch
from safetensors import SafetensorError, safe_open
from safetensors.torch import load_file, save

from lpakit import files
from lpakit.editing.updates import (
    Update,
    name_of,
    placed,
    plain_name,
    read_parameter,
    require_probe,
    stand_ins,
)
from lpakit.errors import InputError, notice
from lpakit.gradients.probe import GradientProbe

BASE = "lpakit_base"  # the entry of the file's metadata that holds the base model's fingerprints


def save_update(probe: GradientProbe, update: Update, path: str | os.PathLike) -> None:
    """Write an update to one safetensors file, with a fingerprint of the model that it changes.

    An earlier update of the same model at `path` is replaced, and any other file is refused.
    """
    _, changes = placed(probe, update)
    if stand_ins(probe.model):
        raise InputError(
            "The model has an edit applied, so it is not the update's base. Save the update after "
            "the `with` block."
        )
    path, prints = Path(path).expanduser(), list(_fingerprints(probe.model))
    if path.exists() and _made_for(path).isdisjoint(prints):
        raise InputError(f"{path} exists, and is no saved update of this model. Give another name.")
    if hasattr(probe.model, "peft_config"):
        notice("The file will load on this base model with any adapter or none. Keep the adapter.")
    # safetensors wants each tensor in plain order, and in memory of its own.
    tensors = {
        plain_name(name_of(weight)): change.to("cpu", copy=True).contiguous()
        for weight, change in changes.items()
    }
    metadata = {BASE: " ".join(prints), "name": probe.model.name_or_path}
    files.write_whole({path: save(tensors, metadata)})


def load_update(probe: GradientProbe, path: str | os.PathLike) -> Update:
    """Read an update that `save_update` wrote. It is refused if it was made for another model."""
    require_probe(probe)
    path = Path(path).expanduser()
    if not _made_for(path):
        raise InputError(
            f"{path} is no saved update, or is cut short. Give a whole file that save_update "
            "wrote. A model is given by its folder."
        )
    if _made_for(path).isdisjoint(_fingerprints(probe.model)):
        raise InputError(
            f"{path} was made for another base model, named {_metadata(path)['name']!r}, whose "
            "weights differ from this one's. Load that model as it was when the update was saved."
        )
    return load_file(path)


def _made_for(path: Path) -> set[str]:
    return set(_metadata(path).get(BASE, "").split())


def _metadata(path: Path) -> dict[str, str]:
    try:
        with safe_open(path, "pt") as file:
            return file.metadata() or {}
    except (OSError, SafetensorError):
        return {}


def _fingerprints(model: Any) -> Iterator[str]:
    """Digests of the weights in bfloat16. Two loads of one model have at least one in common.

    The first leaves out peft's adapters. The second does too, and rounds to float16 on the way,
    which ends on other bits. The last is of every parameter.
    """
    names = [name for name, _ in model.named_parameters(remove_duplicate=False)]
    adapters = set(getattr(model, "peft_config", ()))
    own = tuple(name for name in names if adapters.isdisjoint(name.split(".")))
    ways = [(own, torch.bfloat16), (own, torch.float16), (tuple(names), torch.bfloat16)]
    for chosen, dtype in dict.fromkeys(ways):
        digest = hashlib.sha256()
        for name in chosen:
            value = read_parameter(model, name).to(dtype).bfloat16().cpu().contiguous()
            digest.update(value.view(torch.int16).numpy().data)
        yield digest.hexdigest()
