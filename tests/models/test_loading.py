"""Planning, streaming, adapters, text-and-vision models, and models that cannot be loaded."""

import socket
import subprocess
import sys
import weakref
from contextlib import nullcontext
from functools import partial
from types import SimpleNamespace

import numpy as np
import peft
import pytest
import torch
from safetensors.torch import load_file, save_file
from transformers import AutoConfig, AutoModelForImageTextToText

from lpakit import GradientProbe, InputError
from lpakit.catalogue import MODELS, SMALL
from lpakit.gradients import products
from lpakit.models import adapters, checkpoints, devices, loading, memory, streaming
from lpakit.options import Options
from tests.tiny import GATED, PAIRS, SHAPE, VOCABULARY, saved, tiny_model, tiny_tokenizer
from tools.shapes import SHAPES, config_of


def shaped_like(model, folder):
    """Enough of a checkpoint to plan with."""
    config_of(model).save_pretrained(folder)
    (folder / "model.safetensors").touch()
    return str(folder)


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
    choices = [{"method": "autograd"}, {"tied_head": "shared"}]
    if precision == "float32":
        choices += [{"layers": "all"}, {"layers": 0, "method": "autograd"}]
        choices += [{"layers": 1, "metric": "whitened", "corpus": list(PAIRS.prompt) * 5}]
    for options in choices:
        got, want = (
            each.with_options(**options).measure(PAIRS[:1]).cosine for each in (probe, whole)
        )
        np.testing.assert_allclose(got, want, atol=1e-5)
    assert any(value.is_meta for value in probe.model.parameters())


def test_a_backward_pass_holds_no_streamed_weight(tmp_path, monkeypatch):
    folder = saved(tiny_model(), tmp_path)
    limit = loading.plan(folder, Options()).memory - 25_000
    probe = GradientProbe(folder, memory_limit=limit).with_options(layers="all")
    alive, counts, read = weakref.WeakSet(), [], streaming._from_store

    def counted(*arguments):
        value = read(*arguments)
        alive.add(value.untyped_storage())
        counts.append(len(alive))
        return value

    monkeypatch.setattr(streaming, "_from_store", counted)
    probe.measure(PAIRS[:1])
    assert len(counts) > 40 and max(counts) <= 2


@pytest.mark.parametrize(("kind", "rewritten"), [("qwen3", False), ("qwen3_moe", True)])
def test_scratch_space_is_planned_where_it_is_used_and_refused_where_there_is_none(
    kind, rewritten, tmp_path, monkeypatch
):
    monkeypatch.setenv("LPAKIT_CACHE", str(tmp_path / "cache"))
    folder = saved(tiny_model(kind), tmp_path / "model")
    limit = loading.plan(folder, Options()).memory - 25_000
    plan = loading.plan(folder, Options(), memory_limit=limit)
    model = loading.load(plan, False)
    written = sum(path.stat().st_size for path in tmp_path.glob("cache/offload/*/*/*"))
    assert any(value.is_meta for value in model.parameters())
    assert (
        bool(written) == bool(plan.layout.scratch) == rewritten and written <= plan.layout.scratch
    )
    monkeypatch.setattr("shutil.disk_usage", lambda _: SimpleNamespace(free=1000))
    with pytest.raises(InputError, match="LPAKIT_CACHE") if rewritten else nullcontext():
        loading.plan(folder, Options(), memory_limit=limit)


def test_a_model_larger_than_memory_streams_by_itself_or_is_refused(tmp_path, monkeypatch):
    folder = shaped_like("Qwen/Qwen3-4B-Instruct-2507", tmp_path)
    monkeypatch.setattr(memory, "available", lambda _: 8 * 10**9)
    plan = loading.plan(folder, Options(), "cpu")
    assert plan.memory <= 8e9 < plan.streamed and plan.device_map["model.layers.35"] == "cpu"
    with pytest.raises(InputError, match="needs about 4.. GB .* 2.0 GB is available"):
        loading.plan(folder, Options(), "cpu", "2GB")


def test_the_largest_model_spreads_over_two_gpus(tmp_path, monkeypatch):
    monkeypatch.setattr(devices, "choose", lambda _: ["cuda:0", "cuda:1"])
    monkeypatch.setattr(memory, "available", lambda _: 80 * 10**9)
    plan = loading.plan(shaped_like("Qwen/Qwen3-30B-A3B-Instruct-2507", tmp_path), Options())
    assert set(plan.device_map.values()) == {"cuda:0", "cuda:1"} and not plan.streamed
    assert plan.device_map["lm_head"] == plan.device_map["model.layers.47"]


