"""The run folder, without workers: what resumes, what is refused, and what is never touched."""

import json
import os
import shutil
from functools import partial
from pathlib import Path

import nbformat
import pandas as pd
import peft
import pytest
from safetensors.torch import load_file, save_file
from tqdm import tqdm

from lpakit import GradientProbe, InputError, load_pairs, load_run
from lpakit.errors import Notice, collected_notices
from lpakit.facts.controls import CONTROLS, Control
from lpakit.paths import NOTEBOOKS
from lpakit.runs import Settings, Shards, identity, notebook_parameters, open_run
from lpakit.runs.cluster import Cluster
from lpakit.runs.launch import dry_run
from lpakit.runs.record import with_defaults
from tests.tiny import saved, tiny_model

STORED = Path(__file__).parents[1] / "stored_runs"
FORMAT_1 = STORED / "format_1"


@pytest.fixture
def settings(tmp_path, monkeypatch):
    monkeypatch.setenv("LPAKIT_CACHE", str(tmp_path / "cache"))
    model = saved(tiny_model(tied=False), tmp_path / "model")
    return {"model": model, "out": tmp_path / "run", "data": "converse", "shard_size": 25}


def run(settings, stop_after=None, **changes):
    """As experiment.ipynb does it. Returns the shards that were measured."""
    chosen, measured = Settings(**settings | changes), []
    with open_run(chosen, as_worker=False) as (folder, pairs):
        for shards in (Shards(folder, name) for name in chosen.models):
            probe = shards.load_probe(chosen) if shards.pending() else None
            for number in shards.pending()[:stop_after]:
                shards.measure(number, probe, pairs)
                measured.append(number)
    return measured


def contents(folder):
    return {path: path.read_bytes() for path in folder.rglob("*") if path.is_file()}


def edit_one_number(model):
    """The file keeps its size and its time, as with a tool that copies both."""
    path = Path(model, "model.safetensors")
    stat, weights = path.stat(), {name: value.clone() for name, value in load_file(path).items()}
    weights["lm_head.weight"][77, 3] += 1
    save_file(weights, path, {"format": "pt"})
    os.utime(path, ns=(stat.st_atime_ns, stat.st_mtime_ns))
    assert path.stat().st_size == stat.st_size


def test_the_notebooks_parameters_are_the_settings():
    cells = nbformat.read(NOTEBOOKS / "experiment.ipynb", 4).cells
    parameters = {}
    exec(
        next(cell.source for cell in cells if "parameters" in cell.metadata.get("tags", [])),
        {},
        parameters,
    )
    assert parameters == vars(Settings()) | {"shards": None, "report": True}


def test_a_name_that_became_a_number_on_its_way_is_not_guessed():
    with pytest.warns(Notice, match="with -r"):
        assert notebook_parameters({"In": [], "out": 2024}, out=str) == {"out": "2024"}
    with pytest.raises(InputError, match="lost digits"):
        notebook_parameters({"In": [], "out": 2024.10}, out=str)


def test_another_configurations_folder_is_refused_and_untouched(settings, tmp_path):
    assert run(settings) == [0, 1, 2]
    before = contents(settings["out"])
    for change, named in [
        ({"tied_head": "shared"}, "tied_head"),
        ({"modules": "mlp", "head": False}, "modules and head"),
        ({"per_relation": 2}, "data"),
        ({"model": saved(tiny_model(), tmp_path / "other")}, "models"),
    ]:
        with pytest.raises(InputError, match=f"differs in {named}"):
            run(settings, **change)
    assert run(settings, batch_tokens=9) == [] and contents(settings["out"]) == before
    edit_one_number(settings["model"])
    with pytest.raises(InputError, match="differs in models"):
        run(settings)
    assert contents(settings["out"]) == before


def test_a_model_or_a_corpus_that_changes_during_a_run_stops_it(settings, tmp_path):
    corpus = tmp_path / "corpus.txt"
    corpus.write_text("The capital of France is Paris.")
    chosen = Settings(**settings, metric="whitened", corpus=str(corpus))
    with (
        pytest.raises(InputError, match="model has changed"),
        open_run(chosen, False) as (folder, pairs),
    ):
        shards = Shards(folder, settings["model"])
        probe = shards.load_probe(chosen)
        corpus.write_text("The capital of Japan is Tokyo.")
        with pytest.raises(InputError, match="corpus has changed"):
            shards.load_probe(chosen)
        edit_one_number(settings["model"])
        shards.measure(0, probe, pairs)
    assert shards.pending() == [0, 1, 2]


