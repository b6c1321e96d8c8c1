"""How much memory there is, and which blocks of a model go where."""

from pathlib import Path

import psutil
import torch

from lpakit.errors import InputError


def gb(size: float) -> str:
    return f"{size / 1e9:.1f} GB" if size >= 1e8 else f"{size / 1e6:.0f} MB"


def available(device: torch.device) -> int:
    """Free bytes on a device. A container, such as Binder's, may allow less than the machine has."""
    if device.type == "cuda":
        cached = torch.cuda.memory_reserved(device) - torch.cuda.memory_allocated(device)
        return torch.cuda.mem_get_info(device)[0] + cached
    free = psutil.virtual_memory().available
    if device.type == "mps":
        return min(free, torch.mps.recommended_max_memory() - torch.mps.current_allocated_memory())
    for path in map(Path, ["/sys/fs/cgroup/memory.max", "/sys/fs/cgroup/memory/memory.limit_in_bytes"]):
        if path.exists() and (limit := path.read_text().strip()).isdigit():
            free = min(free, int(limit) - psutil.Process().memory_info().rss)
    return free


def devices(device: str) -> list[str]:
    """The devices to compute on: every visible GPU, or else Apple's MPS, or else the CPU."""
    gpus = [f"cuda:{number}" for number in range(torch.cuda.device_count())]
    present = [*gpus, *["mps"] * torch.backends.mps.is_available(), "cpu"]
    if device == "auto" or (device == "cuda" and gpus):
        return gpus or present[:1]
    if not set(device.split(",")) <= set(present):
        raise InputError(f"There is no device {device!r} here. Use auto, or one of {', '.join(present)}.")
    return device.split(",")


def place(blocks: list[int], frozen: int, room: dict[str, int], spare_cpu: int) -> list[str] | None:
    """A device for each block, or None if the blocks that need gradients do not fit.

    Blocks fill `room` from the top down. Frozen blocks that are left over wait in `spare_cpu` or on disk.

    >>> place([4, 4, 4, 4], frozen=3, room={"cuda:0": 5, "cuda:1": 4}, spare_cpu=6)
    ['disk', 'cpu', 'cuda:1', 'cuda:0']
    """
    room, places = dict(room), []
    for number, size in reversed(list(enumerate(blocks))):
        if device := next((device for device, free in room.items() if free >= size), None):
            room[device] -= size
        elif number >= frozen:
            return None
        else:
            device, spare_cpu = "cpu" if spare_cpu >= size else "disk", spare_cpu - size
        places.append(device)
    return places[::-1]