def test_a_busy_gpu_is_passed_over(tmp_path, monkeypatch):
    monkeypatch.setattr(devices, "choose", lambda _: ["cuda:0", "cuda:1"])
    monkeypatch.setattr(memory, "available", lambda where: 10**8 if where == "cuda:0" else 8e10)
    plan = loading.plan(shaped_like("Qwen/Qwen3-4B-Instruct-2507", tmp_path), Options())
    assert set(plan.device_map.values()) == {"cuda:1"} and "on cuda:1" in str(plan)


@pytest.mark.parametrize("model", SHAPES)
def test_the_catalogue_states_the_planned_sizes(model, tmp_path):
    folder, entry = shaped_like(model, tmp_path), MODELS[model]
    assert loading.plan(folder, Options(), here=False).memory / 1e9 == pytest.approx(
        entry.memory, abs=0.1
    )
    loading.plan(folder, Options(), memory_limit=f"{entry.streamed + 0.1}GB", here=False)
    with pytest.raises(InputError):
        loading.plan(folder, Options(), memory_limit=f"{entry.streamed - 0.3}GB", here=False)


@pytest.mark.parametrize(("model", "limit"), [("4B", "4.05GB"), ("30B-A3B", "10GB")])
def test_a_model_that_misses_its_limit_narrowly_is_still_tried(model, limit, tmp_path):
    folder = shaped_like(f"Qwen/Qwen3-{model}-Instruct-2507", tmp_path)
    plan = loading.plan(folder, Options(), memory_limit=limit, here=False)
    assert set(plan.layout.places[:-1]) == {"disk"}


def test_float64_is_never_asked_of_mps():
    class OnMps:
        device = torch.device("mps")

        def cpu(self):
            return torch.ones(1)

    assert products.wide(OnMps()).dtype == torch.float64


@pytest.mark.skipif(not torch.accelerator.is_available(), reason="needs a GPU")
@pytest.mark.parametrize("kind", ["qwen3", "qwen3_moe"])
def test_a_gpu_and_a_model_split_over_devices_agree_with_the_cpu(kind):
    from accelerate import dispatch_model

    want = GradientProbe(tiny_model(kind, tied=False), tiny_tokenizer()).measure(PAIRS).cosine
    first, *_, last = devices.choose("auto") * 2
    places = {
        f"model.{name}": first
        for name in ("embed_tokens", "rotary_emb", "layers.0", "layers.1", "layers.3")
    }
    model = dispatch_model(
        tiny_model(kind, tied=False),
        places | {"model.layers.2": last, "model.norm": last, "lm_head": last},
    )
    np.testing.assert_allclose(
        GradientProbe(model, tiny_tokenizer()).measure(PAIRS).cosine, want, atol=1e-4
    )


def test_with_the_hub_unreachable_a_cached_model_loads_and_nothing_is_retried(monkeypatch):
    checkpoints.fetch(checkpoints.locate(SMALL))
    loading.load_tokenizer(SMALL)
    with socket.socket() as closed:
        closed.bind(("127.0.0.1", 0))
        monkeypatch.setenv("HF_ENDPOINT", f"http://127.0.0.1:{closed.getsockname()[1]}")
        program = f"from lpakit import GradientProbe as P; print(P({SMALL!r})); P('no/model')"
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
    save_file(
        {
            name: value.clone()
            for name, value in load_file(weights).items()
            if "lm_head" not in name
        },
        weights,
    )
    with pytest.raises(InputError, match="lacks lm_head.weight"):
        GradientProbe(tmp_path)


def test_a_plan_refuses_a_folder_without_all_its_weights_and_an_encoder_decoder(tmp_path):
    saved(tiny_model(), tmp_path, max_shard_size="40KB")
    for lost in (min(tmp_path.glob("model-*")), tmp_path / "model.safetensors.index.json"):
        lost.unlink()
        with pytest.raises(InputError, match="lacks its weights"):
            loading.plan(str(tmp_path), Options())
    for kind in ("t5", "bart"):  # BART's decoder alone would load as a causal model
        AutoConfig.for_model(kind).save_pretrained(tmp_path)
        with pytest.raises(InputError, match="is an encoder-decoder model. Use a decoder-only"):
            loading.plan(str(tmp_path), Options())


@pytest.mark.parametrize(
    ("error", "cure"),
    [
        (OSError(28, "No space left on device"), "The disk is full"),
        (
            torch.OutOfMemoryError("CUDA out of memory. Tried to allocate 2.00 GiB"),
            "Memory ran out",
        ),
        (RuntimeError("DefaultCPUAllocator: can't allocate memory"), "Memory ran out"),
    ],
)
def test_a_load_that_runs_out_of_room_says_so(error, cure, tmp_path, monkeypatch):
    def fail(*_, **__):
        raise OSError("Can't load the model") from error

    monkeypatch.setattr(loading.AutoModelForCausalLM, "from_pretrained", fail)
    with pytest.raises(InputError, match=cure):
        GradientProbe(saved(tiny_model(), tmp_path))


