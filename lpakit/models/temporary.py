"""The one place that changes a model, always for the length of a `with` block.

Every change puts another value in a dictionary. No tensor of the caller's is written to.
"""

import sys
import threading
from collections.abc import Callable, Iterable, Iterator, Mapping
from contextlib import ExitStack, contextmanager
from functools import partial, wraps
from typing import Any

import torch
from accelerate.utils import has_offloaded_params
from torch import Tensor, nn
from torch.utils._pytree import tree_map_only

from lpakit.errors import notice
from lpakit.models import streaming
from lpakit.models.anatomy import Anatomy, Weight, is_trainable
from lpakit.models.interrupts import orderly_interrupts

_LOCK = threading.RLock()


@contextmanager
def model_lock() -> Iterator[None]:
    """Hold this while changing a model. Threads take turns, and Ctrl-C leaves nothing behind."""
    with orderly_interrupts():
        if _LOCK.acquire(timeout=60):
            _LOCK.release()
        else:
            notice("Waiting for another thread to finish its measurement or its edit.")
        with _LOCK:
            yield


@contextmanager
def swapped(holder: dict[Any, Any], key: object, value: object) -> Iterator[None]:
    """Give a key another value. Use it inside `model_lock` or `float32_eval`."""
    before = {key: holder[key]} if key in holder else {}
    holder[key] = value
    try:
        yield
    finally:
        if before:
            holder.update(before)
        else:
            holder.pop(key, None)


def replaced_forward(module: nn.Module, forward: Callable[..., Any]) -> Any:
    """Give a module another forward."""
    return swapped(vars(module), "forward", forward)


@contextmanager
def hooked(module: nn.Module, hook: Callable[..., Any], pre: bool = False) -> Iterator[None]:
    """A forward hook, or with `pre` a forward pre-hook, as torch's `register_` methods add them."""
    hooks = module._forward_pre_hooks if pre else module._forward_hooks
    with model_lock(), swapped(hooks, object(), hook):
        yield


@contextmanager
def _replaced_parameter(module: nn.Module, name: str, value: Tensor) -> Iterator[None]:
    """The new tensor remembers whether its owner trains the one that it stands in for."""
    with (
        swapped(vars(value), "stands_for_trainable", is_trainable(getattr(module, name))),
        swapped(module._parameters, name, value),
    ):
        yield


@contextmanager
def replaced_weights(values: Mapping[Weight, Tensor]) -> Iterator[None]:
    """Put other tensors in the place of weights. This unties a head that is measured as separate.

    A streamed weight can be replaced too, for passes that run inside `float32_eval`.
    """
    with model_lock(), ExitStack() as stack:
        for weight, value in values.items():
            for holder in weight.holders:
                stack.enter_context(_replaced_parameter(holder, weight.attribute, value))
        yield


@contextmanager
def _converted(modules: Iterable[nn.Module], convert: Callable[[Tensor], Tensor]) -> Iterator[None]:
    """Each parameter that `convert` changes gets a frozen stand-in, and tied ones stay tied."""
    made: dict[Tensor, Tensor] = {}
    with ExitStack() as stack:
        for module in modules:
            for name, value in module._parameters.items():
                if value is not None and value not in made and (new := convert(value)) is not value:
                    made[value] = nn.Parameter(new.detach(), False)
                if value in made:
                    stack.enter_context(_replaced_parameter(module, name, made[value]))
        yield


def detached(model: nn.Module) -> Any:
    """No parameter asks for a gradient, so autograd records only from a stand-in that does."""
    return _converted(model.modules(), lambda x: x.detach() if x.requires_grad else x)


def _usable(value: Tensor, dtype: torch.dtype) -> Tensor:
    """In `dtype`, and fit for autograd even if it was made in inference mode."""
    if value.is_inference() and not value.is_meta:
        alias = torch.empty(0, dtype=value.dtype, device=value.device)
        view = value.storage_offset(), value.shape, value.stride()
        value = alias.set_(value.untyped_storage(), *view)
    return value.to(dtype) if value.is_floating_point() else value


