"""Puts a peft adapter from a folder on a model, and takes one off."""

import copy
import re
import warnings
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from pathlib import Path
from typing import Any

import torch
from torch import nn

from lpakit.errors import InputError, TooLarge
from lpakit.models.checkpoints import refused
from lpakit.models.temporary import model_lock, swapped

# These initializations of a LoRA take a part out of the base model's weights. The folder does not
# hold that part, so peft works it out again. For the second kind, it does not find the same one.
REPEATABLE = ("pissa", "olora", "loftq")
UNREPEATABLE = ("pissa_niter", "lora_ga", "corda", "astra")
# The settings in which a plain LoRA may differ from peft's defaults.
PLAIN = (
    "r|lora_alpha|lora_dropout|use_rslora|fan_in_fan_out|.*_pattern|(target|exclude)_modules|"
    "layers_to_transform|task_type|base_model_name_or_path|revision|inference_mode|auto_mapping|"
    "peft_version|init_lora_weights"
)


def read_config(folder: Path) -> Any:
    import peft

    with refused(f"{folder} is no adapter", "Give the folder that save_pretrained wrote."):
        return peft.PeftConfig.from_pretrained(str(folder))


def _starts_by(config: Any, methods: tuple[str, ...]) -> bool:
    return str(getattr(config, "init_lora_weights", "")).lower().startswith(methods)


def is_plain_lora(folder: Path) -> bool:
    """Whether the adapter only adds B·A·x to a layer's output. Then that layer may be streamed."""
    config = read_config(folder)
    if config.peft_type != "LORA" or config.init_lora_weights not in (True, False, "gaussian"):
        return False
    usual = type(config)().to_dict()
    unusual = [name for name, value in config.to_dict().items() if value != usual[name]]
    return all(re.fullmatch(PLAIN, name) for name in unusual)


def with_adapter(model: Any, folder: Path) -> Any:
    """The model with the adapter on it. peft changes `model` in place."""
    import peft

    config = read_config(folder)
    if _starts_by(config, UNREPEATABLE):
        raise InputError(
            f"The adapter {folder} began with {config.init_lora_weights}, which changed the base "
            "model in a way that its folder does not record. Save the merged model, or a plain "
            "LoRA by save_pretrained(path_initial_model_for_weight_conversion=...)."
        )
    cure = "Give the model that it was trained on, and the whole folder that save_pretrained wrote."
    with (
        refused(f"The adapter {folder} can't be put on this base model", cure),
        _looking_resident(model, folder),
        warnings.catch_warnings(action="ignore"),
    ):
        config.inference_mode = config.is_prompt_learning  # any other adapter stays trainable
        adapted = peft.get_peft_model(model, config)
        renamed = getattr(model, "_checkpoint_conversion_mapping", None)
        report = adapted.load_adapter(folder, "default", torch_device="cpu", key_mapping=renamed)
        for kind in ("missing", "unexpected"):
            for name in getattr(report, f"{kind}_keys"):
                raise ValueError(f"{kind} adapter keys, as only one of the two has {name}")
    return adapted.eval()


@contextmanager
def _looking_resident(model: Any, folder: Path) -> Iterator[None]:
    """peft would copy all of a streamed model, so it is shown zeros that take no memory."""
    device = model.get_input_embeddings().weight.device
    streamed = {name: value for name, value in model.named_parameters() if value.is_meta}
    if streamed and not is_plain_lora(folder):
        raise TooLarge(f"The adapter {folder} is no plain LoRA, so its base must fit in memory.")
    with model_lock(), ExitStack() as stack:
        stack.enter_context(swapped(vars(model), "hf_device_map", None))
        for name, value in streamed.items():
            path, _, attribute = name.rpartition(".")
            zeros = nn.Parameter(torch.zeros((), device=device).expand(value.shape))
            stack.enter_context(swapped(model.get_submodule(path)._parameters, attribute, zeros))
        yield


def without_adapter(model: Any) -> Any:
    """A copy of a model in float32, as it was before peft put any adapter on it."""
    twin = copy.deepcopy(model).float()
    for config in getattr(twin, "peft_config", {}).values():
        trains_biases = getattr(config, "bias", "none") != "none"
        if (
            trains_biases
            or _starts_by(config, REPEATABLE + UNREPEATABLE)
            or not hasattr(twin, "unload")
        ):
            raise InputError(
                "peft has changed the base model in place, and that can't be undone. "
                "Give the base model's folder, or load it afresh."
            )
    if not hasattr(twin, "unload"):
        return twin
    with warnings.catch_warnings(action="ignore"):  # that it was not merged
        twin.unmerge_adapter()
    return twin.unload()
