"""Finds a model's files, in a folder or on the hub, and downloads them, without torch."""

import errno
import json
import logging
import os
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager, suppress
from dataclasses import dataclass, field
from functools import partial
from pathlib import Path
from typing import Any

import huggingface_hub as hub
from huggingface_hub import utils

from lpakit.errors import InputError
from lpakit.models.memory import ran_out, require_disk

CONFIG, ADAPTER = "config.json", "adapter_config.json"
WHOLE = (
    "model.safetensors",
    "model.safetensors.index.json",
    "pytorch_model.bin",
    "pytorch_model.bin.index.json",
)
ADAPTERS = ("adapter_model.safetensors", "adapter_model.bin")
REFUSALS = {
    401: "The hub knows no such public model (401). Check the name, or run `hf auth login`.",
    403: "Access was refused (403). If the model is gated, accept its terms on the hub and run "
    "`hf auth login`. Otherwise a proxy or mirror does not allow it, so give a local folder.",
    404: "The hub has no such model or revision (404). Check the name, or give a local folder.",
}


@dataclass(frozen=True)
class Checkpoint:
    """A whole model, or a peft adapter on a `base`. A hub model's folder is in the hub's cache."""

    name: str
    folder: Path
    commit: str | None = None
    online: bool = False
    weights: tuple[str, ...] = ()  # none, if they can be had neither here nor from the hub
    missing: dict[str, int] = field(default_factory=dict)  # the size of each that is not here yet
    base: "Checkpoint | None" = None

    @property
    def whole(self) -> "Checkpoint":
        return self.base or self

    @property
    def download(self) -> int:
        return sum(self.missing.values()) + (self.base.download if self.base else 0)

    def require_disk(self) -> None:
        require_disk(
            Path(hub.constants.HF_HUB_CACHE), self.download, f"Downloading {self.name}", "HF_HOME"
        )

    def require_weights(self) -> None:
        for part in (self, self.whole):
            if part.weights:
                continue
            file = ADAPTERS[0] if part.base else WHOLE[0]
            offline = part.commit and not part.online
            cure = "Connect once, to download them." if offline else "Copy them in."
            raise InputError(f"{part.name} lacks its weights ({file}, or one of its parts). {cure}")


@contextmanager
def explained(name: str, bars: bool = False) -> Iterator[None]:
    """Turns the many ways in which a load can fail into one short error, and quiets the hub."""
    logger = logging.getLogger("huggingface_hub")
    with ExitStack() as stack:
        stack.callback(logger.setLevel, logger.level)
        logger.setLevel(logging.ERROR)
        decided = utils.are_progress_bars_disabled() or "HF_HUB_DISABLE_PROGRESS_BARS" in os.environ
        if not (bars or decided):
            stack.callback(utils.enable_progress_bars)
            utils.disable_progress_bars()
        try:
            yield
        except InputError:
            raise
        except Exception as error:
            reason = " ".join(str(error).split())[:200]
            cure = _cure(name, error)
            raise InputError(f"Cannot load the model {name!r}. {cure} ({reason})") from None


def _cure(name: str, error: BaseException | None) -> str:
    """Libraries wrap the error that matters in others, so the whole chain is read."""
    while error:
        text = str(error).lower()
        if getattr(error, "errno", None) in (errno.ENOSPC, errno.EDQUOT) or "no space left" in text:
            return "The disk is full. Free some space, or point HF_HOME and LPAKIT_CACHE elsewhere."
        if ran_out(error):
            return "Memory ran out. Stop other work on the device, or set a lower memory limit."
        if _status(error) in REFUSALS:
            return REFUSALS[_status(error)]
        error = error.__cause__ or error.__context__
    if Path(name).is_dir():
        return "The folder needs config.json, and the weights and tokenizer of a causal model."
    return "Check the name and the network, or give a local folder."


def _status(error: BaseException) -> int:
    return getattr(getattr(error, "response", None), "status_code", 0)


