"""The one answer to "has the model changed?", for all that remembers a result."""

import weakref
from typing import Any

import torch
from torch import Tensor, nn

_PLAIN = (bool, int, float, str, list, tuple, dict, set)
_OF_EVERY_MODULE = set(vars(nn.Module()))


def state(model: Any) -> tuple:
    """A key that differs once a tensor, a setting, a hook or a forward of the model has changed.

    It reads every weight once, and does not keep the model alive.
    """
    forwards = [weakref.ref(vars(module).get("forward", module)) for module in model.modules()]
    return settings(model), *digests(model).values(), *hooks(model), *forwards


def hooks(model: nn.Module) -> dict[Any, Any]:
    """The forward hooks of all modules, by their keys. No key is ever used twice."""
    found: dict[Any, Any] = {}
    for module in model.modules():
        found |= module._forward_pre_hooks | module._forward_hooks
    return found


def settings(model: Any) -> str:
    """What decides a model's output besides tensors and code, such as an adapter's scale."""
    found: list[Any] = [vars(model.config.get_text_config())]
    for module in model.modules():
        found.append(type(module))
        for name, value in vars(module).items():
            if name not in _OF_EVERY_MODULE and isinstance(value, _PLAIN):
                found += name, value
    return repr(found)


def digests(model: nn.Module) -> dict[tuple[nn.Module, str], int]:
    """A hash of the values of each tensor, by its module and name. Streamed ones are left out."""
    return {
        (module, name): _digest(value)
        for module in model.modules()
        for name, value in (module._parameters | module._buffers | vars(module)).items()
        if isinstance(value, Tensor) and not value.is_meta and value.numel()
    }


def _digest(value: Tensor) -> int:
    """The values are read, since torch does not count a write through `.data` as a new version.

    Each row is first reduced to its product with a fixed vector, which takes one read of it.
    """
    rows = value.detach().float().reshape(-1, value.shape[-1] if value.ndim > 1 else 1)
    mix = torch.arange(rows.shape[1], device=rows.device).square().float().sin() + 2
    return hash((rows @ mix).cpu().numpy().tobytes())
