"""`lpakit run`: plans a run, shares its shards among workers, and shows their progress."""

import os
import sys
import time
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

from lpakit.catalogue import MODELS
from lpakit.errors import InputError, notice
from lpakit.models import memory
from lpakit.runs import workers
from lpakit.runs.cluster import (
    Cluster,
    WorkerPlan,
    describe,
    free_gpu_memory,
    likely_gpus,
    plan_workers,
)
from lpakit.runs.notebooks import WARM_UP, Kernel, write_report
from lpakit.runs.settings import Settings

SHARED_DISK_LAG = 90  # seconds in which another node's file may not have appeared here yet


def launch(settings: Settings, cluster: Cluster) -> Path:
    with launched(settings, cluster) as kernel:
        return write_report(settings.folder, kernel)


@contextmanager
def launched(settings: Settings, cluster: Cluster) -> Iterator[Kernel]:
    """Run or resume. Within the block the run is complete, and the kernel is free for a report."""
    gpus = likely_gpus(settings, cluster)
    piped = settings.data.startswith("/dev/")  # a kernel cannot read this process's pipe
    if cluster.slurm is not None or (cluster.workers or 1) > 1 or gpus > 1 or piped:
        _with_workers(settings, cluster)
        with Kernel() as kernel:
            yield kernel
        return
    cluster.assignments(["0"] * gpus)  # refuses more GPUs than there are
    environment = {"CUDA_VISIBLE_DEVICES": ""} if cluster.gpus_per_worker == 0 else {}
    # One kernel plans, measures and reports, so that torch is imported only once.
    with Kernel(environment, WARM_UP) as kernel:
        parameters = vars(settings) | {"report": False}
        name = "experiment.ipynb"
        kernel.execute(name, parameters, settings.folder, name, sys.stderr)
        yield kernel


def _with_workers(settings: Settings, cluster: Cluster) -> None:
    import torch

    from lpakit.models import checkpoints, loading
    from lpakit.runs import experiment
    from lpakit.runs.shards import Shards

    folder = settings.folder
    gpus = free_gpu_memory() if likely_gpus(settings, cluster) else {}
    if cluster.slurm is not None and cluster.asks_for_gpus and not torch.backends.cuda.is_built():
        notice(
            "The jobs ask for GPUs, but this torch is built for the CPU, and will compute there. "
            "Install a build for CUDA, or give --gpus-per-worker 0."
        )
    models, plans = [], []
    for name in settings.models:
        model = loading.plan(name, settings.options, here=False, revision=settings.revision)
        model.checkpoint.require_weights()
        models.append(model)
        plans.append(plan_workers(name, model.shape, settings, cluster, gpus))
    pairs, record = experiment.prepare(settings, models)
    with experiment.claimed(folder, pairs, record):
        lines = map(_line, [model.checkpoint for model in models], plans)
        print(*record["notices"], *lines, sep="\n", file=sys.stderr)
        for model, plan in zip(models, plans, strict=True):
            shards = Shards(folder, model.name)
            if shards.pending():
                checkpoints.fetch(model.checkpoint)
                tasks = _tasks(settings, shards, plan, torch.get_num_threads())
                with workers.started(tasks, cluster, folder / "logs") as jobs:
                    _watch(jobs, shards, pause=0.2 if cluster.slurm is None else 2)
        experiment.finish(folder)


def _tasks(settings: Settings, shards: Any, plan: WorkerPlan, cores: int) -> list[workers.Task]:
    pending, tasks = shards.pending(), []
    groups = plan.groups[: len(pending)]
    threads = os.environ.get("OMP_NUM_THREADS") or max(1, cores // len(groups))
    for number, group in enumerate(groups):
        name = f"experiment-model{shards.number}-shard{pending[number]}.ipynb"
        parameters = vars(settings) | {
            "model": shards.model,
            "out": str(shards.folder),
            "memory_limit": plan.memory_limit,
            "shards": pending[number :: len(groups)],
        }
        task = workers.Task(shards.folder, name, parameters)
        if group is not None:  # it runs on this machine
            task.launcher = os.getpid()
            task.environment = {
                "CUDA_VISIBLE_DEVICES": group,
                "OMP_NUM_THREADS": str(threads),
                memory.HOST_SHARE: str(plan.host + memory.PYTHON),  # it counts its own imports
            }
        tasks.append(task)
    return tasks


def _watch(jobs: list[Any], shards: Any, pause: float) -> None:
    with shards.progress() as move:
        while jobs:
            time.sleep(pause)
            move(queued=all(getattr(job, "state", "") == "PENDING" for job in jobs))
            jobs = [job for job in jobs if not workers.check(job)]
        deadline = time.monotonic() + SHARED_DISK_LAG
        while shards.pending() and time.monotonic() < deadline:
            time.sleep(pause)
        move()


def _line(checkpoint: Any, plan: WorkerPlan) -> str:
    download = memory.gb(checkpoint.download) if checkpoint.download else "nothing"
    return f"{checkpoint.name}: {download} to download, {plan.layout}\n  {describe(plan.groups)}"


def dry_run(settings: Settings, cluster: Cluster) -> None:
    """Print the plan. Nothing is written, and nothing is fetched but the models' configurations."""
    from lpakit.models import checkpoints, loading
    from lpakit.runs.experiment import read_pairs

    gpus = free_gpu_memory() if likely_gpus(settings, cluster) else {}
    usual = describe(cluster.assignments(list(gpus)))
    if settings.data == "negated-lama":
        print("Data: Negated LAMA, a 75 MB download unless it is cached, CC BY-NC 4.0")
    else:
        print(f"Data: {len(read_pairs(settings))} pairs from {settings.data}")
    print(f"Folder: {settings.out}, in shards of {settings.shard_size} pairs")
    for name in settings.models:
        line = None
        if name in MODELS:  # what is known without the network
            known = MODELS[name]
            line = (
                f"{name}: {known.download} GB to download, {known.memory} GB of memory "
                f"({known.streamed} streamed)\n  {usual}"
            )
        try:
            checkpoint = checkpoints.locate(name, settings.revision)
            *_, shape = loading.survey(checkpoint, settings.options)
            line = _line(checkpoint, plan_workers(name, shape, settings, cluster, gpus))
            checkpoint.require_disk()
            checkpoint.require_weights()
        except InputError as error:
            if not line:
                raise
            line += f"\n  It would not start now. {error}"
        print(line)
