"""Sends the linear layers of the frozen blocks to oneDNN on x86 processors.

torch multiplies float32 matrices through MKL, which runs at half speed on AMD's processors. Its other library,
oneDNN, is as exact and at full speed on both makes, but this entry to it has no backward pass.
"""

from collections.abc import Callable
from typing import Any

import torch
import torch.nn.functional as F
from torch import Tensor
from torch.overrides import TorchFunctionMode

PRESENT = torch.backends.mkl.is_available() and hasattr(torch.ops.mkldnn, "_linear_pointwise")


class QuickLinears(TorchFunctionMode):
    """For a `with` block that records no gradient."""

    def __torch_function__(
        self, func: Callable[..., Any], types: Any, args: tuple = (), kwargs: dict | None = None
    ) -> Any:
        return (_linear if func is F.linear and PRESENT else func)(*args, **kwargs or {})


def _linear(input: Tensor, weight: Tensor, bias: Tensor | None = None) -> Tensor:
    if all(x.is_cpu and x.dtype == torch.float32 and x.numel() and x.ndim > 1 for x in (input, weight)):
        return torch.ops.mkldnn._linear_pointwise(input, weight, bias, "none", [], "")
    return F.linear(input, weight, bias)
