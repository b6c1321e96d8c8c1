"""Sharing GPUs and memory among workers. test_slurm.py has the tests on a real Slurm."""

import json
import subprocess
import sys
from dataclasses import replace
from types import SimpleNamespace

import pytest

from lpakit import SMALL, InputError, cli
from lpakit.errors import collected_notices
from lpakit.models import checkpoints, loading, memory
from lpakit.options import Options
from lpakit.runs import Settings, cluster, launch
from lpakit.runs.cluster import Cluster
from tests.models.test_loading import shaped_like
from tools.shapes import SHAPES

GB = 10**9


def gpus_that_report(free, monkeypatch):
    answer = json.dumps([{f"cuda:{n}": size for n, size in free.items()} or {"cpu": GB}, []])
    monkeypatch.setattr(
        "subprocess.run", lambda *_, **__: SimpleNamespace(returncode=0, stdout=answer)
    )
    return cluster.free_gpu_memory()


@pytest.mark.parametrize(
    ("chosen", "visible", "working", "want"),
    [
        (Cluster(), "2,5,7", [0, 1, 2], ["2", "5", "7"]),
        (Cluster(), "2,5,7", [0, 2], ["2", "7"]),
        (Cluster(), "GPU-ab, GPU-cd,-1,3", [0, 1], ["GPU-ab", "GPU-cd"]),
        (Cluster(), "", [], [""]),
        (Cluster(), None, [], [""]),
        (Cluster(), None, [0, 1], ["0", "1"]),
        (Cluster(workers=3), "2,5", [0, 1], ["2", "5", "2"]),
        (Cluster(gpus_per_worker=2), "0,1,2,3,4", range(5), ["0,1", "2,3"]),
        (Cluster(workers=2, slurm={}), "0", [0], [None, None]),
    ],
)
def test_gpu_assignment(chosen, visible, working, want, monkeypatch):
    monkeypatch.setenv("CUDA_VISIBLE_DEVICES", visible or "")
    if visible is None:
        monkeypatch.delenv("CUDA_VISIBLE_DEVICES")
    gpus = gpus_that_report(dict.fromkeys(working, GB), monkeypatch)
    assert chosen.assignments(list(gpus)) == want


@pytest.fixture(scope="module")
def folders(tmp_path_factory):
    names = {"4B": "Qwen/Qwen3-4B-Instruct-2507", "30B": "Qwen/Qwen3-30B-A3B-Instruct-2507"}
    return {size: shaped_like(name, tmp_path_factory.mktemp(size)) for size, name in names.items()}


@pytest.fixture(scope="module")
def shapes(folders):
    return {
        size: loading.survey(checkpoints.locate(folder), Options())[2]
        for size, folder in folders.items()
    }


@pytest.fixture
def node(monkeypatch):
    """256 GB of memory, and as much disk as `node.disk` says."""
    node = SimpleNamespace(disk=1000 * GB)
    monkeypatch.setattr(memory, "available", lambda device: {"cpu": 256 * GB}[device])
    monkeypatch.setattr("shutil.disk_usage", lambda _: SimpleNamespace(free=node.disk))
    return node


@pytest.mark.parametrize(
    ("size", "cards", "want"),
    [
        ("4B", 40, ["0", "1", "2", "3"]),
        ("30B", 40, ["0,1,2,3"]),
        ("30B", 80, ["0,1", "2,3"]),
        ("4B", 12, ["0,1", "2,3"]),
    ],
)
def test_a_worker_gets_the_fewest_gpus_that_hold_the_model(size, cards, want, shapes, node):
    plan = cluster.plan_workers(
        size, shapes[size], Settings(), Cluster(), dict.fromkeys("0123", cards * GB)
    )
    assert (
        plan.groups == want
        and not plan.layout.waiting
        and max(plan.layout.held.values()) <= cards * GB
    )


