"""The command line without its workers: plans, refusals, and the learner's course."""

import io
import json
import sys
from contextlib import redirect_stdout
from dataclasses import fields
from pathlib import Path

import nbformat
import pytest

from lpakit import cli
from lpakit.course import learner
from lpakit.models import checkpoints, loading
from lpakit.options import Options
from lpakit.paths import NOTEBOOKS
from lpakit.runs import Settings, launch
from tests.tiny import saved, tiny_model


@pytest.mark.parametrize(
    ("flags", "message"),
    [
        ("--workers 0", "whole number"),
        ("--gpus-per-worker 64", "are visible"),
        ("--memory-limit lots", "like 6GB"),
        ("--layers 99", "0 to 3"),
        ("--modules mpl", "mlp.down_proj"),
        ("--revision v2", "is a folder"),
        ("--model model/model.safetensors", "is a file. Give the folder"),
        ("--per-relation few", "whole number"),
        ("--data absent.csv", "no file or folder"),
        ("--data long.csv", "Row with id pair-2 ('far far far"),
        ("--paper", "Leave out --model"),
        ("--slurm gpu", "partition=gpu"),
    ],
)
def test_a_mistake_is_one_line_and_leaves_no_folder(flags, message, tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(tmp_path)
    (tmp_path / "long.csv").write_text(
        f"prompt,negation,target\na,not a,b\n{'far ' * 200},not a,b\n"
    )
    model = saved(tiny_model(), tmp_path / "model")
    capsys.readouterr()
    # With several workers the checks run in this process, which has torch already.
    assert cli.main(["run", "--model", model, "--workers", "2", *flags.split()]) == 1
    [line] = capsys.readouterr().err.splitlines()
    assert message in line and not (tmp_path / "results").exists()


def test_every_setting_is_a_flag(capsys):
    with pytest.raises(SystemExit):
        cli.main(["run", "--help"])
    shown = capsys.readouterr().out
    assert all(f"--{field.name.replace('_', '-')}" in shown for field in fields(Settings))


def test_a_dry_run_of_the_paper_prints_the_plan_even_offline(tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr("huggingface_hub.constants.HF_HUB_OFFLINE", True)
    monkeypatch.setenv("CUDA_VISIBLE_DEVICES", "90,91,92,93")
    monkeypatch.setattr(
        launch, "free_gpu_memory", lambda: dict.fromkeys(["90", "91", "92", "93"], 80 * 10**9)
    )
    assert cli.main(["run", "--paper", "--dry-run", "--gpus-per-worker", "2"]) == 0
    plan = capsys.readouterr().out
    assert "Negated LAMA" in plan and "Workers: 2 (GPU 90,91; GPU 92,93)" in plan
    assert plan.count("of memory") == 3 and not list(tmp_path.iterdir())


def test_a_dry_run_reads_no_weights(tmp_path, capsys):
    folder = saved(tiny_model(), tmp_path)
    (tmp_path / "model.safetensors").write_bytes(b"")
    assert cli.main(["run", "--dry-run", "--device", "cpu", "--model", folder]) == 0
    plan = capsys.readouterr().out
    assert "410 pairs" in plan and "of memory" in plan


@pytest.mark.parametrize("kind", ["qwen3", "gpt2", "gpt_neox"])
def test_a_checkpoints_configuration_gives_the_models_own_shape(kind, tmp_path):
    model = tiny_model(kind, tied=kind != "gpt_neox")
    *_, shape = loading.survey(checkpoints.locate(saved(model, tmp_path)), Options(layers=1))
    assert sum(shape.blocks) + shape.rest == model.num_parameters() and shape.frozen == 1


@pytest.mark.parametrize(
    ("words", "folder", "passed"),
    [
        ("--port 8899", "lpakit-course", ["--port", "8899", "--ServerApp.ip=127.0.0.1"]),
        ("--no-browser mine --ip 127.0.0.2", "mine", ["--no-browser", "--ip", "127.0.0.2"]),
        ("--ServerApp.ip=localhost --notebook-dir mine", "mine", ["--ServerApp.ip=localhost"]),
    ],
)
def test_jupyters_flags_are_told_from_the_folder(words, folder, passed, tmp_path, monkeypatch):
    ServerApp = pytest.importorskip("jupyter_server.serverapp").ServerApp
    monkeypatch.chdir(tmp_path)
    launched = []
    monkeypatch.setattr("jupyterlab.labapp.LabApp.launch_instance", launched.extend)
    assert cli.main(["lab", *words.split()]) == 0
    assert [path.name for path in tmp_path.iterdir()] == [folder]
    assert set(passed) <= set(launched)
    server = ServerApp()
    server.parse_command_line(launched)  # it refuses a flag that is given twice
    assert Path(server.root_dir) == tmp_path / folder and not server.extra_args
    assert sum("ip" in flag.partition("=")[0] for flag in launched) == 1
    assert {path.name for path in (tmp_path / folder).glob("*.md")} == {
        path.name for path in NOTEBOOKS.glob("*.md")
    }
    copied = {path.relative_to(tmp_path / folder) for path in (tmp_path / folder).rglob("*.ipynb")}
    assert copied == {
        path.relative_to(NOTEBOOKS)
        for path in NOTEBOOKS.rglob("[!.]*.ipynb")
        if "checkpoint" not in path.name
    }


def test_without_jupyterlab_the_command_says_how_to_install_it(tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setitem(sys.modules, "jupyterlab.labapp", None)
    assert cli.main(["lab"]) == 1 and "pip install jupyterlab" in capsys.readouterr().err
    assert not list(tmp_path.iterdir())


def test_the_glossary_is_copied_with_the_lessons(tmp_path, monkeypatch):
    monkeypatch.setattr(learner, "NOTEBOOKS", tmp_path)
    (tmp_path / "glossary.md").write_text("# Glossary")
    learner.copy_course(tmp_path / "mine")
    assert (tmp_path / "mine" / "glossary.md").read_text() == "# Glossary"


def write(path, *sources, ran=False):
    cells = [
        nbformat.v4.new_code_cell(source, execution_count=7 if ran else None) for source in sources
    ]
    path.parent.mkdir(parents=True, exist_ok=True)
    nbformat.write(nbformat.v4.new_notebook(cells=cells, metadata={"ran": ran}), path)


def sources(folder):
    return {
        path.relative_to(folder).as_posix(): "".join(
            json.loads(path.read_bytes())["cells"][0]["source"]
        )
        for path in folder.rglob("*.ipynb")
    }


@pytest.mark.filterwarnings("ignore:.*may hold your work")
def test_unchanged_lessons_are_updated_and_changed_ones_get_the_new_version_beside_them(
    tmp_path, monkeypatch
):
    kit, mine = tmp_path / "kit", tmp_path / "mine"
    monkeypatch.setattr(learner, "NOTEBOOKS", kit)

    def release(version):
        for name in ("ran", "changed", "extras/side"):
            write(kit / f"{name}.ipynb", version)
        learner.copy_course(mine)

    release("1")
    write(mine / "ran.ipynb", "1\n", "", ran=True)
    write(mine / "changed.ipynb", "my answer")
    release("1")
    assert sources(mine) == {
        "ran.ipynb": "1\n",
        "changed.ipynb": "my answer",
        "extras/side.ipynb": "1",
    }
    for version in "223":
        release(version)
        want = dict.fromkeys(["ran.ipynb", "changed.new.ipynb", "extras/side.ipynb"], version)
        assert sources(mine) == want | {"changed.ipynb": "my answer"}
    write(mine / "changed.new.ipynb", "my second answer")
    release("4")
    assert [sources(mine)[f"changed{end}.ipynb"] for end in ("", ".new", ".new2")] == [
        "my answer",
        "my second answer",
        "4",
    ]


@pytest.mark.parametrize("screen", [io.StringIO(), io.TextIOWrapper(io.BytesIO(), "ascii")])
def test_compare_and_export_get_their_arguments(screen, tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(tmp_path)
    edited = tiny_model()
    edited.model.layers[1].mlp.down_proj.weight.data *= 1.1
    models = [saved(tiny_model(), "base"), saved(edited, "edited")]
    (tmp_path / "facts.csv").write_text(
        "prompt,negated_prompt,target\nPlato wrote in,Plato did not write in,Greek"
    )
    flags = ["--data", "facts.csv", "--out", "found", "--prompt-format", "plain"]
    with redirect_stdout(screen):
        assert cli.main(["compare", *models, *flags]) == 0
    screen.seek(0)
    assert "report.html" in screen.read() and (tmp_path / "found" / "report.html").exists()
    assert cli.main(["export", "absent"]) == 1 and "has no run.json" in capsys.readouterr().err
    monkeypatch.setattr("lpakit.reports.export.export", lambda run, out: [f"{out}/{run}.tex"])
    assert (
        cli.main(["export", "run", "--out", "paper"]) == 0
        and capsys.readouterr().out == "paper/run.tex\n"
    )


def test_negative_layers_are_a_value_and_a_flag_that_is_overridden_is_named(monkeypatch, capsys):
    given = {}
    monkeypatch.setattr(cli, "_run", given.update)
    assert cli.main(["run", "--layers", "-2,-1", "--modules", "mlp", "--modules=q_proj"]) == 0
    assert given == {"layers": "-2,-1", "modules": "q_proj"}
    assert (
        capsys.readouterr().err
        == "lpakit: Only the last --modules counts. Separate several with commas.\n"
    )
