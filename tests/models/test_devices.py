"""Accelerators and memory limits, with stand-ins for the hardware and for the kernel's files."""

from types import SimpleNamespace

import pytest
import torch

from lpakit import InputError
from lpakit.errors import collected_notices
from lpakit.models import devices, memory

GB = 10**9
OLD_DRIVER = RuntimeError("The NVIDIA driver on your system is too old (found version 12040).")


@pytest.fixture
def machine(monkeypatch):
    """Gives torch accelerators. Each scales the trial's gradient, or raises an error."""

    def install(accelerators):
        def trial(device):
            if isinstance(factor := accelerators.get(device, 1), Exception):
                raise factor
            return [torch.ones(3), torch.ones(3) * factor]

        monkeypatch.setattr(
            torch.cuda, "device_count", lambda: sum("cuda" in name for name in accelerators)
        )
        monkeypatch.setattr(torch.backends.mps, "is_available", lambda: "mps" in accelerators)
        monkeypatch.setattr(devices, "_trial", trial)
        monkeypatch.setattr(devices, "fault", devices.fault.__wrapped__)

    monkeypatch.delenv("CUDA_VISIBLE_DEVICES", raising=False)
    return install


@pytest.mark.parametrize(
    ("accelerators", "want", "said"),
    [
        ({"cuda:0": 1, "cuda:1": 1.001}, ["cuda:0", "cuda:1"], ""),
        ({"mps": 1}, ["mps"], ""),
        ({}, ["cpu"], ""),
        ({"cuda:0": OLD_DRIVER}, ["cpu"], "too old"),
        (
            {"cuda:0": RuntimeError("no kernel image is available"), "cuda:1": 1},
            ["cuda:1"],
            "no kernel image",
        ),
        ({"mps": 1.1}, ["cpu"], "other results"),
        ({"mps": float("nan")}, ["cpu"], "other results"),
    ],
)
def test_only_a_device_that_agrees_with_the_cpu_is_chosen(accelerators, want, said, machine):
    machine(accelerators)
    with collected_notices() as notices:
        assert devices.choose("auto") == want
    assert [said in notice for notice in notices] == [True] * bool(said)
    with pytest.raises(InputError, match="no device 'cuda:7'"):
        devices.choose("cuda:7")
    if said:
        with pytest.raises(InputError, match=said):
            devices.choose(min(accelerators))


def test_a_job_that_holds_a_gpu_which_torch_cannot_see_is_told(machine, monkeypatch):
    machine({})
    monkeypatch.setenv("CUDA_VISIBLE_DEVICES", "0")
    with pytest.warns(UserWarning, match="holds a GPU.*Computing on cpu"):
        assert devices.choose("auto") == ["cpu"]


@pytest.mark.skipif(torch.cuda.is_available(), reason="needs a machine without CUDA")
def test_the_real_trial_passes_the_cpu_and_fails_a_gpu_that_is_only_counted():
    assert devices.fault("cpu:0") is None and "does not work" in devices.fault("cuda:0")


def test_the_trial_fails_a_device_that_misreads_the_mask_of_a_short_batch(monkeypatch):
    attend, trial = torch.nn.functional.scaled_dot_product_attention, devices._trial

    def first_rows_mask(q, k, v, mask, **others):
        return attend(q, k, v, mask[:1] if q.shape[2] <= 8 else mask, **others)

    def on(device):
        with monkeypatch.context() as patch:
            if device == "mps":
                patch.setattr(devices.F, "scaled_dot_product_attention", first_rows_mask)
            return trial("cpu")

    monkeypatch.setattr(devices, "_trial", on)
    assert "other results" in devices.fault.__wrapped__("mps")


def version_1(limit, used, cached):
    stat = f"rss 1\ntotal_inactive_file {cached}\ntotal_active_file 0"
    return {"limit_in_bytes": limit, "usage_in_bytes": used, "stat": stat}


def version_2(limit, used, cached):
    return {"max": limit, "current": used, "stat": f"anon 1\ninactive_file 0\nactive_file {cached}"}


@pytest.mark.parametrize(
    ("membership", "groups", "want"),
    [
        (
            "0::/slurm/job/step",
            {"slurm/job": version_2(32 * GB, GB, 0), "slurm/job/step": {"max": "max"}},
            31,
        ),
        (
            "4:memory:/slurm/job\n1:cpu:/",
            {"memory/slurm/job": version_1(32 * GB, 9 * GB, 7 * GB)},
            30,
        ),
        (
            "0::/",
            {".": version_2(4 * GB, 4 * GB, GB)},
            1,
        ),  # a container in which another kernel holds 3 GB
        (
            "4:memory:/docker/abc",
            {"memory": version_1(4 * GB, GB, 0)},
            3,
        ),  # its own group is mounted as the root
        ("0::/user", {"user": version_2("max", GB, 0)}, 200),
    ],
)
def test_the_tightest_control_group_limits_the_memory(
    membership, groups, want, tmp_path, monkeypatch
):
    (tmp_path / "cgroup").write_text(membership)
    for group, files in groups.items():
        (tmp_path / group).mkdir(parents=True, exist_ok=True)
        for name, content in files.items():
            (tmp_path / group / f"memory.{name}").write_text(f"{content}\n")
    monkeypatch.setattr(memory, "MEMBERSHIPS", tmp_path / "cgroup")
    monkeypatch.setattr(memory, "CGROUPS", tmp_path)
    monkeypatch.setattr("psutil.virtual_memory", lambda: SimpleNamespace(available=200 * GB))
    monkeypatch.delenv("SLURM_MEM_PER_NODE", raising=False)
    assert memory.available("cpu") == want * GB
    monkeypatch.setenv(
        "SLURM_MEM_PER_NODE", "900"
    )  # where Slurm enforces its limit without control groups
    assert memory.available("cpu") < 900 * 2**20
