"""Changes to a model that last only as long as a `with` block. No parameter of the caller's is written to."""

from collections.abc import Callable, Iterable, Iterator
from contextlib import ExitStack, contextmanager
from typing import Any

import torch
from torch import nn
from torch.utils._pytree import tree_map_only

from lpakit.gradients.anatomy import Anatomy, Weight


@contextmanager
def _swapped(holder: dict[str, Any], key: str, value: object) -> Iterator[None]:
    before = {key: holder[key]} if key in holder else {}
    try:
        holder[key] = value
        yield
    finally:
        if before:
            holder.update(before)
        else:
            holder.pop(key, None)


def forward_as(module: nn.Module, forward: Callable[..., Any]) -> Any:
    """Give a module another forward."""
    return _swapped(vars(module), "forward", forward)


@contextmanager
def standing_in(values: dict[Weight, torch.Tensor]) -> Iterator[None]:
    """Put other tensors in the place of weights. This unties a head that is measured as separate."""
    with ExitStack() as stack:
        for weight, value in values.items():
            for holder in weight.holders:
                stack.enter_context(_swapped(holder._parameters, weight.attribute, value))
        yield


@contextmanager
def _cast(modules: Iterable[nn.Module], dtype: torch.dtype) -> Iterator[None]:
    copies: dict[int, nn.Parameter] = {}
    with ExitStack() as stack:
        for module in modules:
            for name, value in module._parameters.items():
                if value is not None and value.is_floating_point() and value.dtype != dtype:
                    if id(value) not in copies:
                        copies[id(value)] = nn.Parameter(value.detach().to(dtype), requires_grad=False)
                    stack.enter_context(_swapped(module._parameters, name, copies[id(value)]))
        yield


def _in_dtype(block: nn.Module, dtype: torch.dtype) -> Callable[..., Any]:
    """A forward that casts one block at a time, so that a 16-bit model never doubles in memory."""
    forward = block.forward

    def convert(tree: Any, to: torch.dtype) -> Any:
        return tree_map_only(torch.Tensor, lambda x: _narrow(x, to) if x.is_floating_point() else x, tree)

    def cast_forward(*args: Any, **kwargs: Any) -> Any:
        with _cast(block.modules(), dtype):
            return convert(forward(*convert(args, dtype), **convert(kwargs, dtype)), torch.float32)

    return cast_forward


def _narrow(tensor: torch.Tensor, dtype: torch.dtype) -> torch.Tensor:
    """Cast, keeping a mask's "minus infinity" finite."""
    return tensor if tensor.dtype == dtype else tensor.to(dtype).clamp(min=torch.finfo(dtype).min)


@contextmanager
def borrowed(anatomy: Anatomy) -> Iterator[None]:
    """Set the model up for measuring: no dropout, no autograd, and true float32 above the frozen blocks."""
    model, frozen = anatomy.model, anatomy.blocks[: anatomy.frozen]
    dtype = getattr(torch, anatomy.options.precision)
    with ExitStack() as stack:
        stack.enter_context(torch.inference_mode(False))
        stack.enter_context(torch.no_grad())
        stack.enter_context(torch.autocast(anatomy.weights[-1].value.device.type, enabled=False))
        for matmul in (torch.backends.cuda.matmul, torch.backends.mkldnn.matmul):  # type: ignore[attr-defined]
            stack.callback(setattr, matmul, "fp32_precision", matmul.fp32_precision)
            matmul.fp32_precision = "ieee"
        for module in model.modules():
            if module.training:
                stack.enter_context(_swapped(vars(module), "training", False))
        below = set(frozen.modules())
        stack.enter_context(
            _cast((module for module in model.modules() if module not in below), torch.float32)
        )
        for block in frozen:
            if dtype != torch.float32 or any(value.dtype != dtype for value in block.parameters()):
                stack.enter_context(forward_as(block, _in_dtype(block, dtype)))
        yield
