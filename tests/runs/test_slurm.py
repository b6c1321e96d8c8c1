"""The launcher on a real Slurm of one node, without accounting. `make test-slurm` starts one."""

import os
import shlex
import subprocess
import sys
from contextlib import suppress

import numpy as np
import psutil
import pytest

from lpakit import GradientProbe, load_pairs, load_run
from tests.runs.test_runs import shards_in, start, wait_until
from tests.tiny import saved, tiny_model

pytestmark = pytest.mark.skipif("LPAKIT_TEST_SLURM" not in os.environ, reason="make test-slurm")


@pytest.fixture(scope="module")
def model(tmp_path_factory):
    return saved(tiny_model(), tmp_path_factory.mktemp("tiny"))


@pytest.fixture
def flags(model, tmp_path):
    chosen = ["--model", model, "--out", tmp_path, "--shard-size", "2", "--gpus-per-worker", "0"]
    return [*chosen, "--slurm", "time=10"]


def slurm(command):
    return subprocess.check_output(command.split(), text=True).split()


def our_processes():
    """Those of this Slurm: its daemons, its jobs and their kernels."""
    found = []
    for process in psutil.process_iter():
        with suppress(psutil.Error):
            if process.environ().get("SLURM_CONF") == os.environ["SLURM_CONF"]:
                found.append(process)
    return found


def stalled_job(folder):
    """The one running job, whose kernel is paused once it has saved a shard."""
    wait_until(lambda: shards_in(folder), 400)
    [job] = slurm("squeue --noheader --name lpakit --states RUNNING --format %i")
    for process in our_processes():
        if process.environ().get("SLURM_JOB_ID") == job and "ipykernel" in str(process.cmdline()):
            process.suspend()
    assert len(shards_in(folder)) < 205
    return job


def assert_measured(folder, model):
    want = GradientProbe(model, progress=False).measure(load_pairs()).cosine
    np.testing.assert_allclose(load_run(folder).results.cosine, want, atol=1e-5)


def test_it_listens_on_loopback_only_and_has_no_accounting():
    daemons = [each for each in our_processes() if each.name() in ("slurmctld", "slurmd")]
    sockets = [each for daemon in daemons for each in daemon.net_connections("tcp")]
    addresses = [each.laddr.ip for each in sockets if each.status == psutil.CONN_LISTEN]
    assert len(addresses) >= 2 and all(address.startswith("127.") for address in addresses)
    assert subprocess.run(["sacct"], capture_output=True).returncode


def test_two_workers_that_are_launched_from_inside_a_job(model, flags, tmp_path):
    # If a worker inherited this job's memory per CPU, its own srun would refuse to start.
    log = tmp_path / "launcher.log"
    inside = ["--job-name=launcher", "--ntasks=2", "--mem-per-cpu=8G", f"--output={log}"]
    command = [sys.executable, "-m", "lpakit", "run", "--workers", "2", *map(str, flags)]
    done = subprocess.run(
        ["sbatch", "--wait", *inside, "--wrap", shlex.join(command)],
        env=os.environ | {"SBATCH_JOB_NAME": "mine"},
        timeout=600,
    )
    assert done.returncode == 0, log.read_text()
    assert len(slurm("squeue --noheader --states all --name mine --format %i")) == 2
    assert len(list(tmp_path.glob("notebooks/experiment-*"))) == 2
    assert_measured(tmp_path, model)


def test_a_job_is_requeued_at_its_time_limit_and_keeps_its_shards(model, flags, tmp_path):
    launcher = start(*flags)
    job = stalled_job(tmp_path)
    before = shards_in(tmp_path)
    slurm(f"scontrol update JobId={job} TimeLimit=2")  # Slurm warns a job 90 s before its end
    wait_until(lambda: "Restarts=1" in slurm(f"scontrol show job {job}"))
    slurm(f"scontrol update JobId={job} TimeLimit=10")
    output, _ = launcher.communicate(timeout=600)
    assert launcher.returncode == 0, output
    assert before.items() < shards_in(tmp_path).items()
    assert_measured(tmp_path, model)


def test_a_killed_job_is_noticed(flags, tmp_path):
    launcher = start(*flags)
    slurm(f"scancel --signal KILL --full {stalled_job(tmp_path)}")
    output, _ = launcher.communicate(timeout=120)
    assert launcher.returncode == 1 and "A job was killed" in output, output
    assert not load_run(tmp_path, partial=True).complete


def test_a_stopped_launcher_cancels_its_job_and_a_wrong_option_is_named(flags):
    launcher = start(*flags, "begin=now+1hour")
    wait_until(lambda: slurm("squeue --noheader --states PENDING"))
    wait_until(lambda: list(flags[3].glob("logs/*_submitted.pkl")))
    launcher.terminate()
    assert launcher.wait(60) == 130 and not slurm("squeue --noheader --states PENDING")
    output, _ = start(*flags, "partition=absent").communicate(timeout=300)
    assert "not accepted" in output and "invalid partition" in output, output
