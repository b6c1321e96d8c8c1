"""Decides how many workers a model gets, and their GPUs and memory. It opens no GPU itself."""

import json
import math
import os
import re
import shutil
import subprocess
import sys
from dataclasses import dataclass
from itertools import cycle, islice, takewhile
from pathlib import Path

from lpakit.arguments import parse_size, whole_number
from lpakit.errors import InputError, notice
from lpakit.models import memory
from lpakit.models.memory import Layout, Shape
from lpakit.runs.settings import Settings

Gpus = dict[str, int]  # the free bytes of each, by its name in CUDA_VISIBLE_DEVICES
HEADROOM = 1.1  # a model that is split needs room for activations on each of its GPUs


@dataclass(frozen=True)
class Cluster:
    """How many workers, with how many GPUs each. `slurm` holds sbatch options, if it is used."""

    workers: int | None = None
    gpus_per_worker: int | None = None
    slurm: dict[str, str] | None = None

    def __post_init__(self) -> None:
        whole_number("workers", 1 if self.workers is None else self.workers)
        whole_number("gpus_per_worker", self.gpus_per_worker or 0, 0)

    @property
    def sbatch(self) -> dict[str, str]:
        given = {name.replace("_", "-"): value for name, value in (self.slurm or {}).items()}
        options = {"job-name": "lpakit", "time": "120", "cpus-per-task": "4"}
        if not any(name.startswith("mem-per") for name in given):
            options["mem"] = "32G"
        names_gpus = any(name.startswith(("gres", "gpus")) for name in given)
        if self.gpus_per_worker != 0 and not names_gpus:
            options["gpus-per-node"] = str(self.gpus_per_worker or 1)
        return options | given

    @property
    def asks_for_gpus(self) -> bool:
        sbatch = {} if self.slurm is None else self.sbatch
        return "gpu" in sbatch.get("gres", "") or any(name.startswith("gpus") for name in sbatch)

    def assignments(self, gpus: list[str], size: int = 1) -> list[str | None]:
        """Each worker's CUDA_VISIBLE_DEVICES, with `size` GPUs unless the user chose their number.

        None leaves it to Slurm.

        >>> Cluster(gpus_per_worker=2).assignments(["4", "5", "6", "7"])
        ['4,5', '6,7']
        """
        if self.slurm is not None:
            return [None] * (self.workers or 1)
        if self.gpus_per_worker is not None:
            size = self.gpus_per_worker
        if size > max(len(gpus), 1):
            raise InputError(
                f"A worker needs {size} GPUs, and {len(gpus)} are visible and free. "
                "Lower --gpus-per-worker."
            )
        groups = [""]
        if gpus and size:
            groups = [",".join(gpus[n : n + size]) for n in range(0, len(gpus) - size + 1, size)]
        return list(islice(cycle(groups), self.workers or len(groups)))


def _named_gpus() -> list[str]:
    """CUDA reads this variable up to the first entry that is no GPU."""
    names = map(str.strip, os.environ.get("CUDA_VISIBLE_DEVICES", "").split(","))
    return list(takewhile(lambda name: name not in ("", "-1", "NoDevFiles"), names))


def likely_gpus(settings: Settings, cluster: Cluster) -> int:
    """How many GPUs here the run might use, guessed without torch. 2 stands for "unknown"."""
    elsewhere = cluster.slurm is not None
    if elsewhere or settings.device in ("cpu", "mps") or cluster.gpus_per_worker == 0:
        return 0
    if "CUDA_VISIBLE_DEVICES" in os.environ:
        return len(_named_gpus())
    has_driver = shutil.which("nvidia-smi") or Path("/dev/kfd").exists()  # the second is AMD's
    return len(list(Path("/dev").glob("nvidia[0-9]*"))) or (2 if has_driver else 0)


def free_gpu_memory() -> Gpus:
    """Asked in another process, since a CUDA context here would occupy an exclusive GPU."""
    command = [sys.executable, "-P", "-m", "lpakit.models.devices"]
    asked = subprocess.run(command, capture_output=True, text=True)
    if asked.returncode:
        raise InputError(f"Trying the GPUs failed. Use --device cpu. ({asked.stderr[-200:]})")
    free, notices = json.loads(asked.stdout.splitlines()[-1])
    for text in notices:
        notice(text)
    names, gpus = _named_gpus(), {}
    for device, size in free.items():
        kind, _, number = device.partition(":")
        name = names[int(number)] if names and number else number
        if size < max(free.values()) / 2:  # another job has filled it
            notice(f"GPU {name} has only {memory.gb(size)} free, so it is left out.")
        elif kind == "cuda":
            gpus[name] = size
    return gpus


def describe(groups: list[str | None]) -> str:
    places = [{None: "Slurm", "": "no GPU"}.get(group, f"GPU {group}") for group in groups]
    return f"Workers: {len(groups)} ({'; '.join(dict.fromkeys(places))})"


@dataclass(frozen=True)
class WorkerPlan:
    """The workers of one model."""

    groups: list[str | None]  # the CUDA_VISIBLE_DEVICES of each
    layout: Layout
    host: int  # the bytes of the host's memory that each may use
    memory_limit: str | int | None


def plan_workers(
    name: str, shape: Shape, settings: Settings, cluster: Cluster, gpus: Gpus
) -> WorkerPlan:
    """A worker gets as many GPUs as the model fills, and there are as many workers as fit."""
    memory_limit: str | int | None = settings.memory_limit
    limit = parse_size(memory_limit or sys.maxsize)
    card = min([limit, *gpus.values()])
    whole = memory.arrange(name, shape, settings.precision, {"": sys.maxsize}).memory
    size = min(math.ceil(HEADROOM * whole / card), len(gpus) // (cluster.workers or 1))
    groups = cluster.assignments(list(gpus), size or 1)
    host = memory.available("cpu") // len(groups)
    if cluster.slurm is not None:
        host = _slurm_bytes(cluster.sbatch.get("mem", "0")) or sys.maxsize
    free, spare = {"the CPU": min(limit, host)}, 0
    if gpus:
        sharing = groups.count(groups[0])
        if sharing > 1:
            limit = card = memory_limit = min(limit, min(gpus.values()) // sharing)
        free = {f"GPU {gpu}": card for gpu in str(groups[0]).split(",")}
        spare = min(limit, host)  # for blocks that wait in the host's memory
    elif cluster.asks_for_gpus and settings.device != "cpu":
        free = {"the job's GPUs": limit}  # only the job can see how large they are
    layout = memory.arrange(name, shape, settings.precision, free, spare)
    layout.require_disk(name, len(groups))
    return WorkerPlan(groups, layout, host, memory_limit)


def _slurm_bytes(mem: str) -> int:
    """Slurm's units are powers of 1024, and a bare number means megabytes."""
    found = re.fullmatch(r"(\d+)([KMGT]?)B?", mem.upper())
    if not found:
        raise InputError(f"mem={mem} is not understood. Write it like mem=64G.")
    return parse_size(f"{found[1]}{found[2] or 'M'}iB")
