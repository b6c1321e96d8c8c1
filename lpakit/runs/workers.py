"""Starts, watches and stops workers, on this machine or through Slurm. Each executes experiment.ipynb."""

import os
import sys
import threading
import time
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager, suppress
from dataclasses import dataclass, field
from itertools import takewhile
from pathlib import Path
from typing import Any

import psutil

from lpakit.errors import InputError, NotebookFailed
from lpakit.options import whole_number
from lpakit.runs.notebooks import execute

A_YEAR = 525_600  # minutes; submitit's local executor would otherwise stop a job after 2
SHARED_DISK_LAG = 30  # seconds in which another node's file may not have appeared here yet


@dataclass(frozen=True)
class Cluster:
    """How many workers, with how many GPUs each. `slurm` holds sbatch options, or is None to run here."""

    workers: int | None = None
    gpus_per_worker: int = 1
    slurm: dict[str, str] | None = None

    def __post_init__(self) -> None:
        whole_number("workers", 1 if self.workers is None else self.workers, 1)
        whole_number("gpus_per_worker", self.gpus_per_worker, 0)

    def assignments(self, gpus: list[str]) -> list[str | None]:
        """Each worker's CUDA_VISIBLE_DEVICES. None leaves it alone, for Slurm to set.

        >>> Cluster(gpus_per_worker=2).assignments(["4", "5", "6", "7"])
        ['4,5', '6,7']
        """
        size = self.gpus_per_worker
        if self.slurm is not None:
            return [None] * (self.workers or 1)
        if size > max(len(gpus), 1):
            raise InputError(
                f"A worker needs {size} GPUs, and {len(gpus)} are visible. Lower --gpus-per-worker."
            )
        groups = [",".join(gpus[n : n + size]) for n in range(0, len(gpus) - size + 1, size)] if size else []
        return [groups[n % len(groups)] if groups else "" for n in range(self.workers or len(groups) or 1)]


def visible_gpus() -> list[str]:
    """The GPUs by the names that CUDA_VISIBLE_DEVICES uses, which may be numbers or identifiers."""
    import torch

    inherited = os.environ.get("CUDA_VISIBLE_DEVICES")
    if inherited is None:
        return [str(number) for number in range(torch.cuda.device_count())]
    return list(takewhile(lambda name: name and name != "-1", map(str.strip, inherited.split(","))))


@dataclass(frozen=True)
class Task:
    """What one worker does. Calling it gives None, or the error that stopped it."""

    output: Path
    parameters: dict[str, Any]
    environment: dict[str, str] = field(default_factory=dict)
    launcher: int | None = None  # the process not to outlive

    def __call__(self) -> Exception | None:
        os.environ.update(self.environment)  # after submitit, which overwrites CUDA_VISIBLE_DEVICES
        if self.launcher not in (None, os.getpid()):
            threading.Thread(target=self._die_with_launcher, daemon=True).start()
        try:
            execute("experiment.ipynb", self.output, self.parameters)
        except (InputError, NotebookFailed, OSError) as error:
            return error
        return None

    def _die_with_launcher(self) -> None:
        with suppress(psutil.NoSuchProcess):
            launcher = psutil.Process(self.launcher)
            while launcher.is_running() and launcher.status() != psutil.STATUS_ZOMBIE:
                time.sleep(0.2)
        _kill(psutil.Process().children(recursive=True))
        os._exit(1)


def _kill(processes: list[psutil.Process]) -> None:
    for process in processes:
        with suppress(psutil.NoSuchProcess):
            process.kill()


@contextmanager
def started(tasks: list[Task], cluster: Cluster, logs: Path) -> Iterator[list[Any]]:
    """A job for each task. However the block ends, no worker is left."""
    bystanders = psutil.Process().children(recursive=True)
    jobs: list[Any] = []
    try:
        if cluster.slurm is None and len(tasks) == 1:  # needs no submitit, which does not run on Windows
            jobs.append(ThreadPoolExecutor(1).submit(tasks[0]))
        else:
            executor = _executor(cluster, logs)
            jobs.extend(_submit(executor, task) for task in tasks)
        yield jobs
    finally:
        if cluster.slurm is not None:
            for job in jobs:
                if not job.done():
                    job.cancel(check=False)
        _kill([child for child in psutil.Process().children(recursive=True) if child not in bystanders])


def _executor(cluster: Cluster, logs: Path) -> Any:
    if sys.platform == "win32":
        raise InputError("Several workers and Slurm need Linux or macOS. Use --workers 1.")
    import submitit

    if cluster.slurm is None:
        local = submitit.LocalExecutor(logs)
        local.update_parameters(timeout_min=A_YEAR)
        return local
    if submitit.SlurmExecutor.affinity() < 0:
        raise InputError("Slurm's srun is not on the PATH. Run this on a login node, or leave --slurm out.")
    slurm = submitit.SlurmExecutor(logs)
    options = {"job-name": "lpakit", "time": "120", "cpus-per-task": "4", "mem": "32G"}
    if cluster.gpus_per_worker and not {"gres", "gpus"} & set(cluster.slurm):
        options["gpus-per-node"] = str(cluster.gpus_per_worker)
    if "mem-per-cpu" in cluster.slurm or "mem-per-gpu" in cluster.slurm:
        del options["mem"]
    slurm.update_parameters(
        additional_parameters={k.replace("-", "_"): v for k, v in (options | cluster.slurm).items()}
    )
    return slurm


def _submit(executor: Any, task: Task) -> Any:
    try:
        return executor.submit(task)
    except RuntimeError as error:
        raise InputError(
            f"The job was not accepted. Check the --slurm options. {str(error).strip()}"
        ) from None


def check(job: Any) -> bool:
    """Whether a job has ended well. One that ended badly raises its worker's error."""
    if not job.done():
        return False
    if hasattr(job, "paths"):  # submitit's
        for _ in range(SHARED_DISK_LAG if type(job).__name__ == "SlurmJob" else 0):
            time.sleep(0 if job.paths.result_pickle.exists() else 1)
        if not job.paths.result_pickle.exists():
            log = (job.stderr() or "")[-2000:]
            raise NotebookFailed(f"Worker {job.job_id} was killed. Its log ends:\n{log}")
    if error := job.result():
        raise error
    return True
