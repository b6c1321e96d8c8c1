"""Plans a load from the configuration, so that the user learns the sizes first, and then loads."""

import os
import platform
import shutil
import sys
import tempfile
import weakref
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from typing import Any

import huggingface_hub as hub
import psutil
import torch
import transformers
from transformers import (
    AutoConfig,
    AutoModelForCausalLM,
    AutoModelForImageTextToText,
    AutoTokenizer,
)

from lpakit.arguments import parse_size
from lpakit.errors import InputError, notice
from lpakit.models import checkpoints, devices, memory
from lpakit.models.adapters import with_adapter
from lpakit.models.anatomy import find_blocks, select_weights
from lpakit.models.checkpoints import Checkpoint, explained
from lpakit.models.memory import Layout, Shape
from lpakit.options import Options
from lpakit.paths import cache_folder


@dataclass(frozen=True)
class Plan:
    """What loading a model will cost, in bytes, and where its parts will go."""

    checkpoint: Checkpoint
    config: Any
    precision: str
    shape: Shape
    layout: Layout
    device_map: dict[str, str]

    @property
    def name(self) -> str:
        return self.checkpoint.name

    @property
    def download(self) -> int:
        return self.checkpoint.download

    @property
    def memory(self) -> int:
        return self.layout.memory

    @property
    def streamed(self) -> int:
        return sum(self.layout.waiting.values())

    def __str__(self) -> str:
        return f"{self.checkpoint}, {self.layout}"


def _source(checkpoint: Checkpoint, online: bool = False) -> dict[str, Any]:
    """Arguments for `from_pretrained`."""
    return {
        "revision": checkpoint.commit,
        "local_files_only": not online,
        "trust_remote_code": False,
    }


def _auto_class(name: str, config: Any) -> Any:
    """A text-and-vision model is loaded whole, and the probe finds the language model in it."""
    if getattr(config, "quantization_config", None):
        raise InputError(f"{name} is quantized, so it has no gradients. Use the unquantized model.")
    for auto in (AutoModelForCausalLM, AutoModelForImageTextToText):
        if type(config) in auto._model_mapping and not config.is_encoder_decoder:
            return auto
    kind = "an encoder-decoder" if config.is_encoder_decoder else f"a {config.model_type}"
    raise InputError(
        f"{name} is {kind} model. Use a decoder-only causal language model, such as GPT-2."
    )


def survey(checkpoint: Checkpoint, options: Options) -> tuple[Any, Any, Shape]:
    """The configuration, a model without weights, and its shape. Unfit options are refused."""
    whole = checkpoint.whole
    with explained(checkpoint.name):
        config = AutoConfig.from_pretrained(whole.name, **_source(whole))
        stored = (config.dtype or torch.float32).itemsize
        with torch.device("meta"):
            skeleton = _auto_class(whole.name, config).from_config(config, trust_remote_code=False)
            if checkpoint.base:
                import peft

                adapter = peft.PeftConfig.from_pretrained(str(checkpoint.folder))
                adapter.inference_mode, adapter.base_model_name_or_path = False, None
                peft.get_peft_model(skeleton, adapter, low_cpu_mem_usage=True)
    anatomy = select_weights(skeleton, options)
    blocks = anatomy.blocks
    counts = tuple(sum(value.numel() for value in block.parameters()) for block in blocks)
    extra = 0
    if options.method == "autograd":  # the two whole gradients of a pair, in float32
        extra += 2 * 4 * sum(weight.value.numel() for weight in anatomy.weights)
    if options.metric == "whitened":
        extra += memory.for_moments([weight.inputs for weight in anatomy.matrices])
    experts = [x for name, x in blocks.named_parameters() if "experts" in name and x.ndim == 3]
    chosen = getattr(anatomy.config, "num_experts_per_tok", 0)
    idle = sum(stack.numel() * (1 - chosen / len(stack)) for stack in experts)
    shape = Shape(
        counts,
        rest=sum(value.numel() for value in skeleton.parameters()) - sum(counts),
        hidden=anatomy.config.hidden_size,
        stored=stored,
        frozen=0 if checkpoint.base else anatomy.frozen,  # peft would copy all of a streamed model
        extra=extra,
        rewritten=bool(experts) or any(file.endswith(".bin") for file in whole.weights),
        active=1 - idle / sum(counts),
    )
    return config, skeleton, shape


