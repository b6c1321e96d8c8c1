"""Real runs of a tiny model: worker processes, kills and resumes, and the folder they leave."""

import json
import os
import signal
import subprocess
import sys
import time
from pathlib import Path

import nbformat
import numpy as np
import pandas as pd
import psutil
import pytest

from lpakit import GradientProbe, InputError, add_controls, cli, load_pairs, load_run
from lpakit.paths import NOTEBOOKS
from lpakit.runs import experiment, launch
from tests.tiny import saved, tiny_model

unix = pytest.mark.skipif(sys.platform == "win32", reason="sends signals")


@pytest.fixture(scope="module")
def model(tmp_path_factory):
    return saved(tiny_model(), tmp_path_factory.mktemp("tiny"))


def start(*arguments, **environment):
    command = [sys.executable, "-m", "lpakit", "run", *map(str, arguments)]
    pipes = {"stdout": subprocess.PIPE, "stderr": subprocess.STDOUT, "text": True}
    if (
        sys.platform != "win32"
    ):  # tests that run in the background would pass on their deafness to Ctrl-C
        pipes["preexec_fn"] = lambda: signal.signal(signal.SIGINT, signal.SIG_DFL)
    return psutil.Popen(command, env=os.environ | environment, start_new_session=True, **pipes)


def wait_until(condition, seconds=180):
    deadline = time.monotonic() + seconds
    while not condition():
        assert time.monotonic() < deadline
        time.sleep(0.02)


def shards_in(folder):
    return {path.name: path.stat().st_mtime_ns for path in folder.glob("shards/*.parquet")}


def is_gone(process):
    try:
        return not process.is_running() or process.status() == psutil.STATUS_ZOMBIE
    except psutil.NoSuchProcess:
        return True


@unix
def test_a_run_survives_ctrl_c_a_killed_worker_and_a_killed_launcher(model, tmp_path):
    arguments = ["--model", model, "--out", tmp_path, "--shard-size", 2]

    def ctrl_c(launcher):
        with (
            pytest.raises(InputError, match="Another run.* is using"),
            experiment.claimed(tmp_path, None, record()),
        ):
            pass
        os.killpg(launcher.pid, signal.SIGINT)

    def record():
        return json.loads((tmp_path / "run.json").read_text())

    def kill_worker(launcher):
        launcher.children()[0].kill()

    finished = {}
    for stop, workers, said in [
        (ctrl_c, 1, "resumes"),
        (kill_worker, 2, "was killed"),
        (psutil.Popen.kill, 2, ""),
    ]:
        launcher = start(*arguments, "--workers", workers)
        wait_until(lambda: len(shards_in(tmp_path)) > len(finished) + 2)  # noqa: B023
        family = launcher.children(recursive=True)
        stop(launcher)
        output, _ = launcher.communicate(timeout=120)
        assert launcher.returncode != 0 and said in output and "Traceback" not in output, output
        wait_until(lambda: all(map(is_gone, family)), 10)  # noqa: B023
        assert finished.items() < shards_in(tmp_path).items()
        finished = shards_in(tmp_path)
        assert (
            not (tmp_path / "results.parquet").exists() and not (tmp_path / "report.html").exists()
        )
        with pytest.raises(InputError, match="unfinished"):
            load_run(tmp_path)
        partial = load_run(tmp_path, partial=True)
        assert not partial.complete and len(partial.results) == 2 * len(finished) < 410

    launcher = start(*arguments)
    output, _ = launcher.communicate(timeout=300)
    assert launcher.returncode == 0 and "410/410" in output, output
    assert finished.items() < shards_in(tmp_path).items()
    want = GradientProbe(model).measure(load_pairs()).assign(model=model)
    pd.testing.assert_frame_equal(load_run(tmp_path).results, want, atol=1e-5)


def test_two_models_on_assigned_gpus_with_controls_and_hostile_text(
    model, tmp_path, monkeypatch, capsys
):
    other = saved(tiny_model("gpt2"), tmp_path / "other model")
    pairs = load_pairs()[::8].reset_index(drop=True)
    pairs.loc[0, ["relation", "prompt", "target"]] = [
        "<script>r</script>",
        "<script>alert(1)</script> is",
        "=1+1",
    ]
    pairs.to_csv(tmp_path / "facts.csv", index=False)
    out = tmp_path / "out"
    flags = ["--data", tmp_path / "facts.csv", "--out", out, "--controls", "--shard-size", 200]
    monkeypatch.setenv("CUDA_VISIBLE_DEVICES", "91,93")
    monkeypatch.setattr(launch, "free_gpu_memory", lambda: {"91": 10**10, "93": 10**10})
    assert cli.main(["run", "--model", model, "--model", other, *map(str, flags)]) == 0
    output = capsys.readouterr().err
    assert "Controls not built" in output and "holds a GPU" in output

    run = load_run(out)
    assert [worker["cuda_visible_devices"] for worker in run.record["hardware"]] == ["91", "93"] * 2
    with pytest.warns(UserWarning):
        table = add_controls(pairs)
    for name in (model, other):
        found = run.results[run.results.model == name]
        np.testing.assert_allclose(
            found.cosine, GradientProbe(name).measure(table).cosine, atol=1e-5
        )
    assert pd.read_csv(out / "results.csv").target[0] == "'=1+1" and run.results.target[0] == "=1+1"
    page = (out / "report.html").read_text(encoding="utf-8").rpartition("<body>")[2]
    assert "<script>alert" not in page and "<script>r" not in page and " src=" not in page
    assert "other model" in page and "Controls" in page and "all models: about" in output
    assert len(list(out.glob("notebooks/*.ipynb"))) == 5


