"""Whether a model has changed."""

import gc
import weakref

import peft

from lpakit import GradientProbe
from lpakit.models import hooked
from lpakit.models.state import state
from lpakit.models.temporary import replaced_forward
from tests.tiny import PAIRS, tiny_model, tiny_tokenizer


def test_every_kind_of_change_is_noticed_and_a_measurement_is_none():
    model = peft.get_peft_model(tiny_model(), peft.LoraConfig(target_modules=["down_proj"]))
    first = state(model)
    GradientProbe(model, tiny_tokenizer(), progress=False).measure(PAIRS[:1])
    seen = {first, state(model)}
    assert len(seen) == 1
    with model.disable_adapter():
        seen.add(state(model))
    for _ in range(2):
        with hooked(model.lm_head, lambda *_: None):
            seen.add(state(model))
        with replaced_forward(model.lm_head, lambda x: x):
            seen.add(state(model))
    assert state(model) == first
    model.lm_head.weight.data[7, 3] += 1e-3
    seen.add(state(model))
    assert len(seen) == 7


def test_a_state_does_not_keep_its_model_alive():
    model = tiny_model()
    model.forward = model.forward
    kept, head = state(model), weakref.ref(model.lm_head)
    del model
    gc.collect()
    assert kept and head() is None
