"""Chooses the devices to compute on. An accelerator is trusted once it has agreed with the CPU."""

import json
import os
from functools import cache

import torch
import torch.nn.functional as F

from lpakit.errors import InputError, collected_notices, notice
from lpakit.models import memory


def _trial(device: str) -> list[torch.Tensor]:
    """Outputs and gradients of a layer as wide as a vocabulary, and of attention under a mask.

    MPS has had both wrong, the second only up to 8 tokens: see pytorch issues 153957 and 184180.
    """
    random = torch.Generator().manual_seed(0)

    def draw(*shape: int) -> torch.Tensor:
        return torch.randn(shape, generator=random, dtype=torch.float32, device="cpu").to(device)

    inner = draw(130, 130).requires_grad_()
    outputs = [F.linear(F.linear(draw(2, 256, 130), inner), draw(50_257, 130))]
    for length in (6, 32):  # as in a tile of the prefix tree, each row has a mask of its own
        queries, keys = F.linear(draw(3, 4, length, 130), inner)[..., :64], draw(3, 2, length, 64)
        mask = draw(3, 1, length, length).triu(1) >= 0
        outputs.append(
            F.scaled_dot_product_attention(queries / 10, keys, keys, mask, enable_gqa=True)
        )
    gradients = [torch.autograd.grad(each, inner, draw(*each.shape))[0] for each in outputs]
    return [each.detach().cpu() for each in outputs + gradients]


@cache
def fault(device: str) -> str | None:
    """Why an accelerator cannot be trusted, or None. torch counts GPUs that cannot run, too."""
    try:
        with torch.inference_mode(False), torch.enable_grad():
            found, wanted = _trial(device), _trial("cpu")
    except (RuntimeError, AssertionError, torch.cuda.DeferredCudaCallError) as error:
        return f"{device} does not work ({' '.join(str(error).split())[:200]})."
    if all(
        (got - want).norm() < 0.01 * want.norm() for got, want in zip(found, wanted, strict=True)
    ):
        return None  # the slack allows for TF32, which the probe turns off
    return f"{device} gave other results than the CPU in a trial."


def choose(device: str) -> list[str]:
    """Every visible GPU that works, or else MPS, or else the CPU. A named device stays."""
    gpus = [f"cuda:{number}" for number in range(torch.cuda.device_count())]
    accelerators = gpus or (["mps"] if torch.backends.mps.is_available() else [])
    if device != "auto":
        named = gpus if device == "cuda" and gpus else str(device).split(",")
        for name in set(named) - {"cpu"}:
            if name not in accelerators:
                present = ["auto", *accelerators, "cpu"]
                raise InputError(f"There is no device {name!r} here. Use one of {present}.")
            if fault(name):
                raise InputError(f"{fault(name)} Use the device cpu, or another build of torch.")
        return named
    working = [name for name in accelerators if not fault(name)] or ["cpu"]
    for name in filter(fault, accelerators):
        notice(f"{fault(name)} Computing on {', '.join(working)}.")
    given = os.environ.get("CUDA_VISIBLE_DEVICES", "").partition(",")[0].strip()
    if not accelerators and given not in ("", "-1", "NoDevFiles"):
        notice(
            f"This job holds a GPU, but torch {torch.__version__} sees none. "
            "Install a build for CUDA. Computing on cpu."
        )
    return working


if __name__ == "__main__":  # a launcher asks in a process that ends, so that it holds no GPU itself
    with collected_notices() as said:
        print(json.dumps([{name: memory.available(name) for name in choose("auto")}, said]))