def _cast(tree: Any, dtype: torch.dtype) -> Any:
    """Every floating tensor in `dtype`. A mask's "minus infinity" stays finite."""

    def cast(tensor: Tensor) -> Tensor:
        if tensor.dtype == dtype or not tensor.is_floating_point():
            return tensor
        return tensor.to(dtype).clamp(min=torch.finfo(dtype).min)

    return tree_map_only(Tensor, cast, tree)


def _in_dtype(block: nn.Module, dtype: torch.dtype) -> Callable[..., Any]:
    """A forward that casts one block at a time, so that a 16-bit model never doubles in memory."""
    forward = block.forward

    @wraps(forward)
    def cast_forward(*args: Any, **kwargs: Any) -> Any:
        with _converted(block.modules(), partial(_usable, dtype=dtype)):
            return _cast(forward(*_cast(args, dtype), **_cast(kwargs, dtype)), torch.float32)

    return cast_forward


def _streamed_forward(module: Any, *args: Any, **kwargs: Any) -> Any:
    """Reads the streamed weights for one call. accelerate's own would overwrite stand-ins."""
    with ExitStack() as stack:
        for name, _ in module.named_parameters(recurse=False):
            stack.enter_context(swapped(module._parameters, name, streaming.read(module, name)))
        device = streaming.device_of(module)
        args, kwargs = tree_map_only(Tensor, lambda x: x.to(device), (args, kwargs))
        return module._old_forward(*args, **kwargs)


def _exact_arithmetic(stack: ExitStack, device: torch.device) -> None:
    """Turns off all of torch's settings that would round, or that would keep autograd out."""
    stack.enter_context(torch.inference_mode(False))
    stack.enter_context(torch.no_grad())
    stack.enter_context(torch.autocast(device.type, enabled=False))
    stack.callback(torch.set_default_dtype, torch.get_default_dtype())
    torch.set_default_dtype(torch.float32)
    if "torch._dynamo" in sys.modules:  # or else nothing is compiled, and the import takes seconds
        stack.enter_context(torch.compiler.set_stance("force_eager"))
    backends: list[Any] = [torch.backends.cuda, torch.backends.mkldnn]
    for backend in backends:
        stack.callback(setattr, backend.matmul, "fp32_precision", backend.matmul.fp32_precision)
        backend.matmul.fp32_precision = "ieee"


@contextmanager
def float32_eval(anatomy: Anatomy) -> Iterator[None]:
    """Run the model as it is measured: without dropout or autograd, and in true float32.

    The frozen blocks compute in the precision that the options give them.
    """
    modules = list(anatomy.model.modules())
    frozen = anatomy.blocks[: anatomy.frozen]
    dtype = getattr(torch, anatomy.options.precision)
    with model_lock(), ExitStack() as stack:
        _exact_arithmetic(stack, anatomy.device)
        for module in modules:
            if module.training:
                stack.enter_context(swapped(vars(module), "training", False))
            for name, buffer in module._buffers.items():
                if buffer is not None and buffer.is_inference():
                    usable = _usable(buffer, buffer.dtype)
                    stack.enter_context(swapped(module._buffers, name, usable))
            if "_hf_hook" in vars(module) and has_offloaded_params(module):
                stack.enter_context(replaced_forward(module, partial(_streamed_forward, module)))
        if anatomy.streamed:
            stack.enter_context(streaming.reading_again())

        above = set(modules).difference(frozen.modules())
        stack.enter_context(_converted(above, partial(_usable, dtype=torch.float32)))
        for block in frozen:
            unfit = any(x.dtype != dtype or x.is_inference() for x in block.parameters())
            if unfit or dtype != torch.float32:
                stack.enter_context(replaced_forward(block, _in_dtype(block, dtype)))
        yield