def test_every_byte_counts_and_an_unchanged_file_is_read_once(tmp_path, monkeypatch):
    monkeypatch.setenv("LPAKIT_CACHE", str(tmp_path / "cache"))
    monkeypatch.setattr(identity, "SETTLED", 0)
    reads, read = [], identity._read_digest
    monkeypatch.setattr(
        identity, "_read_digest", lambda path: reads.append(path.name) or read(path)
    )
    (weights := tmp_path / "model.safetensors").write_bytes(bytes(16_000_000))
    seen = {identity.fingerprint(tmp_path)}
    identity._remembered.cache_clear()  # as in a new process
    assert identity.fingerprint(tmp_path) in seen and reads == ["model.safetensors"]
    stat = weights.stat()
    with weights.open("r+b") as file:
        file.seek(5000)
        file.write(b"1")
    os.utime(weights, ns=(stat.st_atime_ns, stat.st_mtime_ns))
    seen.add(identity.fingerprint(tmp_path))
    for name in ("merges.txt", "special_tokens_map.json", "README.md", "scores.json", "notes.txt"):
        (tmp_path / name).write_text("new")
        seen.add(identity.fingerprint(tmp_path))
    assert len(seen) == 4


def test_a_stray_file_in_the_models_folder_does_not_stop_a_run(settings):
    with pytest.raises(InputError, match="missing"):
        run(settings, stop_after=1)
    with pytest.raises(InputError, match="25 of its 60 rows are measured.*Repeat the command"):
        load_run(settings["out"])
    Path(settings["model"], "trainer_state.json").write_text("{}")
    assert run(settings) == [1, 2]


def test_a_dry_run_refuses_the_folders_that_the_run_would(settings, tmp_path):
    run(settings)
    (tmp_path / "compared").mkdir()
    (tmp_path / "compared" / "comparison.json").write_text("{}")
    (tmp_path / "mine").mkdir()
    (tmp_path / "mine" / "results.csv").write_text("mine")
    before = contents(tmp_path)
    dry_run(Settings(**settings, device="cpu"), Cluster())
    for change, message in [
        ({"seed": 1}, "differs in seed"),
        ({"data": "two-hop"}, "differs in data"),
        ({"out": tmp_path / "compared"}, "earlier comparison"),
        ({"out": tmp_path / "mine"}, "no run"),
        ({"out": tmp_path / "mine" / "results.csv" / "run"}, "is a file"),
        ({"out": FORMAT_1}, "two spacings"),
    ]:
        with pytest.raises(InputError, match=message):
            dry_run(Settings(**settings | change), Cluster())
        with pytest.raises(InputError, match=message):
            run(settings, **change)
    assert contents(tmp_path) == before


def test_a_run_needs_no_bar(settings, monkeypatch):
    monkeypatch.setattr("lpakit.runs.shards.tqdm", partial(tqdm, disable=True))  # as TQDM_DISABLE
    with open_run(Settings(**settings), False) as (folder, pairs):
        shards, probe = Shards(folder, settings["model"]), GradientProbe(settings["model"])
        with shards.progress() as move:
            for number in shards.pending():
                shards.measure(number, probe, pairs)
                move(queued=True)
    assert load_run(folder).complete


def test_a_comparisons_folder_is_refused(settings):
    settings["out"].mkdir()
    (settings["out"] / "comparison.json").write_text("{}")
    with pytest.raises(InputError, match="earlier comparison"):
        run(settings)
    assert len(contents(settings["out"])) == 1


def test_an_annotated_table_is_kept_and_the_new_one_goes_beside_it(settings, capsys):
    run(settings)
    table = settings["out"] / "results.csv"
    fresh = table.read_bytes()
    table.write_bytes(fresh + b"my note")
    for _ in range(2):
        run(settings)
    assert table.read_bytes() == fresh + b"my note" and "results.new.csv" in capsys.readouterr().err
    assert [path.read_bytes() for path in settings["out"].glob("results.new*")] == [fresh]


