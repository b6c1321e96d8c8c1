"""Sends the fast path's linear layers to oneDNN on x86 processors.

torch multiplies float32 matrices through MKL, which runs at half speed on AMD's processors. Its other library,
oneDNN, is as exact.
"""

from collections.abc import Callable
from typing import Any

import torch
import torch.nn.functional as F
from torch import Tensor, nn
from torch.overrides import TorchFunctionMode

PRESENT = torch.backends.mkl.is_available() and hasattr(torch.ops.mkldnn, "_linear_pointwise")


class QuickLinears(TorchFunctionMode):
    """For a `with` block that needs gradients of activations at most, and never of a parameter."""

    def __torch_function__(
        self, func: Callable[..., Any], types: Any, args: tuple = (), kwargs: dict | None = None
    ) -> Any:
        return (_linear if func is F.linear and PRESENT else func)(*args, **kwargs or {})


def _linear(input: Tensor, weight: Tensor, bias: Tensor | None = None) -> Tensor:
    fits = all(x.is_cpu and x.dtype == torch.float32 and x.numel() and x.ndim > 1 for x in (input, weight))
    if not fits or (weight.requires_grad and not isinstance(weight, nn.Parameter)):
        return F.linear(input, weight, bias)
    output = _Product.apply(input, weight.detach())
    return output if bias is None else output + bias


class _Product(torch.autograd.Function):
    @staticmethod
    def forward(context: Any, input: Tensor, weight: Tensor) -> Tensor:
        context.weight = weight
        return torch.ops.mkldnn._linear_pointwise(input, weight, None, "none", [], "")

    @staticmethod
    def backward(context: Any, grad: Tensor) -> tuple[Tensor, None]:
        return torch.ops.mkldnn._linear_pointwise(grad, context.weight.T, None, "none", [], ""), None
