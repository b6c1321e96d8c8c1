"""Plans a load from the configuration alone, so that the user learns the sizes first, and then loads."""

import hashlib
import os
import platform
import shutil
import sys
import tempfile
import weakref
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import huggingface_hub as hub
import psutil
import torch
import transformers
from transformers import AutoConfig, AutoModelForCausalLM, AutoTokenizer

from lpakit.errors import InputError
from lpakit.gradients import memory
from lpakit.gradients.anatomy import dissect, find_blocks
from lpakit.gradients.memory import gb
from lpakit.options import Options, parse_size
from lpakit.paths import cache_folder


@dataclass(frozen=True)
class Plan:
    """What loading a model will cost, in bytes, and where its parts will go."""

    name: str
    config: Any
    precision: str
    download: int
    memory: int
    streamed: int
    device_map: dict[str, str]

    def __str__(self) -> str:
        where = ", ".join(sorted(set(self.device_map.values()) - {"disk"}))
        download = f"{gb(self.download)} to download" if self.download else "nothing to download"
        streamed = f", streaming {gb(self.streamed)} of frozen layers" if self.streamed else ""
        return f"{self.name}: {download}, about {gb(self.memory)} of memory on {where}{streamed}"


@contextmanager
def _explained(name: str) -> Iterator[None]:
    """Turns the many ways in which a load can fail into one short error."""
    try:
        yield
    except InputError:
        raise
    except Exception as error:
        reason = str(error).strip().partition("\n")[0][:200]
        if Path(name).is_dir():
            cure = "The folder needs config.json, the weights and the tokenizer of a causal language model."
        else:
            cure = "Check the name and the network, log in if the model is gated, or give a local folder."
        raise InputError(f"Cannot load the model {name!r}. {cure} ({reason})") from None


def _sourcing(name: str) -> dict[str, bool]:
    """Arguments for `from_pretrained`. One quick try of the hub saves its 20 s of retries for every file."""
    reached = False
    if not Path(name).is_dir():
        try:
            reached = bool(hub.get_hf_file_metadata(hub.hf_hub_url(name, "config.json")))
        except Exception as error:
            reached = isinstance(error, hub.errors.HfHubHTTPError)
    return {"local_files_only": not reached, "trust_remote_code": False}


def revision(name: str) -> str | None:
    """The hub commit of a cached model."""
    path = None if Path(name).exists() else hub.try_to_load_from_cache(name, "config.json")
    return Path(path).parent.name if isinstance(path, str) else None


