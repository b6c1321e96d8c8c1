"""The live lessons' model chooser and uploads, on tiny models."""

import gc
import io
import re
import weakref
from base64 import b64decode
from dataclasses import replace

import pandas as pd
import pytest
import torch
from lpakit.views.lessons import edits_and_ripples, gradient_alignment, reading_the_cosine

from lpakit import GradientProbe, explore, load_pairs
from lpakit.editing import applied
from lpakit.errors import TooLarge, notice
from lpakit.models import memory
from lpakit.studies import stored
from lpakit.views import in_parts, live, per_model
from lpakit.views.live import ModelChooser
from tests.tiny import PAIRS, saved, tiny_model

QUERIES = {"fact": ("Plato wrote in", "Greek"), "negation": ("Plato did not write in", "Greek")}
CONVERSES = load_pairs("converse").head(3)
UPLOADS = {
    "07": gradient_alignment.explore_histogram,
    "08": lambda chooser: reading_the_cosine.explore_file(chooser, stored()),
    "09": edits_and_ripples.explore_sets,
}


@pytest.fixture
def chooser(tmp_path):
    return ModelChooser(saved(tiny_model(), tmp_path / "tiny"))


def upload(explorer, table):
    """Upload a table as a CSV file, and return the one that the download link then holds."""
    content = table.to_csv(index=False).encode()
    explorer.controls["file"]._receive(
        None, {"name": "mine.csv", "start": 0, "size": len(content)}, [content]
    )
    explorer.redraw()  # the file can be read twice
    assert not explorer.error, explorer.error
    return pd.read_csv(io.BytesIO(b64decode(re.search(r'base64,([^"]*)', explorer.links.value)[1])))


@pytest.mark.parametrize("lesson", UPLOADS)
@pytest.mark.parametrize(
    "table", [PAIRS, PAIRS[:1], CONVERSES], ids=["plain", "one row", "converse"]
)
def test_each_lesson_measures_an_upload_and_offers_the_results(chooser, lesson, table):
    found = table[["prompt", "negated_prompt", "target"]].merge(
        upload(UPLOADS[lesson](chooser), table)
    )
    found = found[found.condition.isin(["negation", "converse"])] if "condition" in found else found
    assert list(found.cosine) == pytest.approx(list(chooser.probe.measure(table).cosine), abs=1e-4)


def test_the_histogram_keeps_every_uploaded_row_and_mixes_no_converse_with_a_negation(chooser):
    explorer = gradient_alignment.explore_histogram(chooser)
    upload(explorer, pd.concat([CONVERSES, PAIRS]))
    assert [sum(trace.y) for trace in explorer.figure.data if trace.type == "bar"] == [
        3,
        len(PAIRS),
    ]


def test_a_checkpoint_loaded_again_is_measured_again_and_the_old_one_is_freed(chooser, tmp_path):
    explorer = edits_and_ripples.explore_step(chooser, QUERIES)
    before, old = explorer.canvas.figure, weakref.ref(chooser.probe.model)
    chooser.probe = None
    gc.collect()
    assert old() is None
    saved(tiny_model(num_hidden_layers=2), tmp_path / "tiny")
    chooser.button.click()
    explorer.redraw()
    assert isinstance(chooser.probe, GradientProbe) and explorer.canvas.figure != before


def test_a_failed_load_keeps_the_model_that_was_loaded(chooser, tmp_path):
    probe = chooser.probe
    chooser.typed.value = str(tmp_path)
    chooser.button.click()
    assert chooser.probe is probe
    assert "tiny is still loaded" in chooser.status.value and "config.json" in chooser.status.value


def test_a_large_download_waits_for_a_second_click(chooser, monkeypatch):
    probe = chooser.probe
    plan = live.loading.plan
    monkeypatch.setattr(
        live.loading, "plan", lambda *a, **k: replace(plan(*a, **k), download=live.UNASKED + 1)
    )
    chooser.button.click()
    assert chooser.probe is probe and chooser.button.description.startswith("Download 0.6")
    chooser.button.click()
    assert chooser.probe is not probe and chooser.ready()


def test_a_folder_without_weights_or_an_interrupt_keeps_the_model_too(
    chooser, tmp_path, monkeypatch
):
    def interrupted(*_, **__):
        raise KeyboardInterrupt

    probe = chooser.probe
    with monkeypatch.context() as patch:
        patch.setattr(live, "GradientProbe", interrupted)
        chooser.button.click()
    assert chooser.probe is probe and "Stopped" in chooser.status.value
    (tmp_path / "tiny" / "model.safetensors").unlink()
    chooser.button.click()
    assert chooser.probe is probe and "weights" in chooser.status.value