def test_plain_papermill_writes_the_run_folder_and_refuses_a_mistyped_parameter(model, tmp_path):
    def papermill(*raw, **parameters):
        flags = [part for name, value in parameters.items() for part in ("-p", name, str(value))]
        command = [
            sys.executable,
            "-m",
            "papermill",
            NOTEBOOKS / "experiment.ipynb",
            "out.ipynb",
            *flags,
            *raw,
        ]
        return subprocess.run(command, cwd=tmp_path, capture_output=True, text=True)

    refused = papermill(modle=model)
    assert (
        refused.returncode
        and "Did you mean model?" in refused.stderr
        and not (tmp_path / "results").exists()
    )
    assert "with -r in place of -p" in papermill(model=model, out="2024.10").stderr
    done = papermill(
        "-r", "out", "2024.10", model=model, data="converse", tied_head="shared", seed=3
    )
    assert done.returncode == 0, done.stderr
    run = load_run(tmp_path / "2024.10")
    assert len(run.results) == 60 and (tmp_path / "2024.10" / "report.html").exists()
    assert (run.record["options"]["tied_head"], run.record["seed"]) == ("shared", 3)
    assert run.record["models"][0]["fingerprint"] and len(run.record["data"]["sha256"]) == 64
    assert run.record["versions"]["torch"] and run.record["hardware"][0]["devices"]


def test_one_worker_runs_this_python_heeds_the_options_and_keeps_the_users_files(model, tmp_path):
    out = tmp_path / "run {0} {model}"
    mine = {
        out / name: name
        for name in ("notebooks/report.ipynb", ".thesis.docx.part", ".lock", "logs/a")
    }
    spec = {
        "argv": ["no-such-python", "{connection_file}"],
        "display_name": "Other",
        "language": "python",
    }
    mine[tmp_path / "kernels/python3/kernel.json"] = json.dumps(spec)
    texts = list(load_pairs().prompt[::10])
    mine[tmp_path / "corpus.txt"] = "\n".join(texts)
    for path, text in mine.items():
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_text(text)
    flags = [
        "--modules",
        "mlp",
        "--no-head",
        "--layers",
        "1,2",
        "--separator",
        r"\n",
        "--data",
        "converse",
    ]
    flags += ["--metric", "whitened", "--corpus", tmp_path / "corpus.txt", "--damping", 0.5]
    launcher = start("--model", model, "--out", out, *flags, JUPYTER_PATH=str(tmp_path))
    output, _ = launcher.communicate(timeout=300)
    assert launcher.returncode == 0 and "60/60" in output and "Warning" not in output, output
    assert all(path.read_text() == text for path, text in mine.items())
    for name in ("experiment", "report.new"):
        assert (
            nbformat.read(out / f"notebooks/{name}.ipynb", 4).metadata.papermill.exception is None
        )

    options = {
        "modules": "mlp",
        "head": False,
        "layers": [1, 2],
        "separator": "\n",
        "metric": "whitened",
    }
    want = GradientProbe(model, corpus=texts, damping=0.5, **options).measure(
        load_pairs("converse")
    )
    run = load_run(out)
    np.testing.assert_allclose(run.results.cosine, want.cosine, atol=1e-5)
    assert run.record["options"].items() >= (options | {"modules": ["mlp"], "damping": 0.5}).items()
    assert run.record["corpus"] == texts and (out / "report.html").exists()


def test_a_failed_workers_own_error_reaches_the_terminal(tmp_path):
    broken = saved(tiny_model(), tmp_path / "model")
    Path(broken, "model.safetensors").write_bytes(b"cut short")
    launcher = start("--model", broken, "--out", tmp_path / "out")
    output, _ = launcher.communicate(timeout=300)
    assert launcher.returncode == 1 and "Cannot load the model" in output and "header" in output, (
        output
    )
    assert "Traceback" not in output