def fingerprint(name: str) -> str | None:
    """Tells one state of a local checkpoint from another, by the size and a sample of each of its files."""
    if not Path(name).is_dir():
        return None
    digest = hashlib.sha256()
    for path in sorted(Path(name).iterdir()):
        if path.suffix in (".safetensors", ".bin") or path.name.startswith(("config.", "tokenizer", "chat_")):
            size = path.stat().st_size
            digest.update(f"{path.name}:{size}".encode())
            with path.open("rb") as file:
                for offset in range(0, size, max(4096, size // 1024)):
                    file.seek(offset)
                    digest.update(file.read(4096))
    return digest.hexdigest()


def fetch(plan: Plan) -> None:
    """Download the weights once, ahead of workers that may have no network."""
    if plan.download:
        with _explained(plan.name):
            hub.snapshot_download(plan.name, allow_patterns=["model*.safetensors*", "generation_config.json"])


def _download_size(name: str, full: int) -> int:
    """What is still to be fetched of `full` bytes of weights."""
    if Path(name).is_dir():
        return 0
    folder = Path(str(hub.try_to_load_from_cache(name, "config.json"))).parent
    have = sum(path.stat().st_size for kind in ("safetensors", "bin") for path in folder.glob(f"*.{kind}"))
    return full - have if have < 0.99 * full else 0


def plan(
    name: str,
    options: Options,
    device: str = "auto",
    memory_limit: str | int | None = None,
    here: bool = True,
) -> Plan:
    """Fetches nothing but the configuration. A model that is to run `here` and cannot fit is refused."""
    with _explained(name):
        config = AutoConfig.from_pretrained(name, **_sourcing(name))
        if getattr(config, "quantization_config", None):
            raise InputError(f"{name} is quantized, so it has no gradients. Use the unquantized model.")
        stored = (config.dtype or torch.float32).itemsize
        with torch.device("meta"):
            skeleton = AutoModelForCausalLM.from_config(config, trust_remote_code=False)
    anatomy = dissect(skeleton, options)
    path, blocks = find_blocks(skeleton)
    counts = [sum(value.numel() for value in block.parameters()) for block in blocks]
    total = sum(value.numel() for value in skeleton.parameters())
    # With bfloat16, all but the frozen blocks are held twice while measuring: as loaded, and in float32.
    low, high = (4, 4) if options.precision == "float32" else (2, 6)
    sizes = [count * (low if number < anatomy.frozen else high) for number, count in enumerate(counts)]
    rest = (total - sum(counts)) * high
    # Python and torch, the activations of a batch, and one streamed block as stored and as computed.
    working = 400_000_000 + 400_000 * config.get_text_config().hidden_size + max(counts) * (4 + stored)
    if options.method == "autograd":
        working += 2 * 4 * sum(weight.value.numel() for weight in anatomy.weights)

    limit = parse_size(memory_limit) if memory_limit else sys.maxsize
    free = {"the worker": limit}
    if here:
        free = {where: min(limit, memory.available(torch.device(where))) for where in memory.devices(device)}
    first = next(iter(free))
    room = {where: size - working - rest * (where == first) for where, size in free.items()}
    spare_cpu = min(limit, memory.available(torch.device("cpu"))) - working if "cuda" in first else 0
    places = memory.place(sizes, anatomy.frozen, room, spare_cpu) if room[first] >= 0 else None
    if places is None:
        raise InputError(
            f"{name} needs about {gb(working + rest + sum(sizes[anatomy.frozen :]))} even with its frozen layers "
            f"on disk, and {gb(sum(free.values()))} is available on {', '.join(free)}. Free some memory, raise "
            "memory_limit, measure only the last layer with tied_head='separate', or use a smaller model."
        )
    download = _download_size(name, total * stored)
    Path(hub.constants.HF_HUB_CACHE).mkdir(parents=True, exist_ok=True)
    if download > (disk := shutil.disk_usage(hub.constants.HF_HUB_CACHE).free):
        raise InputError(
            f"{name} is a {gb(download)} download and {gb(disk)} is free. Point HF_HOME elsewhere."
        )

    device_map = dict.fromkeys(_beside(skeleton, path), first)
    device_map |= {f"{path}.{number}": place for number, place in enumerate(places)}
    streamed = sum(size for size, place in zip(sizes, places, strict=True) if place not in free)
    return Plan(
        name,
        config,
        options.precision,
        download,
        working + rest + sum(sizes) - streamed,
        streamed,
        device_map,
    )


def _beside(module: torch.nn.Module, path: str) -> Iterator[str]:
    """The names of all that lies outside the submodule at `path`."""
    step, _, rest = path.partition(".")
    yield from (name for name in [*module._modules, *module._parameters, *module._buffers] if name != step)
    if rest:
        yield from (f"{step}.{name}" for name in _beside(module.get_submodule(step), rest))


def load_tokenizer(name: str) -> Any:
    with _explained(name):
        tokenizer = AutoTokenizer.from_pretrained(name, **_sourcing(name))
        if len(tokenizer) <= len(tokenizer.all_special_ids) + 1:
            raise FileNotFoundError("no tokenizer files")
        return tokenizer


def load(plan: Plan, progress: bool) -> Any:
    """Load the model as planned, after saying what that takes."""
    if progress or plan.download:
        print(plan, file=sys.stderr)
    places = set(plan.device_map.values())
    settings: dict[str, Any] = {"device_map": plan.device_map if len(places) > 1 else {"": min(places)}}
    if "disk" in places:
        scratch = _scratch_folder()
        settings["offload_folder"] = scratch.name
    with _explained(plan.name), _bars(bool(plan.download) or (progress and plan.memory > 4e9)):
        if getattr(plan.config, "attn_logit_softcapping", None):
            settings["attn_implementation"] = "eager"  # the fused kernel leaves Gemma 2's cap out
        model, report = AutoModelForCausalLM.from_pretrained(
            plan.name, dtype=plan.precision, output_loading_info=True, **_sourcing(plan.name), **settings
        )
    if missing := report["missing_keys"]:
        raise InputError(f"{plan.name} lacks {min(missing)}, which would be random. Use a whole checkpoint.")
    if "disk" in places:
        weakref.finalize(model, scratch.cleanup)
    return model


def _scratch_folder() -> tempfile.TemporaryDirectory:
    """accelerate reads a checkpoint in place, and writes here only weights that must be rearranged.

    The system's temporary folder may be in memory, so this is in the cache. Killed processes leave theirs.
    """
    parent = cache_folder() / "offload" / platform.node()
    parent.mkdir(parents=True, exist_ok=True)
    for old in parent.glob("[0-9]*-*"):
        if not psutil.pid_exists(int(old.name.partition("-")[0])):
            shutil.rmtree(old, ignore_errors=True)
    return tempfile.TemporaryDirectory(prefix=f"{os.getpid()}-", dir=parent, ignore_cleanup_errors=True)


@contextmanager
def _bars(shown: bool) -> Iterator[None]:
    """Progress bars only for a load that takes a while."""
    hide = not shown and transformers.logging.is_progress_bar_enabled()
    try:
        if hide:
            transformers.logging.disable_progress_bar()
        yield
    finally:
        if hide:
            transformers.logging.enable_progress_bar()
