"""The update between two models is right, by what peft or transformers runs, or it is refused."""

import copy
import itertools
import random
import warnings

import numpy as np
import peft
import pytest
import torch
from transformers import AutoModelForCausalLM

from lpakit import InputError, Notice, difference, ripples_of
from lpakit.errors import TooLarge
from tests.editing.test_edits import NAMED, QUERIES, plain_score, probe_of, state
from tests.editing.test_updates import DOWN, adapted, moved, random_update, scores
from tests.tiny import KINDS, saved, tiny_model

pytestmark = pytest.mark.filterwarnings("ignore::UserWarning:peft")


def trained(model, steps=2, rate=1e-2):
    adam = torch.optim.Adam([value for value in model.parameters() if value.requires_grad], rate)
    for _ in range(steps):
        adam.zero_grad()
        (-plain_score(model, *QUERIES[0])).backward()
        adam.step()
    return model


def assert_gives(base, update, edited):
    """Base plus update, with tied parameters taken apart if it names both, scores as `edited`."""
    base = copy.deepcopy(base)
    head = base.get_output_embeddings()
    embedding = next(iter(dict(base.named_parameters())))
    if {embedding, "lm_head.weight"} <= set(update):
        head.weight = torch.nn.Parameter(head.weight.detach().clone())
    np.testing.assert_allclose(scores(moved(base, update)), scores(edited), atol=3e-4)


def test_the_difference_of_models_and_of_folders_holds_only_what_changed(tmp_path):
    base = tiny_model("gpt2")
    update = random_update(base, "wte") | random_update(base, "h.2.mlp.c_fc")
    edited = moved(base, update)
    edited.save_pretrained(tmp_path / "edited")  # with no tokenizer
    for found in (
        difference(base, edited),
        difference(saved(base, tmp_path / "base"), tmp_path / "edited"),
    ):
        torch.testing.assert_close(found, update)
    with pytest.warns(Notice, match="update is empty"):
        assert difference(base, copy.deepcopy(base)) == {}


def test_a_checkpoint_saved_in_16_bits_does_not_count_as_edited_everywhere():
    base = tiny_model()
    with pytest.warns(Notice, match="only by rounding"):
        assert list(difference(base, moved(base, random_update(base, DOWN)).bfloat16())) == [DOWN]


def test_small_steps_from_a_16_bit_base_are_no_rounding(tmp_path):
    base = tiny_model().bfloat16()
    edited = trained(copy.deepcopy(base).float(), 5, 1e-5)
    wanted = {name: value - base.get_parameter(name) for name, value in edited.named_parameters()}
    torch.testing.assert_close(difference(saved(base, tmp_path), edited), wanted, atol=0, rtol=0)


@pytest.mark.parametrize(
    ("kind", "config"),
    [
        (
            "gpt2",
            peft.LoraConfig(
                target_modules=["c_attn", "c_proj"], lora_alpha=32, use_rslora=True, bias="all"
            ),
        ),
        ("llama", peft.LoraConfig(target_modules=["v_proj", "lm_head"], use_dora=True)),
        ("qwen3", peft.LoraConfig(target_modules=["embed_tokens"], modules_to_save=["lm_head"])),
        (
            "llama",
            peft.LoraConfig(
                target_modules=["v_proj"], trainable_token_indices=list(range(300, 400))
            ),
        ),
        ("llama", peft.IA3Config()),
        (
            "mixtral",
            peft.LoraConfig(
                target_modules=[],
                target_parameters=["mlp.experts.gate_up_proj", "mlp.experts.down_proj"],
            ),
        ),
    ],
)
def test_the_update_of_an_adapter_does_what_the_adapter_does(kind, config, tmp_path):
    base = tiny_model(kind, **KINDS["llama"]) if kind == "mixtral" else tiny_model(kind)
    model = adapted(copy.deepcopy(base), config)
    model.save_pretrained(tmp_path, save_embedding_layers=False)
    originals = state(base), state(model)
    for edited in (model, tmp_path):
        table = ripples_of(probe_of(base), difference(base, edited), NAMED)
        assert table.actual.abs().max() > 0.05
        np.testing.assert_allclose(table.before + table.actual, scores(model), atol=2e-4)
    assert (state(base), state(model)) == originals