@pytest.mark.parametrize("name", ["results.csv", "run.json"])
def test_a_folder_with_the_users_own_results_is_refused(name, settings):
    settings["out"].mkdir()
    (settings["out"] / name).write_text("mine")
    with pytest.raises(InputError, match="another folder"):
        run(settings)
    assert contents(settings["out"]) == {settings["out"] / name: b"mine"}


@pytest.mark.parametrize("share", [0, 0.5])
def test_a_file_that_was_cut_short_is_rebuilt_and_no_sound_shard_is_measured_again(share, settings):
    run(settings)
    want = load_run(settings["out"]).results
    for name in ("run.json", "pairs.parquet", "results.parquet", "shards/000-000001.parquet"):
        path = settings["out"] / name
        path.write_bytes(left := path.read_bytes()[: int(path.stat().st_size * share)])
        assert len(load_run(settings["out"], partial=True).results) == 60
        assert run(settings) == [1] * ("shards" in name)
        pd.testing.assert_frame_equal(load_run(settings["out"]).results, want)
        assert path.with_stem(f"{path.stem}.damaged").read_bytes() == left != path.read_bytes()


def test_a_full_disk_leaves_no_half_written_shard(settings, monkeypatch):
    def full(_):
        raise OSError(28, "No space left on device")

    with (
        pytest.raises(InputError, match="No space left"),
        open_run(Settings(**settings), False) as (folder, pairs),
    ):
        shards, probe = Shards(folder, settings["model"]), GradientProbe(settings["model"])
        shards.measure(0, probe, pairs)
        monkeypatch.setattr(os, "fsync", full)
        shards.measure(1, probe, pairs)
    assert len(list((folder / "shards").iterdir())) == 1 and shards.pending() == [1, 2]


def test_columns_that_the_results_would_replace_are_named(settings, tmp_path):
    pairs = load_pairs()[:1]
    old = GradientProbe(settings["model"]).measure(pairs).assign(model="mine")
    old.to_csv(tmp_path / "old.csv", index=False)
    run(settings, data=tmp_path / "old.csv")
    [notice] = load_run(settings["out"]).record["notices"]
    assert all(name in notice for name in set(old) - set(pairs))
    assert pd.read_parquet(settings["out"] / "pairs.parquet").model[0] == "mine"


def test_the_time_left_weighs_each_model_by_its_size(settings, tmp_path):
    large = saved(tiny_model(num_hidden_layers=16), tmp_path / "large")
    with pytest.raises(InputError, match="missing"):
        run(settings, stop_after=1, model=[large, settings["model"]])
    sizes = [
        tiny_model(num_hidden_layers=16).num_parameters(),
        tiny_model(tied=False).num_parameters(),
    ]
    assert Shards(settings["out"], large).work_ahead() == pytest.approx(35 * sizes[1] / sizes[0])
    assert Shards(settings["out"], settings["model"]).work_ahead() == 0


def stopped(stored, tmp_path):
    """A stored run, stopped before its second shard, and the settings that it was made with."""
    folder = shutil.copytree(stored, tmp_path / "old")
    record = json.loads((folder / "run.json").read_text()) | {"status": "unfinished"}
    (folder / "run.json").write_text(json.dumps(record, indent=2))
    for name in ("shards/000-000001.parquet", "results.csv", "results.parquet"):
        (folder / name).unlink()
    facts = load_pairs().query("id in ['P19-0', 'P19-1', 'P36-0', 'P36-1']")
    facts.to_csv(tmp_path / "facts.csv", index=False)
    return record["settings"] | {"out": folder, "data": tmp_path / "facts.csv"}


@pytest.mark.parametrize("path", sorted(STORED.glob("*/run.json")), ids=lambda p: p.parent.name)
def test_a_stored_run_opens_whole_and_its_record_gains_only_what_it_lacks(path):
    stored, opened = json.loads(path.read_bytes()), load_run(path.parent)
    spreadsheet = pd.read_csv(path.with_name("results.csv"), dtype={"id": str})
    pd.testing.assert_frame_equal(opened.results, spreadsheet, check_dtype=False)
    assert opened.complete and opened.record["options"].items() >= stored.pop("options").items()
    assert opened.record.items() >= stored.items()
    assert with_defaults(opened.record) == opened.record