@pytest.mark.parametrize(
    ("size", "chosen", "free", "want", "left_out"),
    [
        ("4B", Cluster(), [1, 80, 80, 80], ["1", "2", "3"], "0"),
        ("4B", Cluster(), [80, 1, 80, 79], ["0", "2", "3"], "1"),
        ("4B", Cluster(), [80, 70, 60, 50], ["0", "1", "2", "3"], ""),
        ("4B", Cluster(workers=1), [1, 80], ["1"], "0"),
        ("4B", Cluster(gpus_per_worker=1), [80, 1, 2, 80], ["0", "3"], "12"),
        ("30B", Cluster(), [1, 80, 80, 80], ["1,2"], "0"),
        ("30B", Cluster(), [24, 24, 24, 20], ["0,1,2,3"], ""),
    ],
)
def test_a_busy_gpu_is_left_out_and_named(
    size, chosen, free, want, left_out, shapes, node, monkeypatch
):
    monkeypatch.delenv("CUDA_VISIBLE_DEVICES", raising=False)
    with collected_notices() as notices:
        gpus = gpus_that_report({n: size * GB for n, size in enumerate(free)}, monkeypatch)
        plan = cluster.plan_workers(size, shapes[size], Settings(), chosen, gpus)
    assert plan.groups == want
    assert sorted(text.split()[1] for text in notices) == list(left_out)


def test_a_node_whose_gpus_are_all_busy_is_refused(shapes, node):
    with pytest.raises(InputError, match="needs about"):
        cluster.plan_workers("4B", shapes["4B"], Settings(), Cluster(), {"0": GB, "1": GB})


def test_workers_share_the_hosts_memory_and_its_scratch_space(shapes, node):
    arguments = (
        "30B",
        shapes["30B"],
        Settings(),
        Cluster(gpus_per_worker=1),
        dict.fromkeys("0123", 40 * GB),
    )
    plan = cluster.plan_workers(*arguments)
    assert 190 * GB < 4 * plan.layout.waiting["cpu"] < 256 * GB and plan.layout.scratch > 20 * GB
    assert plan.host == 64 * GB
    node.disk = 3 * plan.layout.scratch
    with pytest.raises(InputError, match="LPAKIT_CACHE"):
        cluster.plan_workers(*arguments)


def test_the_plan_says_what_lies_where_without_opening_a_gpu(folders, node, monkeypatch, capsys):
    monkeypatch.setenv("CUDA_VISIBLE_DEVICES", "4,5,6,7")
    monkeypatch.setattr(launch, "free_gpu_memory", lambda: dict.fromkeys("4567", 80 * GB))
    monkeypatch.setattr("torch.cuda._lazy_init", lambda: pytest.fail("the launcher opened a GPU"))

    assert cli.main(["run", "--dry-run", "--model", folders["30B"]]) == 0
    plan = capsys.readouterr().out
    assert "on GPU 4" in plan and "on GPU 5" in plan and "Workers: 2 (GPU 4,5; GPU 6,7)" in plan


def test_a_cpu_job_that_slurm_would_kill_is_refused_before_the_queue(shapes, node):
    plan = cluster.plan_workers("30B", shapes["30B"], Settings(), Cluster(1, 0, {}), {})
    assert sum(plan.layout.held.values()) < 32 * 2**30 < plan.layout.waiting["disk"]
    with pytest.raises(InputError, match="needs about"):
        cluster.plan_workers("30B", shapes["30B"], Settings(), Cluster(1, 0, {"mem": "4000"}), {})


def test_what_slurm_is_asked_for_and_that_it_must_be_there(tmp_path, monkeypatch, capsys):
    asked = Cluster(1, 2, {"time": "1:30:00", "mem_per_cpu": "2G"}).sbatch
    assert (asked["time"], asked["gpus-per-node"]) == ("1:30:00", "2") and "mem" not in asked
    assert "gpus-per-node" not in Cluster(1, 2, {"gres": "gpu:a100:2"}).sbatch
    monkeypatch.setenv("PATH", str(tmp_path))
    assert cli.main(["run", "--slurm"]) == 1 and "login node" in capsys.readouterr().err


@pytest.mark.parametrize("name", [*SHAPES, SMALL, "distilbert/distilgpt2"])
def test_the_catalogues_counts_are_the_models_own(name, tmp_path):
    checkpoint = checkpoints.locate(shaped_like(name, tmp_path) if name in SHAPES else name)
    surveyed = loading.survey(checkpoint, Options())[-1]
    assert launch._shape(replace(checkpoint, name=name), Settings()) == replace(surveyed, active=1)


def test_a_dry_run_of_a_model_in_the_catalogue_imports_no_torch(tmp_path):
    program = (
        "import sys; from lpakit.cli import main; "
        "sys.exit(main(['run', '--dry-run', '--device', 'cpu']) or 'torch' in sys.modules)"
    )
    done = subprocess.run([sys.executable, "-c", program], cwd=tmp_path, capture_output=True)
    assert done.returncode == 0 and b"1.4 GB of memory on the CPU" in done.stdout, done
