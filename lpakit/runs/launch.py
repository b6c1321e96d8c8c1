"""`lpakit run`: plans a run, deals its shards out to workers, and shows one bar for them all."""

import os
import sys
import time
from dataclasses import replace
from pathlib import Path

import torch
from tqdm import tqdm

from lpakit.catalogue import MODELS
from lpakit.errors import InputError
from lpakit.gradients import loading, memory
from lpakit.options import parse_size
from lpakit.runs import experiment, workers
from lpakit.runs.settings import Settings
from lpakit.runs.shards import Shards
from lpakit.runs.workers import Cluster, Task


def _share_out(settings: Settings, cluster: Cluster) -> tuple[Settings, list[str | None]]:
    """Each worker's GPUs, and the settings with a fair memory limit where workers share a device."""
    if settings.device not in ("auto", "cuda", "cpu", "mps"):
        raise InputError("--device is auto, cuda, cpu or mps. Choose among GPUs with CUDA_VISIBLE_DEVICES.")
    gpus = cluster.assignments([] if settings.device in ("cpu", "mps") else workers.visible_gpus())
    if cluster.slurm is None:
        device = torch.device(memory.devices(_as_a_worker_sees(settings, cluster))[0])
        if (sharing := gpus.count(gpus[0]) if device.type == "cuda" else len(gpus)) > 1:
            fair = min(memory.available(device) // sharing, parse_size(settings.memory_limit or sys.maxsize))
            settings = replace(settings, memory_limit=f"{fair // 10**6}MB")
    return settings, gpus


def _as_a_worker_sees(settings: Settings, cluster: Cluster) -> str:
    devices = memory.devices(settings.device)
    return ",".join(devices[: cluster.gpus_per_worker]) or "cpu" if "cuda" in devices[0] else devices[0]


def _plan(model: str, settings: Settings, cluster: Cluster) -> loading.Plan:
    here = cluster.slurm is None
    device = _as_a_worker_sees(settings, cluster) if here else settings.device
    return loading.plan(model, settings.options, device, settings.memory_limit, here)


def _describe(gpus: list[str | None]) -> str:
    places = ["Slurm" if group is None else f"GPU {group}" if group else "no GPU" for group in gpus]
    return f"Workers: {len(gpus)} ({'; '.join(dict.fromkeys(places))})"


def dry_run(settings: Settings, cluster: Cluster) -> None:
    """Print the plan. Nothing is written, and nothing is fetched but the models' configurations."""
    settings, gpus = _share_out(settings, cluster)
    if settings.data == "negated-lama":
        print("Data: Negated LAMA, a 75 MB download unless it is cached, CC BY-NC 4.0")
    else:
        pairs, record = experiment.prepare(settings, [])
        print(f"Data: {len(pairs)} pairs from {settings.data}", *record["notices"], sep="\n")
    print(f"{_describe(gpus)}, taking shards of {settings.shard_size} pairs\nFolder: {settings.out}")
    for model in settings.models:
        try:
            print(_plan(model, settings, cluster))
        except InputError as error:
            if not (entry := MODELS.get(model)):
                raise
            print(
                f"{model}: {entry.download} GB to download, {entry.memory} GB of memory ({entry.streamed} streamed)"
            )
            print(f"  It would not start now. {error}")


def launch(settings: Settings, cluster: Cluster) -> Path:
    """Run or resume, and return the folder."""
    settings, gpus = _share_out(settings, cluster)
    folder = Path(settings.out).expanduser().resolve()
    plans = [_plan(model, settings, cluster) for model in settings.models]
    pairs, record = experiment.prepare(settings, plans)
    print(*record["notices"], *plans, _describe(gpus), sep="\n", file=sys.stderr)
    with experiment.claimed(folder, pairs, record):
        every = [Shards(folder, model) for model in settings.models]
        done = sum(shards.pairs_done() for shards in every)
        with tqdm(total=len(pairs) * len(every), initial=done, unit="pair", smoothing=0) as bar:
            for number, (plan, shards) in enumerate(zip(plans, every, strict=True)):
                if not shards.pending():
                    continue
                loading.fetch(plan)
                with workers.started(
                    _tasks(settings, shards, number, gpus), cluster, folder / "logs"
                ) as jobs:
                    running = True
                    while running:
                        time.sleep(0.2)
                        running = [workers.check(job) for job in jobs].count(False) > 0
                        if new := sum(shards.pairs_done() for shards in every) - bar.n:
                            bar.update(new)
        experiment.finish(folder)
    return folder


def _tasks(settings: Settings, shards: Shards, model_number: int, gpus: list[str | None]) -> list[Task]:
    pending = shards.pending()
    gpus = gpus[: len(pending)]
    threads = os.environ.get("OMP_NUM_THREADS") or str(max(1, torch.get_num_threads() // len(gpus)))
    tasks = []
    for number, group in enumerate(gpus):
        mine = pending[number :: len(gpus)]
        parameters = vars(settings) | {"model": shards.model, "out": str(shards.folder), "shards": mine}
        output = shards.folder / "notebooks" / f"experiment-model{model_number}-shard{mine[0]}.ipynb"
        if group is None:
            tasks.append(Task(output, parameters))
        else:
            environment = {"CUDA_VISIBLE_DEVICES": group, "OMP_NUM_THREADS": threads}
            tasks.append(Task(output, parameters, environment, os.getpid()))
    return tasks
