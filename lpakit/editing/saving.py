"""An update as one safetensors file, which knows the model that it was made for."""

import hashlib
import os
from pathlib import Path

import torch
from safetensors import SafetensorError, safe_open
from safetensors.torch import load_file, save_file
from torch import nn

from lpakit.editing.updates import Update, placed, plain_name, read_parameter, require_probe
from lpakit.errors import InputError
from lpakit.gradients.probe import GradientProbe

BASE = "lpakit_base"  # the entry of the file's metadata that holds the base model's fingerprint


def save_update(probe: GradientProbe, update: Update, path: str | os.PathLike) -> None:
    """Write an update to one safetensors file, with a fingerprint of the model that it changes.

    An earlier update at `path` is replaced, and any other file is refused.
    """
    _, changes = placed(probe, update)
    path = Path(path).expanduser()
    if path.exists() and not is_update_file(path):
        raise InputError(f"{path} exists, and is no saved update. Give another file name.")
    # safetensors wants each tensor in plain order, and in memory of its own.
    tensors = {
        plain_name(name): change.to("cpu", copy=True).contiguous()
        for name, change in zip(update, changes.values(), strict=True)
    }
    try:
        save_file(
            tensors, path, {BASE: _fingerprint(probe.model), "name": probe.model.name_or_path}
        )
    except SafetensorError as error:
        raise InputError(f"{path} can't be written ({error}). Give another place.") from None


def load_update(probe: GradientProbe, path: str | os.PathLike) -> Update:
    """Read an update that `save_update` wrote. It is refused if it was made for another model."""
    require_probe(probe)
    path = Path(path).expanduser()
    if not is_update_file(path):
        raise InputError(f"{path} is no saved update. Give a whole file that save_update wrote.")
    saved = _metadata(path)
    if saved[BASE] != _fingerprint(probe.model):
        raise InputError(
            f"{path} was made for another base model, named {saved['name']!r}, whose weights "
            "differ from this one's. Load that model as it was when the update was saved."
        )
    return load_file(path)


def is_update_file(path: str | os.PathLike) -> bool:
    """Whether `save_update` wrote this file."""
    return BASE in _metadata(path)


def _metadata(path: str | os.PathLike) -> dict[str, str]:
    try:
        with safe_open(path, "pt") as file:
            return file.metadata() or {}
    except (OSError, SafetensorError):
        return {}


def _fingerprint(model: nn.Module) -> str:
    """A digest of all the weights. They are rounded to bfloat16, so either precision matches."""
    digest = hashlib.sha256()
    for name, _ in model.named_parameters(remove_duplicate=False):
        value = read_parameter(model, name).bfloat16().cpu().contiguous()
        digest.update(value.view(torch.int16).numpy().data)
    return digest.hexdigest()
