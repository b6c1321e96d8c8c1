"""How much memory there is, and which blocks of a model go where. Only a GPU needs torch."""

import os
import re
import shutil
from collections import Counter
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import psutil

from lpakit.errors import InputError, TooLarge
from lpakit.paths import cache_folder

# The variable in which a launcher tells a worker its bytes of the host's memory.
HOST_SHARE = "LPAKIT_HOST_SHARE"
MEMBERSHIPS, CGROUPS = Path("/proc/self/cgroup"), Path("/sys/fs/cgroup")
PYTHON = 600_000_000  # with torch and transformers imported
LEEWAY = 200_000_000  # the estimate errs high, so a model that misses by this much is still tried
SPARE_HEADS = 3  # an edited head, and two whole gradients of it


def gb(size: float) -> str:
    return f"{size / 1e9:.1f} GB" if size >= 1e8 else f"{size / 1e6:.0f} MB"


def available(device: Any) -> int:
    """Free bytes on a device. A container or a Slurm job may get less than the machine has."""
    if str(device).startswith("cuda"):
        from torch import cuda

        return (
            cuda.mem_get_info(device)[0]
            + cuda.memory_reserved(device)
            - cuda.memory_allocated(device)
        )
    limits = [psutil.virtual_memory().available, *_left_in_cgroups()]
    for name, unit in ((HOST_SHARE, 1), ("SLURM_MEM_PER_NODE", 2**20)):
        limit = os.environ.get(name, "")
        if limit.isdigit() and int(limit):
            limits.append(int(limit) * unit - psutil.Process().memory_info().rss)
    if str(device).startswith("mps"):
        from torch import mps

        limits.append(mps.recommended_max_memory() - mps.current_allocated_memory())
    return max(0, min(limits))


def _left_in_cgroups() -> Iterator[int]:
    """What our control group and each above it has left. Cached files count as free."""
    memberships = MEMBERSHIPS.read_text() if MEMBERSHIPS.exists() else ""
    # A line is "4:memory:/path" in version 1 of control groups, and "0::/path" in version 2.
    for first_version, path in re.findall(r"(?m)^\d+:(?:[^:]*(memory)[^:]*)?:/(.*)", memberships):
        limit, usage = ("limit_in_bytes", "usage_in_bytes") if first_version else ("max", "current")
        cached = r"(?m)^total_\w*active_file (\d+)" if first_version else r"active_file (\d+)"
        for group in (Path(path), *Path(path).parents):
            file = CGROUPS / first_version / group / "memory"
            # A container may lack this level, or the limit may be "max".
            with suppress(OSError, ValueError):
                left = int(Path(f"{file}.{limit}").read_text())
                with suppress(OSError):
                    left -= int(Path(f"{file}.{usage}").read_text())
                    left += sum(map(int, re.findall(cached, Path(f"{file}.stat").read_text())))
                yield left


def require(size: float, device: Any, step: str, cure: str = "Use a smaller model.") -> None:
    """Refuses a step before it starts, if the bytes that it needs are not free on the device."""
    free = available(device)
    if size > free:
        raise TooLarge(f"{step} needs about {gb(size)}, and {gb(free)} is free on {device}. {cure}")


def ran_out(error: BaseException) -> bool:
    """Whether an error means that memory ran out. On a CPU, torch says so only in words."""
    words = "MemoryError|out of memory|allocate memory|not enough memory"
    return bool(re.search(words, repr(error)))


def for_moments(widths: list[int]) -> int:
    """Bytes for a float64 second moment of each width, and room to factor the largest."""
    return 8 * sum(width**2 for width in widths) + 24 * max(widths, default=0) ** 2


def require_disk(folder: Path, size: int, need: str, variable: str) -> None:
    free = shutil.disk_usage(
        next(path for path in (folder, *folder.absolute().parents) if path.exists())
    ).free
    if size > free:
        raise InputError(
            f"{need} takes {gb(size)} of disk, and {gb(free)} is free in {folder}. "
            f"Point {variable} elsewhere."
        )


