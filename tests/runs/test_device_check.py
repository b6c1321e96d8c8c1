"""The device check can fail. `make test-device` takes all its steps."""

import time
from concurrent.futures import ThreadPoolExecutor

import pytest

from benchmarks import device
from lpakit import GradientProbe


@pytest.fixture
def bench(tmp_path):
    return device.Bench("cpu", True, tmp_path, time.time())


@pytest.mark.parametrize("error", [3e-4, float("nan")])
def test_a_cosine_that_is_slightly_off_fails_its_step(error, bench, monkeypatch):
    measure = GradientProbe.measure

    def wrong(probe, pairs):
        results = measure(probe, pairs)
        return results.assign(cosine=results.cosine + error)

    monkeypatch.setattr(GradientProbe, "measure", wrong)
    with pytest.raises(AssertionError, match="measure with {} differs by"):
        device.probe_is_exact(bench, device.QWEN)


def passes(_):
    return "fine"


def fails(_):
    raise RuntimeError("no kernel image")


def test_a_failed_step_shows_its_error_and_the_others_still_run(bench, capsys, monkeypatch):
    monkeypatch.setattr(device, "ProcessPoolExecutor", lambda *_: ThreadPoolExecutor(1))
    monkeypatch.setattr(device, "take", lambda bench, step: step(bench))
    assert not device.check(bench, {"first": (fails,), "second": (passes,)})
    first, second = capsys.readouterr().out.splitlines()
    assert "FAILED" in first and "no kernel image" in first and "ok" in second and "fine" in second
