"""Planning, streaming from disk, devices, and models that cannot be loaded."""

import socket
import subprocess
import sys

import numpy as np
import pytest
import torch
from safetensors.torch import load_file, save_file

from lpakit import GradientProbe, InputError
from lpakit.catalogue import MODELS, SMALL
from lpakit.gradients import loading, memory, products
from lpakit.options import Options
from tests.tiny import PAIRS, saved, tiny_model, tiny_tokenizer
from tools.shapes import SHAPES, config_of


@pytest.mark.parametrize("precision", ["float32", "bfloat16"])
@pytest.mark.parametrize(
    ("kind", "tied"), [("qwen3", True), ("qwen3_moe", False), ("olmo3", False), ("gpt2", True)]
)
def test_a_model_over_the_limit_streams_and_gives_the_same_results(
    kind, tied, precision, tmp_path, monkeypatch
):
    monkeypatch.setenv("LPAKIT_CACHE", str(tmp_path / "cache"))
    folder = saved(tiny_model(kind, tied).bfloat16(), tmp_path / "model", max_shard_size="40KB")
    whole = GradientProbe(folder, precision=precision)
    limit = loading.plan(folder, whole.options).memory - 25_000
    probe = GradientProbe(folder, precision=precision, memory_limit=limit)
    assert any(value.is_meta for value in probe.model.parameters())
    np.testing.assert_allclose(probe.measure(PAIRS).cosine, whole.measure(PAIRS).cosine, atol=1e-5)
    for options in ({"method": "autograd"}, {"tied_head": "shared"}):
        got, want = (each.with_options(**options).measure(PAIRS[:1]).cosine for each in (probe, whole))
        np.testing.assert_allclose(got, want, atol=1e-5)
    with pytest.raises(InputError, match="offloaded"):
        probe.with_options(layers=0)


def test_a_model_larger_than_memory_streams_by_itself_or_is_refused(tmp_path, monkeypatch):
    config_of("Qwen/Qwen3-4B-Instruct-2507").save_pretrained(tmp_path)
    monkeypatch.setattr(memory, "available", lambda _: 8 * 10**9)
    plan = loading.plan(str(tmp_path), Options(), "cpu")
    assert plan.memory <= 8e9 < plan.streamed and plan.device_map["model.layers.35"] == "cpu"
    with pytest.raises(InputError, match="needs about 4.. GB .* 2.0 GB is available"):
        loading.plan(str(tmp_path), Options(), "cpu", "2GB")


def test_the_largest_model_spreads_over_two_gpus(tmp_path, monkeypatch):
    config_of("Qwen/Qwen3-30B-A3B-Instruct-2507").save_pretrained(tmp_path)
    monkeypatch.setattr(torch.cuda, "device_count", lambda: 2)
    monkeypatch.setattr(memory, "available", lambda _: 80 * 10**9)
    plan = loading.plan(str(tmp_path), Options())
    assert set(plan.device_map.values()) == {"cuda:0", "cuda:1"} and not plan.streamed
    assert plan.device_map["lm_head"] == plan.device_map["model.layers.47"]


@pytest.mark.parametrize("model", SHAPES)
def test_the_catalogue_states_the_planned_sizes(model, tmp_path):
    config_of(model).save_pretrained(tmp_path)
    entry = MODELS[model]
    assert loading.plan(str(tmp_path), Options(), here=False).memory / 1e9 == pytest.approx(
        entry.memory, abs=0.1
    )
    loading.plan(str(tmp_path), Options(), memory_limit=f"{entry.streamed + 0.1}GB", here=False)
    with pytest.raises(InputError):
        loading.plan(str(tmp_path), Options(), memory_limit=f"{entry.streamed - 0.1}GB", here=False)


@pytest.mark.parametrize(
    ("gpus", "mps", "want"), [(2, True, ["cuda:0", "cuda:1"]), (0, True, ["mps"]), (0, False, ["cpu"])]
)
def test_the_device_is_picked(gpus, mps, want, monkeypatch):
    monkeypatch.setattr(torch.cuda, "device_count", lambda: gpus)
    monkeypatch.setattr(torch.backends.mps, "is_available", lambda: mps)
    assert memory.devices("auto") == want
    with pytest.raises(InputError, match="no device 'cuda:7'"):
        memory.devices("cuda:7")


def test_float64_is_never_asked_of_mps():
    class OnMps:
        device = torch.device("mps")

        def cpu(self):
            return torch.ones(1)

    assert products.wide(OnMps()).dtype == torch.float64


@pytest.mark.skipif(memory.devices("auto") == ["cpu"], reason="needs a GPU")
@pytest.mark.parametrize("kind", ["qwen3", "qwen3_moe"])
def test_a_gpu_and_a_model_split_over_devices_agree_with_the_cpu(kind):
    from accelerate import dispatch_model

    want = GradientProbe(tiny_model(kind, tied=False), tiny_tokenizer()).measure(PAIRS).cosine
    first, *_, last = memory.devices("auto") * 2
    places = {
        f"model.{name}": first for name in ("embed_tokens", "rotary_emb", "layers.0", "layers.1", "layers.3")
    }
    model = dispatch_model(
        tiny_model(kind, tied=False), places | {"model.layers.2": last, "model.norm": last, "lm_head": last}
    )
    np.testing.assert_allclose(GradientProbe(model, tiny_tokenizer()).measure(PAIRS).cosine, want, atol=1e-4)


def test_with_the_hub_unreachable_a_cached_model_loads_and_nothing_is_retried(monkeypatch):
    loading.fetch(loading.plan(SMALL, Options()))
    loading.load_tokenizer(SMALL)
    with socket.socket() as closed:
        closed.bind(("127.0.0.1", 0))
        monkeypatch.setenv("HF_ENDPOINT", f"http://127.0.0.1:{closed.getsockname()[1]}")
        program = f"import lpakit; print(lpakit.GradientProbe({SMALL!r})); lpakit.GradientProbe('no/model')"
        done = subprocess.run([sys.executable, "-c", program], capture_output=True, text=True)
    assert SMALL in done.stdout and "Cannot load the model 'no/model'" in done.stderr
    assert "Retry" not in done.stderr


def test_what_cannot_be_loaded_gets_a_short_error(tmp_path, monkeypatch):
    monkeypatch.setattr("huggingface_hub.constants.HF_HUB_OFFLINE", True)
    for name, message in [
        ("nobody/no-model", "Check the name"),
        (tmp_path / "no", "Check"),
        (tmp_path, "config.json"),
    ]:
        with pytest.raises(InputError, match=message) as caught:
            GradientProbe(name)
        assert "\n" not in str(caught.value)
    tiny_model(tied=False).save_pretrained(tmp_path)
    with pytest.raises(InputError, match="tokenizer"):
        GradientProbe(tmp_path)
    weights = saved(tiny_model(tied=False), tmp_path) + "/model.safetensors"
    before = loading.fingerprint(str(tmp_path))
    save_file(
        {name: value.clone() for name, value in load_file(weights).items() if "lm_head" not in name}, weights
    )
    assert loading.fingerprint(str(tmp_path)) != before
    with pytest.raises(InputError, match="lacks lm_head.weight"):
        GradientProbe(tmp_path)