def test_models_and_adapters_that_do_not_match_are_refused(tmp_path):
    base, resized, hooked = tiny_model(), tiny_model(), tiny_model()
    resized.resize_token_embeddings(608, mean_resizing=False)
    hooked.model.layers[0].mlp.register_forward_hook(lambda _, __, output: 2 * output)
    adapted(tiny_model(num_hidden_layers=5), peft.LoraConfig()).save_pretrained(tmp_path / "deeper")
    adapted(tiny_model(hidden_size=64), peft.LoraConfig()).save_pretrained(tmp_path / "wider")
    prompted = adapted(
        tiny_model(), peft.PromptTuningConfig(task_type="CAUSAL_LM", num_virtual_tokens=2)
    )
    for edited, message in [
        (resized, "resize_token_embeddings"),
        (tiny_model("gpt2"), "two versions of one model"),
        (tmp_path / "deeper", "only one of the two has .*layers.4"),
        (tmp_path / "wider", "size mismatch"),
        (prompted, "changes no weight"),
        (hooked, "a hook"),
        (base.state_dict(), "is no model"),
    ]:
        with (
            pytest.raises(InputError, match=message),
            warnings.catch_warnings(action="error", category=Notice),
        ):
            difference(base, edited)


def test_a_base_that_pissa_changed_in_place_is_refused():
    base = tiny_model()
    model = adapted(base, peft.LoraConfig(init_lora_weights="pissa"))
    with pytest.raises(InputError, match="can't be undone"):
        difference(base, model)


def test_running_out_of_memory_is_called_so(tmp_path, monkeypatch):
    adapted(tiny_model(), peft.LoraConfig()).save_pretrained(tmp_path)
    monkeypatch.setattr(peft.PeftModel, "load_adapter", lambda *_, **__: torch.empty(2**60))
    with pytest.raises(TooLarge, match="Memory ran out"):
        difference(tiny_model(), tmp_path)


# Each is a name of peft's configuration, its settings, and the cause of any refusal.
METHODS = {
    "lora": ("Lora", {}, None),
    "dora": ("Lora", {"use_dora": True}, None),
    "pissa": ("Lora", {"init_lora_weights": "pissa"}, None),
    "olora": ("Lora", {"init_lora_weights": "olora"}, None),
    "saved modules": ("Lora", {"modules_to_save": ["norm", "ln_f", "final_layer_norm"]}, None),
    "random pissa": ("Lora", {"init_lora_weights": "pissa_niter_2"}, "weight_conversion"),
    "lora bias": ("Lora", {"lora_bias": True}, "can't merge"),
    "activated lora": ("Lora", {"alora_invocation_tokens": [3]}, "can't merge"),
    "adalora": ("AdaLora", {"total_step": 10}, None),
    "loha": ("LoHa", {}, None),
    "lokr": ("LoKr", {}, None),
    "oft": ("OFT", {"oft_block_size": 4}, None),
    "hra": ("HRA", {}, None),
    "vera": ("Vera", {"r": 4}, None),
    "fourier": ("FourierFT", {"n_frequency": 20}, None),
    "miss": ("Miss", {"r": 4}, None),
    "road": ("Road", {"group_size": 4}, None),
    "shira": ("Shira", {"r": 2}, None),
    "random psoft": ("Psoft", {"r": 2, "psoft_svd": "lowrank"}, "drawn at random"),
    "hira": ("Hira", {}, None),
}
LAYERS = {"gpt2": ["c_fc"], "gpt_neox": ["dense"]}


def method_config(method, kind):
    name, settings, _ = METHODS[method]
    return getattr(peft, f"{name}Config")(target_modules=LAYERS.get(kind, ["v_proj"]), **settings)


def drawn_cases():
    """Every method on one architecture, and every architecture at least once."""
    kinds = random.Random(0).sample(list(KINDS), len(KINDS))
    return list(zip(METHODS, itertools.cycle(kinds)))


@pytest.mark.parametrize(("method", "kind"), drawn_cases())
def test_any_method_on_any_architecture_is_right_or_refused_with_its_cause(method, kind, tmp_path):
    folder = saved(tiny_model(kind, num_hidden_layers=2), tmp_path / "base")
    base = AutoModelForCausalLM.from_pretrained(folder, attn_implementation="eager")
    model = peft.get_peft_model(copy.deepcopy(base), method_config(method, kind)).eval()
    for name in ("first", "second"):
        trained(model).save_pretrained(tmp_path / name)
    torch.manual_seed(1)  # the folder is read in another process
    try:
        first = difference(folder, tmp_path / "first")
        second = difference(tmp_path / "first", tmp_path / "second")
    except InputError as error:
        assert METHODS[method][2] and METHODS[method][2] in str(error)
    else:
        assert first and second
        assert_gives(moved(base, first), second, model)