def test_the_defaults_of_the_oldest_record(settings):
    record = load_run(FORMAT_1).record
    assert (record["tokens"], record["work"], record["corpus"]) == (None, [1], None)
    assert set(record["controls"]) == set(load_run(FORMAT_1).results.condition) - {"negation"}
    later = json.loads((STORED / "d087b8b" / "run.json").read_bytes())  # of the same command
    assert record["options"].items() >= later["options"].items()
    run(settings)
    assert record.keys() == load_run(settings["out"]).record.keys()


def test_a_run_without_tokens_is_never_resumed_or_touched_and_still_opens(tmp_path):
    unfinished = stopped(FORMAT_1, tmp_path)
    finished = unfinished | {"out": shutil.copytree(FORMAT_1, tmp_path / "finished")}
    before = contents(tmp_path)
    for settings, rows in [(unfinished, 16), (finished, 28)]:
        with pytest.raises(InputError, match="space before every target.*two spacings"):
            run(settings)
        assert len(load_run(settings["out"], partial=True).results) == rows
    assert contents(tmp_path) == before


def test_an_earlier_run_with_tokens_resumes_but_not_from_half_a_record(tmp_path):
    want = load_run(STORED / "d087b8b")
    settings = stopped(STORED / "d087b8b", tmp_path)
    record = settings["out"] / "run.json"
    whole = record.read_text()
    record.write_text(whole[:800])
    with pytest.raises(InputError, match="damaged.*Restore it.*still reads the shards"):
        run(settings)
    record.write_text(whole.replace(want.record["tokens"], "0" * 64))
    with pytest.raises(InputError, match="differs in the tokens"):
        run(settings)
    record.write_text(whole)
    assert run(settings) == [1]
    pd.testing.assert_frame_equal(
        load_run(settings["out"]).results, want.results, rtol=1e-4, atol=1e-5
    )
    record.write_text(json.dumps(want.record | {"format_version": 2}))
    with pytest.raises(InputError, match="Upgrade"):
        load_run(settings["out"])


@pytest.mark.filterwarnings("ignore:Controls not built")
@pytest.mark.parametrize("released", [False, True])
def test_a_run_resumes_without_a_control_that_was_added_since(settings, released, monkeypatch):
    settings |= {"controls": True, "per_relation": 2}
    run(settings)
    measured = load_run(settings["out"]).results
    if released:  # a release did not record its controls
        path = settings["out"] / "run.json"
        record = json.loads(path.read_bytes())
        del record["controls"]
        path.write_text(json.dumps(record))
    shouted = Control("in capitals", "", lambda fact, *_: (fact["prompt"].upper(), fact["target"]))
    monkeypatch.setitem(CONTROLS, "shouted", shouted)
    assert run(settings) == [] and load_run(settings["out"]).results.equals(measured)
    fresh = settings["out"].with_name("fresh")
    run(settings, out=fresh)
    assert "shouted" in set(load_run(fresh).results.condition)


def test_an_adapters_run_measures_its_own_weights_and_is_tied_to_its_base(settings, tmp_path):
    base = GradientProbe(settings["model"])
    config = peft.LoraConfig(r=2, target_modules=["down_proj"], init_lora_weights=False)
    adapted = peft.get_peft_model(base.model, config)
    adapted.save_pretrained(tmp_path / "adapter")
    chosen = {"model": str(tmp_path / "adapter"), "modules": "trainable"}
    run(settings, **chosen)
    want = GradientProbe(adapted, base.tokenizer, modules="trainable").measure(
        load_pairs("converse")
    )
    assert list(load_run(settings["out"]).results.cosine) == pytest.approx(
        list(want.cosine), abs=1e-5
    )
    edit_one_number(settings["model"])
    with pytest.raises(InputError, match="differs in models"):
        run(settings, **chosen)


def test_rows_that_were_saved_over_the_record_are_used_with_a_notice(settings):
    run(settings)
    path, results = settings["out"] / "results.parquet", load_run(settings["out"]).results
    for table, count in [
        (results.assign(note="mine"), 0),
        (results[1:], 1),
        (results.assign(cosine=0.5), 1),
    ]:
        table.to_parquet(path)
        with collected_notices() as notices:
            assert load_run(settings["out"]).record["notices"] == notices and len(notices) == count
    path.unlink()
    assert run(settings) == [] and load_run(settings["out"]).results.equals(results)