def plan(
    name: str,
    options: Options,
    device: str = "auto",
    memory_limit: str | int | None = None,
    here: bool = True,
    revision: str | None = None,
) -> Plan:
    """Fetches no weights. A model that is to run `here` must fit."""
    checkpoint = checkpoints.locate(name, revision)
    config, skeleton, shape = survey(checkpoint, options)
    limit = parse_size(memory_limit) if memory_limit else sys.maxsize
    free, host = {"the worker": limit}, 0
    checkpoint.require_weights()
    if here:
        room = {where: min(limit, memory.available(where)) for where in devices.choose(device)}
        # The first device gets the head, so a busy GPU must not be first.
        free = {where: room[where] for where in sorted(room, key=room.__getitem__, reverse=True)}
        host = min(limit, memory.available("cpu")) if all("cuda" in where for where in free) else 0
    layout = memory.arrange(name, shape, options.precision, free, host)
    if here:
        layout.require_disk(name)
    path = find_blocks(skeleton)[0]
    device_map = dict.fromkeys(_beside(skeleton, path), next(iter(free)))
    device_map |= {f"{path}.{number}": place for number, place in enumerate(layout.places)}
    return Plan(checkpoint, config, options.precision, shape, layout, device_map)


def _beside(module: torch.nn.Module, path: str) -> Iterator[str]:
    """The names of all that lies outside the submodule at `path`."""
    step, _, rest = path.partition(".")
    yield from (
        name for name in [*module._modules, *module._parameters, *module._buffers] if name != step
    )
    if rest:
        yield from (f"{step}.{name}" for name in _beside(module.get_submodule(step), rest))


def load_tokenizer(name: str, revision: str | None = None) -> Any:
    """An adapter that has no tokenizer of its own gets its base's."""
    source = checkpoints.locate(name, revision)
    with explained(name):
        file = "tokenizer_config.json"
        if source.base and not (source.folder / file).exists():
            own = source.online and hub.file_exists(name, file, revision=source.commit)
            source = source if own else source.base
        tokenizer = AutoTokenizer.from_pretrained(source.name, **_source(source, source.online))
        if len(tokenizer) <= len(tokenizer.all_special_ids) + 1:
            raise FileNotFoundError("no tokenizer files")
        return tokenizer


def load(plan: Plan, progress: bool) -> Any:
    """Load the model as planned, after saying what that takes."""
    if progress:
        print(plan, file=sys.stderr)
    checkpoints.fetch(plan.checkpoint, progress)
    whole = plan.checkpoint.whole
    places = set(plan.device_map.values())
    # On a GPU, transformers would swap in kernels from the hub if `kernels` were installed.
    settings: dict[str, Any] = {"use_kernels": False}
    settings["device_map"] = plan.device_map if len(places) > 1 else {"": min(places)}
    if getattr(plan.config.get_text_config(), "attn_logit_softcapping", None):
        settings["attn_implementation"] = "eager"  # the fused kernel leaves Gemma 2's cap out
    with (
        explained(plan.name),
        _weights_bar(progress and plan.memory > 4e9),
        torch.inference_mode(False),
    ):
        if "disk" in places:
            scratch = _scratch_folder()
            settings["offload_folder"] = scratch.name
        model, report = _auto_class(whole.name, plan.config).from_pretrained(
            whole.name, dtype=plan.precision, output_loading_info=True, **_source(whole), **settings
        )
        if report["missing_keys"]:
            raise InputError(
                f"{whole.name} lacks {min(report['missing_keys'])}, which would be random. "
                "Use a whole checkpoint."
            )
        if report["unexpected_keys"]:
            notice(
                f"{whole.name} holds {min(report['unexpected_keys'])}, which its model has no "
                "place for. All such tensors are left out. If they are an adapter's, merge it, "
                "or save it with peft."
            )
        if "disk" in places:
            weakref.finalize(model, scratch.cleanup)
        if not plan.checkpoint.base:
            return model
        adapted = with_adapter(model, plan.checkpoint.folder)
        model.name_or_path = plan.name
        return adapted


def _scratch_folder() -> tempfile.TemporaryDirectory:
    """accelerate reads a checkpoint in place, and writes here only weights that must be rearranged.

    The system's temporary folder may be in memory, so this one is in the cache. The folders of
    processes that were killed are removed.
    """
    parent = cache_folder() / "offload" / platform.node()
    parent.mkdir(parents=True, exist_ok=True)
    for old in parent.glob("[0-9]*-*"):
        if not psutil.pid_exists(int(old.name.partition("-")[0])):
            shutil.rmtree(old, ignore_errors=True)
    return tempfile.TemporaryDirectory(
        prefix=f"{os.getpid()}-", dir=parent, ignore_cleanup_errors=True
    )


@contextmanager
def _weights_bar(shown: bool) -> Iterator[None]:
    """transformers' own bar, only for a load that takes a while."""
    before = transformers.logging.set_tqdm_hook(
        lambda bar, args, kwargs: bar(*args, **kwargs | {"disable": not shown, "leave": False})
    )
    try:
        yield
    finally:
        transformers.logging.set_tqdm_hook(before)
