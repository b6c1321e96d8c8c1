"""`lpakit run`: plans a run, shares its shards among workers, and shows their progress."""

import os
import shutil
import sys
import time
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from typing import Any

from lpakit.catalogue import COUNTS, MODELS
from lpakit.errors import InputError, notice
from lpakit.models import memory
from lpakit.options import Options
from lpakit.runs.cluster import (
    Cluster,
    Gpus,
    WorkerPlan,
    describe,
    free_gpu_memory,
    likely_gpus,
    plan_workers,
)
from lpakit.runs.notebooks import WARM_UP, Kernel
from lpakit.runs.settings import Settings

EXPERIMENT = "experiment.ipynb"
PAUSE = 0.5  # seconds between two looks at the workers
SHARED_DISK_LAG = 90  # seconds in which another node's file may not have appeared here yet


@contextmanager
def launched(settings: Settings, cluster: Cluster) -> Iterator[Kernel]:
    """Run or resume. Within the block the run is complete, and the kernel is free for a report."""
    gpus = likely_gpus(settings, cluster)
    piped = settings.data.startswith("/dev/")  # a kernel cannot read this process's pipe
    if cluster.slurm is not None or (cluster.workers or 1) > 1 or gpus > 1 or piped:
        _with_workers(settings, cluster, free_gpu_memory() if gpus else {})
        with Kernel() as kernel:
            yield kernel
        return
    cluster.assignments(["0"] * gpus)  # refuses more GPUs than there are
    environment = {"CUDA_VISIBLE_DEVICES": ""} if cluster.gpus_per_worker == 0 else {}
    # One kernel plans, measures and reports, so that torch is imported only once.
    with Kernel(environment, WARM_UP) as kernel:
        parameters = vars(settings) | {"report": False}
        kernel.execute(EXPERIMENT, parameters, settings.folder, EXPERIMENT, sys.stderr)
        yield kernel


def _with_workers(settings: Settings, cluster: Cluster, gpus: Gpus) -> None:
    import torch

    from lpakit.models import checkpoints, loading
    from lpakit.runs import experiment
    from lpakit.runs.shards import Shards

    if cluster.slurm is not None and not shutil.which("srun"):
        raise InputError(
            "Slurm's srun is not on the PATH. Run this on a login node, or leave --slurm out."
        )
    if cluster.asks_for_gpus and not torch.backends.cuda.is_built():
        notice(
            "The jobs ask for GPUs, but this torch is built for the CPU, and will compute there. "
            "Install a build for CUDA, or give --gpus-per-worker 0."
        )
    models, plans = [], []
    for name in settings.models:
        model = loading.plan(name, settings.options, here=False, revision=settings.revision)
        models.append(model)
        plans.append(plan_workers(name, model.shape, settings, cluster, gpus))
    pairs, record = experiment.prepare(settings, models)
    with experiment.claimed(settings.folder, pairs, record):
        lines = map(_line, [model.checkpoint for model in models], plans)
        print(*record["notices"], *lines, sep="\n", file=sys.stderr)
        for model, plan in zip(models, plans, strict=True):
            shards = Shards(settings.folder, model.name)
            if shards.pending():
                checkpoints.fetch(model.checkpoint)
                _share(settings, cluster, shards, plan)
        experiment.finish(settings.folder)


def _share(settings: Settings, cluster: Cluster, shards: Any, plan: WorkerPlan) -> None:
    """Deal one model's shards to workers, and wait for them. However this ends, none is left."""
    import torch

    pending, jobs = shards.pending(), []
    groups = plan.groups[: len(pending)]
    threads = torch.get_num_threads() // len(groups) or 1
    environment = {
        "OMP_NUM_THREADS": os.getenv("OMP_NUM_THREADS", str(threads)),
        memory.HOST_SHARE: str(plan.host + memory.PYTHON),  # a worker counts its own imports
    }
    with ExitStack() as stack:
        for number, group in enumerate(groups):
            parameters = vars(settings) | {
                "model": shards.model,
                "out": str(shards.folder),
                "memory_limit": plan.memory_limit,
                "shards": pending[number :: len(groups)],
            }
            copy = f"experiment-model{shards.number}-shard{pending[number]}.ipynb"
            task = EXPERIMENT, parameters, shards.folder, copy
            if group is None:
                from lpakit.runs.slurm import submitted

                job = submitted(task, cluster.sbatch, shards.folder / "logs")
                jobs.append(stack.enter_context(job))
            else:
                kernel = Kernel(environment | {"CUDA_VISIBLE_DEVICES": group}, WARM_UP)
                jobs.append(stack.enter_context(kernel).submit(*task))
        _watch(jobs, shards)


def _watch(jobs: list[Any], shards: Any) -> None:
    """A job is a future or one of submitit's, whose result is its error if it has one."""
    with shards.progress() as move:
        while jobs:
            time.sleep(PAUSE)
            move(queued=all(getattr(job, "state", "") == "PENDING" for job in jobs))
            for job in [job for job in jobs if job.done()]:
                if isinstance(job.result(), Exception):
                    raise job.result()
                jobs.remove(job)
        deadline = time.monotonic() + SHARED_DISK_LAG
        while shards.pending() and time.monotonic() < deadline:
            time.sleep(PAUSE)
        move()


def _line(checkpoint: Any, plan: WorkerPlan) -> str:
    return f"{checkpoint}, {plan.layout}\n  {describe(plan.groups)}"


def dry_run(settings: Settings, cluster: Cluster) -> None:
    """Print the plan. Nothing is written, and of the models only the configurations are fetched."""
    from lpakit.models.checkpoints import locate
    from lpakit.runs import experiment, identity

    earlier = experiment.earlier_run(settings.folder)
    if earlier:
        found = [locate(name, settings.revision) for name in settings.models]
        identity.refuse_another(settings.folder, earlier, experiment.describe(settings, found)[1])
    gpus = free_gpu_memory() if likely_gpus(settings, cluster) else {}
    usual = describe(cluster.assignments(list(gpus)))
    if settings.data == "negated-lama":
        print("Data: Negated LAMA, a 75 MB download unless it is cached, CC BY-NC 4.0")
    else:
        print(f"Data: {len(experiment.read_pairs(settings))} pairs from {settings.data}")
    print(f"Folder: {settings.out}, in shards of {settings.shard_size} pairs")
    for name in settings.models:
        known = MODELS.get(name)
        line = known and f"{name}: {known}\n  {usual}"  # this much needs no network
        try:
            checkpoint = locate(name, settings.revision)
            shape = _shape(checkpoint, settings)
            line = _line(checkpoint, plan_workers(name, shape, settings, cluster, gpus))
            checkpoint.require_weights()
        except InputError as error:
            if not line:
                raise
            line = f"{line}\n  It would not start now. {error}"
        print(line)


def _shape(checkpoint: Any, settings: Settings) -> memory.Shape:
    """The catalogue's counts save the seconds that torch takes to import."""
    if checkpoint.name in COUNTS and settings.options == Options() and not settings.revision:
        depth, block, rest, hidden, stored, rewritten = COUNTS[checkpoint.name]
        return memory.Shape((block,) * depth, rest, hidden, stored, depth - 1, rewritten=rewritten)
    from lpakit.models.loading import survey

    return survey(checkpoint, settings.options)[-1]
