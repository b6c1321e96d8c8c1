"""Keeping an edit: as a file of changes, and as a model for plain transformers."""

import numpy as np
import peft
import pytest
import torch
from safetensors.torch import load_file
from transformers import AutoModelForCausalLM

from lpakit import InputError, Notice
from lpakit.editing import applied, edited, load_update, save_update
from tests.editing.test_edits import QUERIES, STEPS, probe_of
from tests.editing.test_updates import DOWN, moved, random_update, scores
from tests.tiny import saved, tiny_model


def test_a_saved_update_holds_only_its_changes_and_comes_back_in_either_precision(tmp_path):
    model, path = tiny_model(), tmp_path / "edit.safetensors"
    update = random_update(model, DOWN)
    update["model.layers.2.mlp.up_proj.weight"] = update[DOWN].T
    for _ in range(2):
        save_update(probe_of(model), update, path)
    assert load_file(path).keys() == update.keys()
    for same in (tiny_model(), tiny_model().bfloat16()):
        torch.testing.assert_close(load_update(probe_of(same), path), update, rtol=0, atol=0)


def test_another_base_is_refused_even_if_it_differs_only_where_the_update_is_not(tmp_path):
    model, path = tiny_model(), tmp_path / "edit.safetensors"
    save_update(probe_of(model), random_update(model, DOWN), path)
    for other in (tiny_model("llama"), moved(model, random_update(model, "3.mlp", 1e-5))):
        with pytest.raises(InputError, match="another base model"):
            load_update(probe_of(other), path)


def test_a_file_that_is_no_update_is_neither_read_nor_replaced(tmp_path):
    model = tiny_model()
    probe, update = probe_of(model), random_update(model, DOWN)
    saved(model, tmp_path)
    for path in (tmp_path / "model.safetensors", tmp_path / "config.json", tmp_path):
        with pytest.raises(InputError, match="no saved update"):
            load_update(probe, path)
        with pytest.raises(InputError, match="no saved update"):
            save_update(probe, update, path)
    with pytest.raises(InputError, match="Cannot write"):
        save_update(probe, update, tmp_path / "config.json" / "edit.safetensors")


def test_a_good_file_is_not_replaced_by_one_for_an_edited_model(tmp_path):
    model, path = tiny_model(), tmp_path / "edit.safetensors"
    probe, update = probe_of(model), random_update(model, DOWN)
    save_update(probe, update, path)
    with applied(probe, update), pytest.raises(InputError, match="after the `with` block"):
        save_update(probe, update, path)
    with pytest.raises(InputError, match="no saved update of this model"):
        save_update(probe_of(moved(model, update)), update, path)
    torch.testing.assert_close(load_update(probe, path), update)


def test_an_update_passes_between_a_model_and_its_float16_or_wrapped_self(tmp_path):
    update = random_update(tiny_model(), DOWN)
    wrapped = peft.get_peft_model(tiny_model(), peft.LoraConfig(target_modules=["down_proj"]))
    probes = [probe_of(model) for model in (tiny_model(), tiny_model().half(), wrapped)]
    with pytest.warns(Notice, match="Keep the adapter"):
        for number, probe in enumerate(probes):
            save_update(probe, update, tmp_path / str(number))
    for path in tmp_path.iterdir():
        for probe in probes:
            torch.testing.assert_close(load_update(probe, path), update)


@pytest.mark.parametrize("tied_head", ["separate", "shared"])
def test_an_edited_model_is_saved_with_a_configuration_that_tells_the_truth(tied_head, tmp_path):
    model = tiny_model()
    probe = probe_of(model, tied_head=tied_head)
    with edited(probe, QUERIES[:3], STEPS):
        wanted = probe.scores(QUERIES)
        model.save_pretrained(tmp_path)
    loaded = AutoModelForCausalLM.from_pretrained(tmp_path)
    assert model.config.tie_word_embeddings
    assert loaded.config.tie_word_embeddings == (tied_head == "shared")
    np.testing.assert_allclose(scores(loaded), wanted, atol=1e-4)
