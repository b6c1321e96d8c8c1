"""Sends the fast path's linear layers to oneDNN on x86 processors.

torch multiplies float32 matrices through MKL, which runs at half speed on AMD's processors.
Its other library, oneDNN, is as exact.
"""

import os
from collections.abc import Callable
from functools import cache
from typing import Any

import torch
import torch.nn.functional as F
from torch import Tensor, nn
from torch.overrides import TorchFunctionMode

# oneDNN and torch each keep the code for 1,024 shapes of product, at up to 1 MB a shape. Nearly
# every batch has shapes of its own, so memory would grow with the number of queries.
os.environ.setdefault("ONEDNN_PRIMITIVE_CACHE_CAPACITY", "32")
os.environ.setdefault("LRU_CACHE_CAPACITY", "32")


class OneDNNLinears(TorchFunctionMode):
    """For a `with` block that needs gradients of activations at most, and never of a parameter."""

    live = False  # whether parameters need their gradients after all

    def __torch_function__(
        self, func: Callable[..., Any], types: Any, args: tuple = (), kwargs: dict | None = None
    ) -> Any:
        if func is F.linear:
            return self.linear(*args, **kwargs or {})
        # GPT-2's Conv1D calls addmm(bias, input, weight).
        if func is torch.addmm and len(args) == 3 and not kwargs and args[0].ndim == 1:
            return self.linear(args[1], args[2], args[0], transposed=True)
        return func(*args, **kwargs or {})

    def linear(
        self, input: Tensor, weight: Tensor, bias: Tensor | None = None, transposed: bool = False
    ) -> Tensor:
        wanted = weight.requires_grad and (self.live or not isinstance(weight, nn.Parameter))
        matrix = weight.T if transposed else weight
        if wanted or not (_fits(input) and _fits(matrix) and works()):
            return F.linear(input, matrix, bias)
        output = _Product.apply(input, matrix.detach())
        return output if bias is None else output + bias


def _fits(x: Tensor) -> bool:
    dense = type(x) in (Tensor, nn.Parameter) and x.layout == torch.strided
    return dense and x.is_cpu and x.dtype == torch.float32 and x.numel() > 0 and x.ndim > 1


def product(input: Tensor, weight: Tensor) -> Tensor:
    """input @ weightᵀ."""
    return torch.ops.mkldnn._linear_pointwise(input, weight, None, "none", [], "")


@cache
def works() -> bool:
    """The operator is private to torch, so it must first get a product right in both layouts."""
    x, weight = torch.arange(2 * 24 * 40, dtype=torch.float32, device="cpu").sin().view(2, 24, 40)
    wanted = (x.double() @ weight.double().T).float().view(2, 12, 24)
    try:
        return torch.backends.mkl.is_available() and all(
            torch.allclose(product(x.view(2, 12, 40), layout), wanted, rtol=0, atol=2e-5)
            for layout in (weight, weight.T.contiguous().T)
        )
    except (AttributeError, RuntimeError, TypeError):
        return False


class _Product(torch.autograd.Function):
    @staticmethod
    def forward(context: Any, input: Tensor, weight: Tensor) -> Tensor:
        context.save_for_backward(weight)
        # Detached, it is no longer a view, so the model may write to it.
        return product(input, weight).detach()

    @staticmethod
    def backward(context: Any, grad: Tensor) -> tuple[Tensor, None]:
        return _Product.apply(grad, context.saved_tensors[0].T), None
