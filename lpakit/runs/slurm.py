"""Runs a worker as a Slurm job, through submitit."""

import os
import re
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

from submitit.core.utils import FailedJobError, UncompletedJobError
from submitit.helpers import Checkpointable, clean_env
from submitit.slurm.slurm import SlurmExecutor, SlurmInfoWatcher

from lpakit.errors import InputError, NotebookFailed
from lpakit.runs.notebooks import WARM_UP, Kernel

REQUEUES = 20  # at the time limit and at preemptions together
# Slurm signals every process of a job. submitit answers for them all, by requeueing it.
IGNORE_SIGNALS = """
import signal
signal.signal(signal.SIGTERM, signal.SIG_IGN)
signal.signal(signal.SIGUSR2, signal.SIG_IGN)
"""
USERS_OWN = "SLURM_CONF|SLURM_CLUSTERS|SBATCH_"  # variables that belong to no job
ENDED = (
    "BOOT_FAIL CANCELLED COMPLETED DEADLINE FAILED GONE NODE_FAIL OUT_OF_MEMORY PREEMPTED TIMEOUT"
)
CAUSES = {  # by the words of submitit's error
    "state: TIMEOUT": "reached Slurm's time limit. Raise it, as in --slurm time=480",
    "too many times": "was requeued too often. Raise the time limit, as in --slurm time=480",
    "state: OUT_OF_MEMORY": "ran out of memory. Raise it, as in --slurm mem=64G",
    "state: PREEMPTED": "was preempted and not requeued",
}


class Watcher(SlurmInfoWatcher):
    """Asks squeue, which every cluster has. submitit's own asks sacct, which needs a database."""

    def _make_command(self) -> list[str]:
        return ["squeue", "--me", "--all", "--states=all", "--noheader", "--format=%i|%T"]

    def read_info(self, string: Any) -> dict[str, dict[str, str]]:
        """Slurm forgets a job some minutes after its end."""
        states = dict(re.findall(r"(\S+)\|(\S+)", string.decode()))
        return {job: {"State": states.get(job, "GONE")} for job in self._info_dict | states}

    def is_done(self, job_id: str, mode: str = "standard") -> bool:
        return self.get_state(job_id, mode) in ENDED.split()


WATCHER = Watcher(delay_s=30)


class Worker(Checkpointable):
    """What a job does. If it is requeued, it goes on from the shards that are saved."""

    def __call__(self, *task: Any) -> Exception | None:
        try:
            with Kernel(prelude=IGNORE_SIGNALS + WARM_UP) as kernel:
                kernel.execute(*task)
        except (InputError, NotebookFailed, OSError) as error:
            return error  # if it were raised, the launcher would get only a traceback
        return None


@contextmanager
def submitted(task: tuple, sbatch: dict[str, str], logs: Path) -> Iterator[Any]:
    """A job that executes a notebook. It is cancelled if the block ends before it does."""
    executor = SlurmExecutor(logs, max_num_timeout=REQUEUES)
    options = {name.replace("-", "_"): value for name, value in sbatch.items()}
    executor.update_parameters(additional_parameters=options)
    # If we are inside a job, its variables must not reach the new one. The user's own settings do.
    kept = {key: os.environ[key] for key in os.environ if re.match(USERS_OWN, key)}
    try:
        with clean_env(["CUDA_VISIBLE_DEVICES"]):
            os.environ.update(kept)
            job = executor.submit(Worker(), *task)
    except RuntimeError as error:
        raise InputError(f"The job was not accepted. Check the --slurm options. {error}") from None
    job.watcher = WATCHER
    try:
        yield job
    except (FailedJobError, UncompletedJobError) as error:
        cause = next((CAUSES[words] for words in CAUSES if words in str(error)), "was killed")
        raise NotebookFailed(f"A job {cause}. The same command resumes. See {logs}.") from None
    finally:
        if not job.done():
            job.cancel(check=False)
