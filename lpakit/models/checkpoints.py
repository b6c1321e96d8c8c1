"""Finds a model's files, in a folder or on the hub, and downloads them, without torch.

Every download goes through `hf_hub_download`, which waits and tries again if the hub is busy.
`snapshot_download` first asks the hub's API, and gives up at once if that answers 429.
"""

import json
import logging
import os
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager, suppress
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import Any

import huggingface_hub as hub
from huggingface_hub import errors, utils

from lpakit.errors import InputError, TooLarge, notice
from lpakit.models.memory import gb, ran_out, require_disk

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
    429: "The hub has had too many requests from this address (429), as when a class shares one. "
    "A download must wait up to five minutes. `hf auth login` gives you a limit of your own.",
}


@dataclass(frozen=True)
class Checkpoint:
    """A whole model, or a peft adapter on a `base`. A hub model's folder is in the hub's cache."""

    name: str
    folder: Path
    commit: str | None
    online: bool
    weights: dict[str, int]  # the bytes to download of each file. Empty if they cannot be had
    base: "Checkpoint | None"

    @property
    def whole(self) -> "Checkpoint":
        return self.base or self

    @property
    def download(self) -> int:
        return sum(self.weights.values()) + (self.base.download if self.base else 0)

    def __str__(self) -> str:
        return f"{self.name}: {gb(self.download) if self.download else 'nothing'} to download"

    def require_weights(self) -> None:
        """Refuse a checkpoint whose weights cannot be had, or would not fit on the disk."""
        for part in (self, self.whole):
            if not part.weights:
                cure = "Connect once, to download them." if part.commit else "Copy them in."
                raise InputError(f"{part.name} lacks its weights, or a part of them. {cure}")
        cache = Path(hub.constants.HF_HUB_CACHE)
        require_disk(cache, self.download, f"Downloading {self.name}", "HF_HOME")


@contextmanager
def refused(what: str, cure: str, kind: type[InputError] = InputError) -> Iterator[None]:
    """Turns a library's error into one that says what failed. `cure` is for the usual cause."""
    try:
        yield
    except InputError:
        raise
    except Exception as error:
        reason = " ".join(f"{type(error).__name__}: {error}".split())[:300]
        cause: BaseException | None = error
        while cause:  # libraries wrap the error that matters in others
            if ran_out(cause):
                raise TooLarge(
                    f"Memory ran out ({reason}). Free some, or set a lower memory limit."
                ) from None
            if "No space left" in str(cause) or "quota exceeded" in str(cause):
                cure = "The disk is full. Free some, or point HF_HOME and LPAKIT_CACHE elsewhere."
            if isinstance(cause, ImportError):
                cure = "The fault is in the installed packages. Upgrade the one that is named."
            cure = REFUSALS.get(_status(cause), cure)
            cause = cause.__cause__ or cause.__context__
        raise kind(f"{what} ({reason}). {cure}") from error


def _status(error: BaseException) -> int:
    return getattr(getattr(error, "response", None), "status_code", 0)


@contextmanager
def explained(name: str, bars: bool = False) -> Iterator[None]:
    """`refused` for the loading of a model, during which the hub's library is kept quiet."""
    cure = "Check the name and the network, or give a local folder."
    if Path(name).is_dir():
        cure = "The folder needs config.json, and the weights and tokenizer of a causal model."
    logger = logging.getLogger("huggingface_hub")
    with refused(f"Cannot load the model {name!r}", cure), ExitStack() as stack:
        stack.callback(logger.setLevel, logger.level)
        logger.setLevel(logging.ERROR)
        decided = utils.are_progress_bars_disabled() or "HF_HUB_DISABLE_PROGRESS_BARS" in os.environ
        if not (bars or decided):
            stack.callback(utils.enable_progress_bars)
            utils.disable_progress_bars()
        yield