def locate(name: str, revision: str | None = None) -> Checkpoint:
    """Fetches nothing but the configuration and the list of the weights."""
    if revision is not None and not isinstance(revision, str):
        raise InputError(f"revision={revision!r} must be text. Put it in quotes.")
    with explained(name):
        folder, commit, online = Path(name).expanduser(), None, False
        if folder.is_file():
            raise InputError(
                f"{name} is a file. Give the folder that save_pretrained wrote, or a hub name."
            )
        if not folder.is_dir():
            folder, online = _snapshot(name, revision)
            commit = folder.name
        elif revision:
            raise InputError(
                f"revision applies to a hub name, and {name} is a folder. Leave it out."
            )
        else:
            name = str(folder)
        base = _base(name, folder) if (folder / ADAPTER).exists() else None
        if not base:
            (folder / CONFIG).stat()  # fails if this is no model
        kinds = ADAPTERS if base else WHOLE
        weights = _weights(kinds, lambda file: (folder / file).is_file(), folder.joinpath)
        missing = {}
        if online and not weights:
            listing = hub.list_repo_tree(name, revision=commit)
            sizes = {entry.path: getattr(entry, "size", 0) for entry in listing}
            download = partial(hub.hf_hub_download, name, revision=commit)
            weights = _weights(kinds, sizes.__contains__, download)
            missing = {file: sizes[file] for file in weights if not (folder / file).exists()}
        return Checkpoint(name, folder, commit, online, weights, missing, base)


def _snapshot(name: str, revision: str | None) -> tuple[Path, bool]:
    """The folder in the cache, and whether the hub answers.

    One quick try saves the 20 s for which a download would retry each file.
    """
    failures = []
    for file in (CONFIG, ADAPTER):
        try:
            hub.get_hf_file_metadata(hub.hf_hub_url(name, file, revision=revision))
        except Exception as error:
            failures.append(error)
            if _status(error) != 404:
                break
        else:
            return Path(hub.hf_hub_download(name, file, revision=revision)).parent, True
    for file in (CONFIG, ADAPTER):
        with suppress(ValueError):
            cached = hub.try_to_load_from_cache(name, file, revision=revision)
            if isinstance(cached, str):
                return Path(cached).parent, False
    raise failures[0]


def _weights(
    kinds: tuple[str, ...], has: Callable[[str], bool], get: Callable[[str], Any]
) -> tuple[str, ...]:
    """The files of the first kind of checkpoint that is there, if all of them are."""
    for kind in filter(has, kinds):
        files = [kind]
        if kind.endswith(".json"):
            files = sorted(set(json.loads(Path(get(kind)).read_bytes())["weight_map"].values()))
        return tuple(files) if all(map(has, files)) else ()
    return ()


def _base(name: str, folder: Path) -> Checkpoint:
    if any((folder / file).exists() for file in WHOLE):
        raise InputError(
            f"{name} holds both a whole model and an adapter. Give each a folder of its own."
        )
    config = json.loads((folder / ADAPTER).read_bytes())
    cure = (
        f"Set base_model_name_or_path in its {ADAPTER} to the whole model that it was trained on."
    )
    base = config.get("base_model_name_or_path")
    if base and not Path(base).is_dir() and (folder.parent / base).is_dir():
        base = str(folder.parent / base)
    if not base or (Path(base) / ADAPTER).exists():
        raise InputError(f"The adapter {name} names no base model. {cure}")
    try:
        return locate(base, config.get("revision"))
    except InputError as error:
        raise InputError(f"The base of the adapter {name} is missing. {cure} {error}") from None


def fetch(checkpoint: Checkpoint, progress: bool = True) -> None:
    """Download what is missing of the weights."""
    checkpoint.require_weights()
    for part in (checkpoint.base, checkpoint):
        if part and part.missing:
            files = [*part.missing, "generation_config.json"]
            with explained(part.name, bars=progress):
                hub.snapshot_download(part.name, revision=part.commit, allow_patterns=files)
