"""The second promise: what users stored opens whole. Each folder was written by its commit."""

import json
import shutil
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
import torch

from lpakit import GradientProbe, compare, exercises, load_run
from lpakit.editing import load_update
from lpakit.views import TrackExercise

STORED = Path(__file__).parents[1] / "stored_runs"
RELEASED = STORED / "053ca84"
ANSWERS = json.loads((RELEASED / "answers.json").read_text("utf-8"))


@pytest.mark.parametrize("folder", ["format_1", "d087b8b", "053ca84/run"])
def test_a_run_folder_opens_whole(folder):
    run = load_run(STORED / folder)
    written = pd.read_csv(STORED / folder / "results.csv", dtype={"id": str})
    filled = run.results.replace("", np.nan)
    pd.testing.assert_frame_equal(filled, written, check_dtype=False)
    assert run.record["status"] == "complete"


def test_a_saved_update_loads_on_its_base():
    probe = GradientProbe(RELEASED / "model", progress=False)
    update = load_update(probe, RELEASED / "update.safetensors")
    wanted = {"model.layers.1.mlp.down_proj.weight": torch.arange(256.0).sin().view(16, 16) / 4}
    torch.testing.assert_close(dict(update), wanted)


@pytest.mark.filterwarnings("ignore:Controls not built")
def test_a_comparison_is_measured_today_as_it_was_then():
    then = pd.read_parquet(RELEASED / "comparison" / "ripples.parquet")
    today = compare(RELEASED / "model", RELEASED / "update.safetensors", RELEASED / "facts.csv")
    pd.testing.assert_frame_equal(today[list(then)], then, check_dtype=False, atol=1e-5)


@pytest.mark.skipif(not shutil.which("chromium"), reason="an export needs a browser")
def test_a_comparison_folder_is_exported(tmp_path):
    from lpakit.reports.export import export

    shutil.copytree(RELEASED / "comparison", tmp_path / "comparison")
    written = export(tmp_path / "comparison", tmp_path / "paper")
    tables = "".join(path.read_text("utf-8") for path in written if path.suffix == ".tex")
    assert {".pdf", ".tex"} <= {path.suffix for path in written} and "0.17" in tables


def test_saved_answers_run_and_each_exercise_that_remains_uses_its_own(
    tmp_path, monkeypatch, capsys
):
    monkeypatch.chdir(tmp_path)
    Path("my_answers").mkdir()
    for name, source in ANSWERS.items():
        Path("my_answers", name).write_text(source, "utf-8")
        scope = {}
        exec(source, scope)
        assert callable(scope["answer"])
    modules = [getattr(exercises, name) for name in exercises.__all__]
    things = [thing for module in modules for thing in vars(module).values()]
    tracked = [thing for thing in things if isinstance(thing, TrackExercise)]
    remaining = [exercise for exercise in tracked if f"{exercise.name}.py" in ANSWERS]
    assert len(remaining) >= 8
    for exercise in remaining:
        exercise._passed.clear()
        exercise.use()
        assert f"Using your {exercise.name}, from" in capsys.readouterr().out
