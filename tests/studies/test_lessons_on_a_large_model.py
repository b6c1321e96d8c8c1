"""Lessons 7 to 9 and their extras, on a model whose blocks are on disk, with and without room."""

import ast
from copy import deepcopy

import pytest
from transformers import AutoModelForCausalLM

from lpakit import GradientProbe, TooLarge
from lpakit.models import memory
from lpakit.paths import NOTEBOOKS
from lpakit.views import Explorer, ModelChooser, claims
from tests.lesson_audit import code_cells, run
from tests.tiny import saved, tiny_model, tiny_tokenizer

LESSONS = [
    "07_gradient_alignment",
    "08_reading_the_cosine",
    "09_edits_and_ripples",
    "extras/beyond_negation",
    "extras/more_controls",
    "extras/where_in_the_model",
]
WITH_COPIES = ["07_gradient_alignment", "09_edits_and_ripples", "extras/more_controls"]


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    return saved(tiny_model(), tmp_path_factory.mktemp("model"))


@pytest.fixture
def chooser(folder, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr(claims, "strict", True)
    places = dict.fromkeys(["model.embed_tokens", "model.norm", "model.rotary_emb"], "cpu")
    places |= {"lm_head": "cpu", "model.layers.3": "cpu"}
    places |= {f"model.layers.{number}": "disk" for number in range(3)}
    model = AutoModelForCausalLM.from_pretrained(folder, device_map=places, offload_folder=tmp_path)
    assert model.model.layers[0].mlp.up_proj.weight.is_meta
    tokenizer = deepcopy(tiny_tokenizer())
    tokenizer.add_tokens([" Yes", " No"])
    chooser = ModelChooser(folder)
    chooser.probe = GradientProbe(model, tokenizer, progress=False)
    return chooser


def live_explorers(lesson, chooser):
    """Run every cell, with each optional study switched on for one fact."""
    scope = {"__name__": "__main__", "chooser": chooser}
    explorers = []
    for source in code_cells(NOTEBOOKS / f"{lesson}.ipynb"):
        source = source.replace("chooser = ModelChooser()", "")
        source = source.replace("own_facts = 0", "own_facts = 1")
        *body, last = map(ast.unparse, ast.parse(source).body)
        run("\n".join(body), scope)
        if last.startswith("chooser.live("):
            explorers.append(eval(last, scope))
        else:
            run(last, scope)
    assert explorers and all(isinstance(explorer, Explorer) for explorer in explorers)
    return explorers


@pytest.mark.parametrize("lesson", LESSONS)
def test_every_step_is_live_and_its_claims_hold(lesson, chooser, capsys):
    for explorer in live_explorers(lesson, chooser):
        assert not explorer.error
    assert "Skipped" not in capsys.readouterr().out


@pytest.mark.parametrize("lesson", WITH_COPIES)
def test_a_step_without_room_says_what_it_needs_and_the_lesson_goes_on(
    lesson, chooser, capsys, monkeypatch
):
    head = chooser.probe.model.get_output_embeddings().weight
    monkeypatch.setattr(memory, "available", lambda _: head.nbytes - 1)
    for explorer in live_explorers(lesson, chooser):
        assert not explorer.error or isinstance(explorer.error, TooLarge)
        assert not explorer.error or "Stored result" in explorer.canvas.figure
    assert "needs about" in capsys.readouterr().out