def test_no_kernel_from_the_hub_is_asked_for_even_where_they_are_enabled(tmp_path, monkeypatch):
    asked = []
    monkeypatch.setattr("transformers.modeling_utils._kernels_enabled", lambda: True, raising=False)
    monkeypatch.setattr(
        "transformers.PreTrainedModel.set_use_kernels", lambda _, use, *__, **___: asked.append(use)
    )
    GradientProbe(saved(tiny_model(), tmp_path), progress=False)
    assert asked == [False]


def test_an_adapter_folder_loads_on_its_base_and_is_trainable(tmp_path):
    base = loading.AutoModelForCausalLM.from_pretrained(saved(tiny_model(), tmp_path / "base"))
    config = peft.LoraConfig(r=2, target_modules=["down_proj"], init_lora_weights=False)
    adapted, folder = peft.get_peft_model(base, config).eval(), str(tmp_path / "adapter")
    adapted.save_pretrained(folder)
    loaded = loading.load(loading.plan(folder, Options(modules="lora_A")), False)
    ids = torch.tensor([loading.load_tokenizer(folder)("The capital of France").input_ids])
    torch.testing.assert_close(loaded(ids).logits, adapted(ids).logits)
    trainable = [name for name, value in loaded.named_parameters() if value.requires_grad]
    assert len(trainable) == 8 and all("lora_" in name for name in trainable)
    assert loaded.name_or_path == folder and not loaded.training

    weights = f"{folder}/adapter_model.safetensors"
    save_file(
        {name: value.clone() for name, value in load_file(weights).items() if ".3." not in name},
        weights,
    )
    with pytest.raises(InputError, match="missing adapter keys"):
        loading.load(loading.plan(folder, Options()), False)
    (tmp_path / "base").rename(tmp_path / "moved")
    with pytest.raises(InputError, match="base_model_name_or_path"):
        loading.plan(folder, Options())


def test_a_package_that_peft_cannot_import_is_named_as_the_cause(tmp_path, monkeypatch):
    base = loading.AutoModelForCausalLM.from_pretrained(saved(tiny_model(), tmp_path / "base"))
    peft.get_peft_model(base, peft.LoraConfig(target_modules=["down_proj"])).save_pretrained(
        tmp_path / "adapter"
    )

    def as_on_colab():  # with peft 0.21
        raise ImportError("Found an incompatible version of torchao. Found version 0.10.0")

    monkeypatch.setattr("peft.tuners.lora.torchao.is_torchao_available", as_on_colab)
    for load in (GradientProbe, partial(adapters.with_adapter, tiny_model())):
        with pytest.raises(InputError, match=r"torchao.*\. The fault is in the installed packages"):
            load(tmp_path / "adapter")


SEEING = {
    "hidden_size": 16,
    "intermediate_size": 16,
    "num_attention_heads": 2,
    "image_size": 28,
    "patch_size": 14,
}


@pytest.mark.parametrize(
    ("kind", "text", "vision"),
    [
        ("gemma3", {}, SEEING | {"num_hidden_layers": 1}),
        (
            "mistral3",
            {"model_type": "mistral"},
            SEEING | {"model_type": "pixtral", "num_hidden_layers": 1},
        ),
        (
            "qwen3_vl",
            {
                "rope_parameters": {
                    "rope_type": "default",
                    "rope_theta": 1e4,
                    "mrope_section": [2, 1, 1],
                }
            },
            {
                "hidden_size": 16,
                "intermediate_size": 16,
                "num_heads": 2,
                "depth": 1,
                "out_hidden_size": 32,
            },
        ),
    ],
)
def test_a_text_and_vision_folder_is_measured_on_its_language_model(kind, text, vision, tmp_path):
    text = SHAPE | GATED | {"vocab_size": VOCABULARY} | text
    model = AutoModelForImageTextToText.from_config(
        AutoConfig.for_model(kind, text_config=text, vision_config=vision)
    ).eval()
    probe = GradientProbe(saved(model, tmp_path), progress=False)
    ids = torch.tensor([tiny_tokenizer()("A star").input_ids])
    want = model(ids).logits[0, :-1].log_softmax(-1).gather(1, ids[0, 1:, None]).sum().item()
    found = probe.measure(PAIRS[3:4])
    assert (
        found.logprob.item() == pytest.approx(want, abs=1e-4) and 0 < abs(found.cosine.item()) < 1
    )
