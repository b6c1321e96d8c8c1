"""The live lessons' model chooser and uploads, on tiny models."""

import gc
import re
import weakref

import pytest
import torch

from lpakit import GradientProbe, load_pairs
from lpakit.errors import TooLarge
from lpakit.models import memory
from lpakit.views import Upload, in_parts, live, remembered
from lpakit.views.live import ModelChooser
from tests.tiny import PAIRS, saved, tiny_model


@pytest.fixture
def chooser(tmp_path):
    return ModelChooser(saved(tiny_model(), tmp_path / "tiny"))


def test_an_upload_is_measured_at_once_and_can_be_read_twice(chooser):
    def measure(probe, file):
        yield from in_parts(probe, load_pairs(file))

    explorer = chooser.live(measure, file=Upload(), wait=True, download="results.csv")
    content = PAIRS.to_csv(index=False).encode()
    piece = {"name": "mine.csv", "start": 0, "size": len(content)}
    explorer.controls["file"]._receive(None, piece, [content])
    for _ in range(2):
        assert list(explorer.result.cosine) == pytest.approx(
            list(chooser.probe.measure(PAIRS).cosine)
        )
        explorer.redraw()


def test_a_live_figure_can_be_clicked(chooser):
    explorer = chooser.live(
        lambda probe, row: probe.measure(PAIRS).cosine[:2].to_numpy() + row,
        click=lambda x, y: {"row": y},
        row=[0, 1],
    )
    before = explorer.result
    explorer.touch(0.3, 0.9)
    assert explorer.result == pytest.approx(before + 1)


def test_a_checkpoint_loaded_again_is_measured_again_and_the_old_one_is_freed(chooser, tmp_path):
    explorer = chooser.live(remembered(lambda probe: probe.measure(PAIRS).cosine))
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
    monkeypatch.setattr(live.loading.Plan, "download", live.UNASKED + 1)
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