def test_a_figure_names_the_model_that_it_was_measured_on(chooser, tmp_path):
    def depth(probe, times=2):
        return times * probe.model.config.num_hidden_layers

    explorer = chooser.live(depth, times=(1, 5))
    chooser.typed.value = saved(tiny_model(num_hidden_layers=2), tmp_path / "other")
    chooser.button.click()
    assert explorer.figure.layout.title.text == "tiny"
    explorer.redraw()
    assert explorer.figure.layout.title.text == "other" and explorer.result == 4
    chooser.probe = None
    assert chooser.live(depth, stored=lambda: 1).layout.title.text.startswith(
        "Stored result of SmolLM2"
    )


def test_the_last_choice_wins_and_the_menu_shows_it(chooser, tmp_path, monkeypatch):
    asked = []
    monkeypatch.setattr(live.loading, "plan", lambda name, *_, **__: asked.append(name))
    offered = chooser.menu.options[0][1]
    for control, value in [(chooser.menu, offered), (chooser.typed, "mine")] * 2:
        control.value = value
        chooser.button.click()
    assert asked == [offered, "mine"] * 2 and chooser.menu.label == live.TYPED


def test_a_model_that_does_not_fit_beside_the_last_replaces_it_on_a_second_click(
    chooser, tmp_path, monkeypatch
):
    old = weakref.ref(chooser.probe.model)
    explorer = chooser.live(lambda probe, x=1: x, x=(0, 2))
    available = memory.available
    monkeypatch.setattr(memory, "available", lambda device: 0 if old() else available(device))
    chooser.typed.value = saved(tiny_model(), tmp_path / "other")
    chooser.button.click()
    assert old() and "does not fit in memory beside tiny" in chooser.status.value
    chooser.button.click()
    assert not old() and live.name_of(chooser.probe) == "other"
    assert "lpakit-stale" in explorer.picture._dom_classes and "tiny" in explorer.status.value


@pytest.mark.parametrize(
    ("step", "words"),
    [
        (lambda: memory.require(10**15, "cpu", "The step"), "The step needs"),
        (lambda: torch.empty(10**15), "ran out of memory on tiny"),
    ],
)
def test_a_step_that_does_not_fit_gives_way_to_the_stored_result(chooser, step, words, capsys):
    held = []

    def compute(probe, large=True):
        tensor = torch.ones(3)
        held.append(weakref.ref(tensor))
        return step() if large else 1

    explorer = chooser.live(compute, stored=lambda: 7, large=True)
    assert isinstance(explorer.error, TooLarge) and words in explorer.status.value
    assert explorer.figure.layout.title.text.startswith("Stored result of SmolLM2")
    assert explorer.figure.data[0].text == ("7",) and held[-1]() is None
    explorer.controls["large"].value = False
    assert explorer.figure.layout.title.text == "tiny" and not explorer.status.value

    assert chooser.attempt(compute, stored=lambda: 7) == 7 and held[-1]() is None
    assert re.search(f"{words}.*stored result", capsys.readouterr().out, re.DOTALL)
    assert chooser.attempt(compute) is None and chooser.attempt(compute, False) == 1
    with pytest.raises(RuntimeError, match="size"):
        chooser.attempt(lambda probe: torch.ones(2) @ torch.ones(3))


def test_remembered_parts_follow_an_edit_and_come_back_after_it(chooser, monkeypatch):
    probe = chooser.probe
    name, weight = list(probe.model.named_parameters())[-4]
    before = next(in_parts(probe, PAIRS))
    for size in (1, 2):
        with applied(probe, {name: torch.ones_like(weight)}, size):
            edited = next(in_parts(probe, PAIRS))
            assert list(edited.logprob) == pytest.approx(list(probe.measure(PAIRS).logprob))
        assert list(edited.logprob) != list(before.logprob)
    monkeypatch.setattr(probe, "measure", None)
    assert next(in_parts(probe, PAIRS)).equals(before)


def test_a_warning_stays_with_its_remembered_result(chooser):
    measure = per_model(lambda probe: notice("Look out.") or 1)
    for _ in range(2):
        assert "Look out." in explore(lambda: measure(chooser.probe)).caption.value