def locate(name: str, revision: str | None = None) -> Checkpoint:
    """Fetches nothing but the configuration and the sizes of the weights."""
    if not isinstance(revision, str | None):
        raise InputError(f"revision={revision!r} must be text. Put it in quotes.")
    folder, commit, status = Path(name).expanduser(), None, 0
    with explained(name):
        if folder.is_file():
            raise InputError(
                f"{name} is a file. Give the folder that save_pretrained wrote, or a hub name."
            )
        if not folder.is_dir():
            folder, status = _snapshot(name, revision)
            commit = folder.name
        elif revision:
            raise InputError(
                f"revision applies to a hub name, and {name} is a folder. Leave it out."
            )
        else:
            name = str(folder)
        base = _base(name, folder) if (folder / ADAPTER).exists() else None
        (folder / (ADAPTER if base else CONFIG)).stat()  # fails if this is no model
        kinds = ADAPTERS if base else WHOLE
        weights = _weights(kinds, folder)
        if status and not weights:
            return Checkpoint(name, folder, commit, True, _weights(kinds, folder, name), base)
        return Checkpoint(name, folder, commit, status in (200, 404), weights, base)


def _snapshot(name: str, revision: str | None) -> tuple[Path, int]:
    """The folder in the cache, and the hub's HTTP status, which is 0 if it does not answer.

    Asking that first saves the 20 s for which a download would try to reach it.
    """
    status, failure = 200, Exception(f"no {CONFIG}")
    try:
        hub.get_hf_file_metadata(hub.hf_hub_url(name, CONFIG, revision=revision))
    except Exception as error:
        status, failure = _status(error), error
    if status == 429:
        notice(REFUSALS[status])
    get = partial(hub.hf_hub_download, name, revision=revision, local_files_only=not status)
    for file in (CONFIG, ADAPTER):
        with suppress(errors.EntryNotFoundError):
            return Path(get(file)).parent, status
    raise failure


def _weights(kinds: tuple[str, ...], folder: Path, hub_name: str = "") -> dict[str, int]:
    """The files of the first kind of checkpoint that is whole, here or else on the hub."""
    get: Any = partial(hub.hf_hub_download, hub_name, revision=folder.name)
    for kind in kinds:
        files = [kind]
        with suppress(errors.RemoteEntryNotFoundError if hub_name else FileNotFoundError):
            if kind.endswith(".json"):
                index = Path(get(kind)) if hub_name else folder / kind
                files = json.loads(index.read_bytes())["weight_map"].values()
            weights = dict.fromkeys(files, 0)
            missing = [file for file in weights if not (folder / file).is_file()]
            if hub_name or not missing:
                return weights | {file: get(file, dry_run=True).file_size for file in missing}
    return {}


def _base(name: str, folder: Path) -> Checkpoint:
    if _weights(WHOLE, folder):
        raise InputError(
            f"{name} holds both a whole model and an adapter. Give each a folder of its own."
        )
    config = json.loads((folder / ADAPTER).read_bytes())
    cure = (
        f"Set base_model_name_or_path in its {ADAPTER} to the whole model that it was trained on."
    )
    base = config.get("base_model_name_or_path")
    if not base or (Path(base) / ADAPTER).exists():
        raise InputError(f"The adapter {name} names no base model. {cure}")
    if not Path(base).is_dir() and (folder.parent / base).is_dir():
        base = str(folder.parent / base)
    try:
        return locate(base, config.get("revision"))
    except InputError as error:
        raise InputError(f"The base of the adapter {name} is missing. {cure} {error}") from None


def fetch(checkpoint: Checkpoint, progress: bool = True) -> None:
    """Download what is missing of the weights."""
    checkpoint.require_weights()
    for part in (checkpoint.whole, checkpoint):
        if any(part.weights.values()):
            with explained(part.name, progress), suppress(errors.RemoteEntryNotFoundError):
                for file in [*part.weights, "generation_config.json"]:  # not every model has that
                    hub.hf_hub_download(part.name, file, revision=part.commit)
