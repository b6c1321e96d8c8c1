"""Real runs of a tiny model: worker processes, kills and resumes, and the folder that they leave."""

import json
import os
import shutil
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

from lpakit import GradientProbe, InputError, add_controls, load_pairs, load_run
from lpakit.paths import NOTEBOOKS
from lpakit.runs import experiment
from lpakit.runs.settings import Settings
from lpakit.runs.shards import Shards
from tests.tiny import saved, tiny_model

unix = pytest.mark.skipif(sys.platform == "win32", reason="several workers need Unix")
STORED = Path(__file__).parent / "stored_runs"


@pytest.fixture(scope="module")
def model(tmp_path_factory):
    return saved(tiny_model(), tmp_path_factory.mktemp("tiny"))


def start(*arguments, **environment):
    command = [sys.executable, "-m", "lpakit", "run", *map(str, arguments)]
    pipes = {"stdout": subprocess.PIPE, "stderr": subprocess.STDOUT, "text": True}
    return psutil.Popen(command, env=os.environ | environment, start_new_session=True, **pipes)


def wait_until(condition, seconds=180):
    deadline = time.monotonic() + seconds
    while not condition():
        assert time.monotonic() < deadline
        time.sleep(0.02)


def shards_in(folder):
    return {path.name: path.stat().st_mtime_ns for path in folder.glob("shards/*.parquet")}


def contents(folder):
    return {
        path: (path.stat().st_mtime_ns, path.read_bytes()) for path in folder.rglob("*") if path.is_file()
    }


def is_gone(process):
    try:
        return not process.is_running() or process.status() == psutil.STATUS_ZOMBIE
    except psutil.NoSuchProcess:
        return True


