"""The command line without its workers: plans, refusals, GPU assignment, Slurm scripts, and the course's copy."""

import sys

import pytest

from lpakit import InputError, cli
from lpakit.runs import workers
from lpakit.runs.workers import Cluster, Task
from tests.tiny import saved, tiny_model


@pytest.mark.parametrize(
    ("cluster", "visible", "want"),
    [
        (Cluster(), "2,5,7", ["2", "5", "7"]),
        (Cluster(), "GPU-ab, GPU-cd,-1,3", ["GPU-ab", "GPU-cd"]),
        (Cluster(), "", [""]),
        (Cluster(workers=3), "2,5", ["2", "5", "2"]),
        (Cluster(gpus_per_worker=2), "0,1,2,3,4", ["0,1", "2,3"]),
        (Cluster(workers=2, slurm={}), "0", [None, None]),
    ],
)
def test_gpu_assignment(cluster, visible, want, monkeypatch):
    monkeypatch.setenv("CUDA_VISIBLE_DEVICES", visible)
    assert cluster.assignments(workers.visible_gpus()) == want


@pytest.mark.parametrize(
    ("flags", "message"),
    [
        ("--workers 0", "whole number"),
        ("--gpus-per-worker 64", "are visible"),
        ("--memory-limit lots", "like 6GB"),
        ("--layers 99", "0 to 3"),
        ("--per-relation few", "whole number"),
        ("--data absent.csv", "no file or folder"),
        ("--data long.csv", "Row with id pair-2 ('far far far"),
        ("--paper", "Leave out --model"),
        ("--slurm gpu", "partition=gpu"),
    ],
)
def test_a_mistake_is_one_line_and_leaves_no_folder(flags, message, tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(tmp_path)
    (tmp_path / "long.csv").write_text(f"prompt,negation,target\na,not a,b\n{'far ' * 200},not a,b\n")
    model = saved(tiny_model(), tmp_path / "model")
    capsys.readouterr()
    assert cli.main(["run", "--model", model, *flags.split()]) == 1
    [line] = capsys.readouterr().err.splitlines()
    assert message in line and not (tmp_path / "results").exists()


def test_a_dry_run_of_the_paper_prints_the_plan_even_offline(tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr("huggingface_hub.constants.HF_HUB_OFFLINE", True)
    monkeypatch.setenv("CUDA_VISIBLE_DEVICES", "90,91,92,93")
    assert cli.main(["run", "--paper", "--dry-run", "--gpus-per-worker", "2"]) == 0
    plan = capsys.readouterr().out
    assert "Negated LAMA" in plan and "Workers: 2 (GPU 90,91; GPU 92,93)" in plan
    assert plan.count("of memory") == 3 and not list(tmp_path.iterdir())


@pytest.mark.skipif(sys.platform == "win32", reason="Slurm needs Unix")
def test_the_script_that_slurm_gets_and_its_cancellation(tmp_path, monkeypatch):
    for name, body in [
        ("sbatch", f'cp "$1" {tmp_path}/script; echo Submitted batch job 7'),
        ("scancel", f'echo "$@" > {tmp_path}/cancelled'),
        ("sacct", "echo 'JobID|State|NodeList'; echo '7|PENDING|'"),
        ("srun", ""),
    ]:
        (tmp_path / name).write_text(f"#!/bin/sh\n{body}\n")
        (tmp_path / name).chmod(0o755)
    cluster, tasks = Cluster(1, 2, {"partition": "big", "time": "30"}), [Task(tmp_path / "out.ipynb", {})]
    monkeypatch.setenv("PATH", str(tmp_path / "nowhere"))
    with pytest.raises(InputError, match="login node"), workers.started(tasks, cluster, tmp_path / "logs"):
        pass
    monkeypatch.setenv("PATH", f"{tmp_path}:/usr/bin:/bin")
    with workers.started(tasks, cluster, tmp_path / "logs") as [job]:
        assert not workers.check(job)
    script = (tmp_path / "script").read_text()
    for line in ("--partition=big", "--time=30", "--gpus-per-node=2"):
        assert script.count(line.partition("=")[0]) == script.count(f"#SBATCH {line}\n") == 1
    assert (tmp_path / "cancelled").read_text().strip() == "7"


def test_the_course_is_copied_but_never_over_edits(tmp_path):
    (tmp_path / "01_relation_algebra.ipynb").write_text("my work")
    cli.copy_course(tmp_path)
    assert len(list(tmp_path.glob("[01]*.ipynb"))) == 11
    assert (tmp_path / "01_relation_algebra.ipynb").read_text() == "my work"
