"""`remembered` computes again when anything that made a result has changed, and only then."""

import gc
import subprocess
import sys
import weakref

import pytest

from lpakit import GradientProbe, InputError, explore
from lpakit.editing import applied
from lpakit.errors import notice
from lpakit.views import in_parts, per_model, remembered
from lpakit.views.ingredients import Ingredients
from tests.lesson_audit import run
from tests.tiny import PAIRS, saved, tiny_model

CELL = """
import threading
import numpy as np, pandas as pd, torch
from scipy.special import expit
from lpakit.algebra import example_algebra
from lpakit.views import remembered, slider
steps, unread, weights, table = 2, 0, np.ones(3), pd.DataFrame({"text": ["a", "b"]})
lock, size, algebra, width = threading.Lock(), slider("size", 0, 5, 1), example_algebra(2), 2
class Toy(torch.nn.Linear):
    def depth(self):
        return width
    @property
    def height(self):
        return tall
tall, toy = 1, Toy(2, 2)
def helper(n):
    return helper(n - 1) if n else expit(steps)
@remembered
def inner():
    return [weights for _ in range(2)]
@remembered
def result(start=1):
    helper(1), inner(), table, lock, size.value, toy, algebra.family_signs(), np.add
    return object()
"""
CHANGES = {
    "steps = 3": True,
    "weights[0] = 2": True,
    "table.loc[0, 'text'] = 'c'": True,
    "def helper(n): return steps + 1": True,
    "size.value = 2": True,
    "toy.weight.data += 1": True,
    "width = 3": True,
    "tall = 3": True,
    "unread = 1": False,
    "weights, table = weights.copy(), table.copy()": False,
    "algebra.shape, inner()": False,
}


@pytest.mark.parametrize("change", CHANGES)
def test_a_result_follows_all_that_its_function_reads(change):
    scope = {"__name__": "__main__"}
    run(CELL, scope)
    first = scope["result"]()
    assert scope["result"](start=1) is first and scope["result"](2) is not first
    run(change, scope)
    assert (scope["result"]() is not first) == CHANGES[change]


def test_a_warning_stays_with_its_result_and_a_generator_is_refused():
    measure = remembered(lambda: notice("Look out.") or 1)
    for _ in range(2):
        assert "Look out." in explore(measure).caption.value
    with pytest.raises(InputError, match="yields"):
        remembered(lambda: (yield))


def test_a_tables_key_holds_its_values_and_none_of_pandas_own_code(monkeypatch):
    key = Ingredients(PAIRS).key
    monkeypatch.setattr(type(PAIRS), "melt", lambda self: None)
    assert Ingredients(PAIRS).key == key != Ingredients(PAIRS[::-1]).key


def test_remembering_imports_no_torch():
    source = "from lpakit.views import remembered; remembered(lambda x: x)(1)"
    source += "; import sys; assert 'torch' not in sys.modules"
    subprocess.run([sys.executable, "-c", source], check=True)


def test_a_probes_weights_and_options_count_and_a_replaced_model_is_freed(tmp_path):
    probe = GradientProbe(saved(tiny_model(), tmp_path))
    measure = per_model(lambda probe: probe.measure(PAIRS[:1]))
    first = measure(probe)
    assert measure(probe) is first and measure(probe.with_options(layers=1)) is not first
    list(probe.model.parameters())[-4].data += 1
    assert measure(probe).equals(probe.measure(PAIRS[:1])) and not measure(probe).equals(first)
    model = weakref.ref(probe.model)
    del probe
    gc.collect()
    assert model() is None


def test_a_result_follows_what_a_hook_of_the_model_reads(tmp_path):
    probe = GradientProbe(saved(tiny_model(), tmp_path))
    scope = {"__name__": "__main__", "probe": probe, "scale": 1}
    run("probe.model.lm_head.register_forward_hook(lambda *a: probe and scale * a[-1])", scope)
    measure = remembered(lambda probe: probe.measure(PAIRS[:1]))
    first = measure(probe)
    assert measure(probe) is first
    scope["scale"] = 2
    assert measure(probe).equals(probe.measure(PAIRS[:1])) and not measure(probe).equals(first)


def test_remembered_parts_follow_an_edit_and_come_back_after_it(tmp_path, monkeypatch):
    probe = GradientProbe(saved(tiny_model(), tmp_path))
    name, weight = list(probe.model.named_parameters())[-4]
    before = next(in_parts(probe, PAIRS))
    for size in (1, 2):
        with applied(probe, {name: weight.new_ones(weight.shape)}, size):
            edited = next(in_parts(probe, PAIRS))
            assert list(edited.logprob) == pytest.approx(list(probe.measure(PAIRS).logprob))
        assert list(edited.logprob) != list(before.logprob)
    monkeypatch.setattr(probe, "measure", pytest.fail)
    assert next(in_parts(probe, PAIRS)).equals(before)