@dataclass(frozen=True)
class Shape:
    """The numbers of a model that decide what it costs."""

    blocks: tuple[int, ...]  # the parameters of each
    rest: int  # the parameters outside them
    hidden: int
    stored: int  # bytes for each parameter in the checkpoint
    frozen: int  # how many of the lowest blocks may be streamed
    extra: int = 0  # bytes that the chosen method and metric add
    rewritten: bool = False  # whether a streamed block is first copied to scratch space
    active: float = 1  # the share of a block that one token passes through

    @property
    def work(self) -> float:
        """In proportion to the time that a pair takes."""
        return self.active * sum(self.blocks) + self.rest


@dataclass(frozen=True)
class Layout:
    """The place of each block, and the bytes in each place."""

    places: list[str]
    held: dict[str, int]  # on the devices that compute
    waiting: dict[str, int]  # frozen blocks that are streamed from the host's memory or from disk
    scratch: int

    @property
    def memory(self) -> int:
        return sum(self.held.values())

    def require_disk(self, name: str, workers: int = 1) -> None:
        require_disk(cache_folder(), self.scratch * workers, f"Streaming {name}", "LPAKIT_CACHE")

    def __str__(self) -> str:
        text = f"about {_listed(self.held, 'of memory on')}"
        if self.waiting:
            text += f", streaming frozen layers: {_listed(self.waiting, 'from')}"
        if self.scratch:
            text += f", with {gb(self.scratch)} of scratch space"
        return text


def _listed(sizes: dict[str, int], word: str) -> str:
    return " and ".join(f"{gb(size)} {word} {place}" for place, size in sizes.items())


def arrange(name: str, shape: Shape, precision: str, free: dict[str, int], host: int = 0) -> Layout:
    """Fill the `free` devices from the top block down. The rest waits in `host`, or on disk.

    >>> shape = Shape(blocks=(10**9,) * 4, rest=0, hidden=0, stored=2, frozen=3)
    >>> free = dict.fromkeys(["cuda:0", "cuda:1"], 11 * 10**9)
    >>> arrange("m", shape, "float32", free, host=11 * 10**9).places
    ['disk', 'cpu', 'cuda:1', 'cuda:0']
    """
    # Bytes for a parameter. With bfloat16, what is not frozen is also held in float32.
    low, high = (4, 4) if precision == "float32" else (2, 6)
    sizes = [
        count * (low if number < shape.frozen else high)
        for number, count in enumerate(shape.blocks)
    ]
    # The activations of a batch, and one streamed block as stored and as computed.
    working = PYTHON + 400_000 * shape.hidden + max(shape.blocks) * (4 + shape.stored)
    fixed = shape.rest * high + shape.extra
    first = next(iter(free))
    least = working + fixed + sum(sizes[shape.frozen :])
    if len(free) == 1 and least - LEEWAY <= free[first] < least:
        free = {first: least}
    if working * len(free) + fixed + sum(sizes) > sum(free.values()):
        # Some blocks stream anyway. Streaming a few more leaves room for the user's own tensors.
        spare = SPARE_HEADS * 4 * shape.rest
        free = free | {first: min(free[first], max(least, free[first] - spare))}
        host -= spare
    used, waiting, places = {first: working + fixed}, Counter[str](), list[str]()
    for number, size in reversed(list(enumerate(sizes))):
        fitting = [where for where in free if used.get(where, working) + size <= free[where]]
        if used[first] > free[first] or (not fitting and number >= shape.frozen):
            raise TooLarge(
                f"{name} needs about {gb(least)} even with its frozen layers on disk, and "
                f"{gb(sum(free.values()))} is available on {', '.join(free)}. Free some memory, "
                "raise memory_limit, measure only the last layer with tied_head='separate', or "
                "use a smaller model."
            )
        if fitting:
            place = fitting[0]
            used[place] = used.get(place, working) + size
        else:
            place = "cpu" if working + waiting["cpu"] + size <= host else "disk"
            waiting[place] += size
        places.insert(0, place)
    return Layout(places, used, dict(waiting), waiting["disk"] if shape.rewritten else 0)