@unix
def test_a_run_survives_ctrl_c_a_killed_worker_and_a_killed_launcher(model, tmp_path):
    arguments = ["--model", model, "--out", tmp_path, "--shard-size", 1]

    def ctrl_c(launcher):
        with (
            pytest.raises(InputError, match="Another run is using"),
            experiment.claimed(tmp_path, None, record()),
        ):
            pass
        os.killpg(launcher.pid, signal.SIGINT)

    def record():
        return json.loads((tmp_path / "run.json").read_text())

    def kill_worker(launcher):
        launcher.children()[0].children()[0].kill()

    finished = {}
    for stop, workers, said in [
        (ctrl_c, 2, "resumes"),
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
        assert not (tmp_path / "results.parquet").exists() and not (tmp_path / "report.html").exists()
        with pytest.raises(InputError, match="unfinished"):
            load_run(tmp_path)
        partial = load_run(tmp_path, partial=True)
        assert not partial.complete and len(partial.results) == len(finished) < 410

    launcher = start(*arguments)
    output, _ = launcher.communicate(timeout=300)
    assert launcher.returncode == 0 and "410/410" in output, output
    assert finished.items() < shards_in(tmp_path).items()
    want = GradientProbe(model).measure(load_pairs()).assign(model=model)
    pd.testing.assert_frame_equal(load_run(tmp_path).results, want, atol=1e-5)


@unix
def test_two_models_on_assigned_gpus_with_controls_and_hostile_text(model, tmp_path):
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
    launcher = start("--model", model, "--model", other, *flags, CUDA_VISIBLE_DEVICES="91,93")
    output, _ = launcher.communicate(timeout=300)
    assert launcher.returncode == 0 and "Controls not built" in output, output

    run = load_run(out)
    assert [worker["cuda_visible_devices"] for worker in run.record["hardware"]] == ["91", "93"] * 2
    with pytest.warns(UserWarning):
        table = add_controls(pairs)
    for name in (model, other):
        found = run.results[run.results.model == name]
        np.testing.assert_allclose(found.cosine, GradientProbe(name).measure(table).cosine, atol=1e-5)
    assert pd.read_csv(out / "results.csv").target[0] == "'=1+1" and run.results.target[0] == "=1+1"
    page = (out / "report.html").read_text(encoding="utf-8").partition("<body>")[2]
    assert "<script>alert" not in page and "<script>r" not in page and " src=" not in page
    assert "other model" in page and "<h2>Controls" in page and page.count("Plotly.newPlot") == 5
    assert len(list(out.glob("notebooks/*.ipynb"))) == 5


def papermill(tmp_path, **parameters):
    flags = [part for name, value in parameters.items() for part in ("-p", name, str(value))]
    command = [sys.executable, "-m", "papermill", NOTEBOOKS / "experiment.ipynb", "out.ipynb", *flags]
    return subprocess.run(command, cwd=tmp_path, capture_output=True, text=True)


def test_plain_papermill_writes_the_run_folder_and_refuses_a_mistyped_parameter(model, tmp_path):
    refused = papermill(tmp_path, modle=model)
    assert (
        refused.returncode and "Did you mean model?" in refused.stderr and not (tmp_path / "results").exists()
    )
    done = papermill(tmp_path, model=model, data="converse", out=2024, tied_head="shared", seed=3)
    assert done.returncode == 0, done.stderr
    run = load_run(tmp_path / "2024")
    assert len(run.results) == 60 and (tmp_path / "2024" / "report.html").exists()
    assert (run.record["options"]["tied_head"], run.record["seed"]) == ("shared", 3)
    assert run.record["models"][0]["fingerprint"] and len(run.record["data"]["sha256"]) == 64
    assert run.record["versions"]["torch"] and run.record["hardware"][0]["devices"]


def test_the_notebooks_parameters_are_the_settings():
    cells = nbformat.read(NOTEBOOKS / "experiment.ipynb", 4).cells
    parameters = {}
    exec(next(cell.source for cell in cells if "parameters" in cell.metadata.get("tags", [])), {}, parameters)
    assert parameters == vars(Settings()) | {"shards": None}


def test_a_failed_workers_own_error_reaches_the_terminal(tmp_path):
    broken = saved(tiny_model(), tmp_path / "model")
    Path(broken, "model.safetensors").write_bytes(b"cut short")
    launcher = start("--model", broken, "--out", tmp_path / "out")
    output, _ = launcher.communicate(timeout=300)
    assert launcher.returncode == 1 and "Cannot load the model" in output and "header" in output, output
    assert "Traceback" not in output


def test_a_full_disk_leaves_no_half_written_shard(model, tmp_path, monkeypatch):
    pairs, record = experiment.prepare(Settings(model=model), [])
    with experiment.claimed(tmp_path, pairs, record):
        shards, probe = Shards(tmp_path, model), GradientProbe(model)
        shards.measure(0, probe, pairs)

        def full(_):
            raise OSError(28, "No space left on device")

        monkeypatch.setattr(os, "fsync", full)
        with pytest.raises(InputError, match="No space left"):
            shards.measure(1, probe, pairs)
    assert len(list((tmp_path / "shards").iterdir())) == 1 and shards.pending() == [1, 2, 3, 4, 5, 6]


@pytest.mark.parametrize(
    ("change", "named"),
    [({"tied_head": "shared"}, "tied_head"), ({"per_relation": 2}, "data"), ({"model": "gpt2"}, "models")],
)
def test_another_configurations_folder_is_refused_and_untouched(model, change, named, tmp_path):
    with experiment.claimed(tmp_path, *experiment.prepare(Settings(model=model), [])):
        pass
    before = contents(tmp_path)
    other = experiment.prepare(Settings(**{"model": model} | change), [])
    with pytest.raises(InputError, match=f"differs in {named}"), experiment.claimed(tmp_path, *other):
        pass
    assert contents(tmp_path) == before
    with experiment.claimed(tmp_path, *experiment.prepare(Settings(model=model, batch_tokens=9), [])):
        pass


def test_a_users_own_results_are_not_overwritten(model, tmp_path):
    (tmp_path / "results.csv").write_text("mine")
    run = experiment.prepare(Settings(model=model), [])
    with pytest.raises(InputError, match="no part of a run"), experiment.claimed(tmp_path, *run):
        pass
    assert [path.name for path in tmp_path.iterdir()] == ["results.csv"]


def test_columns_that_the_results_would_replace_are_named(model, tmp_path):
    pairs = load_pairs()[:1]
    GradientProbe(model).measure(pairs).assign(model="mine").to_csv(tmp_path / "old.csv", index=False)
    table, record = experiment.prepare(Settings(model=model, data=tmp_path / "old.csv"), [])
    assert all(name in record["notices"][0] for name in set(table) - set(pairs)) and table.model[0] == "mine"


def test_a_stored_run_of_format_1_opens_and_reports(tmp_path):
    folder = shutil.copytree(STORED / "format_1", tmp_path / "run")
    run = load_run(folder)
    assert run.complete and run.record["models"][0]["name"] == "HuggingFaceTB/SmolLM2-135M-Instruct"
    spreadsheet = pd.read_csv(folder / "results.csv", dtype={"id": str})
    pd.testing.assert_frame_equal(run.results, spreadsheet, check_dtype=False)
    experiment.finish(folder)
    pd.testing.assert_frame_equal(load_run(folder).results, run.results, check_dtype=False)
    assert f"{run.results.cosine[run.results.condition == 'negation'].mean():.3f}" in (
        folder / "report.html"
    ).read_text("utf-8")
    (folder / "run.json").write_text(json.dumps(run.record | {"format_version": 2}))
    with pytest.raises(InputError, match="Upgrade"):
        load_run(folder)
