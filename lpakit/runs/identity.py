"""What makes two runs the same, so that no result is reused for another model, text or option."""

import hashlib
import json
import re
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from functools import cache
from pathlib import Path
from typing import Any

from lpakit.errors import InputError
from lpakit.files import write_whole
from lpakit.models.checkpoints import Checkpoint
from lpakit.options import Options, builtin_corpus
from lpakit.paths import cache_folder
from lpakit.runs.record import Record, as_stored

# The files that transformers and peft read: weights, configurations and a tokenizer's.
MODEL_FILES = r"""(?x)
    .*\.(safetensors|model|jinja) | .*model.*\.(bin|index\.json) | (merges|vocab)\.txt
    | (adapter_|generation_|tokenizer_|processor_|preprocessor_)?config\.json
    | (tokenizer[.\d]*|tekken|vocab|added_tokens|special_tokens_map|chat_template)\.json"""
SETTLED = 2  # seconds; a newer file could change again within one tick of its file system's clock


def digest(value: Any) -> str:
    return hashlib.sha256(json.dumps(value).encode()).hexdigest()


def fingerprint(folder: Path) -> str:
    """A hash of every byte of a local model."""
    present = [*folder.glob("*"), *folder.glob("additional_chat_templates/*")]
    found = {path for path in present if re.fullmatch(MODEL_FILES, path.name)}
    for index in folder.glob("*model*.index.json"):
        found.update(map(folder.joinpath, json.loads(index.read_bytes())["weight_map"].values()))
    paths = sorted(filter(Path.is_file, found))
    with ThreadPoolExecutor(4) as pool:
        digests = list(pool.map(_file_digest, paths))
    return "sha256:" + digest([[path.name for path in paths], digests])


def _file_digest(path: Path) -> str:
    """A large file is read again only if the system has seen it change."""
    stat = path.stat()  # a program can put a file's mtime back, but not its ctime
    if abs(time.time() - stat.st_ctime) < SETTLED or stat.st_size < 1_000_000:
        return _read_digest(path)
    state = [str(path), stat.st_size, stat.st_mtime_ns, stat.st_ctime_ns, stat.st_ino]
    return _remembered(path, cache_folder() / "hashes" / digest(state))


@cache
def _remembered(path: Path, note: Path) -> str:
    with suppress(OSError):
        return note.read_text()
    found = _read_digest(path)
    with suppress(InputError):  # a cache that cannot be written only costs time
        write_whole({note: found.encode()})
    return found


def _read_digest(path: Path) -> str:
    with path.open("rb") as file:
        return hashlib.file_digest(file, "sha256").hexdigest()


def describe_model(checkpoint: Checkpoint) -> Record:
    """A model on the hub is known by its commit, and one in a folder by its fingerprint."""
    model: Record = {"name": checkpoint.name, "revision": checkpoint.commit, "fingerprint": None}
    if not checkpoint.commit:
        model["name"] = str(checkpoint.folder.resolve())
        model["fingerprint"] = fingerprint(checkpoint.folder)
    if checkpoint.base:
        model["base"] = describe_model(checkpoint.base)
    return model


def whitening_text(options: Options) -> list[str] | None:
    return list(options.corpus or builtin_corpus()) if options.metric == "whitened" else None


def describe_options(options: Options) -> Record:
    texts = whitening_text(options)
    return as_stored(vars(options) | {"corpus": texts and "sha256:" + digest(texts)})


def refuse_changed(model: Record) -> None:
    """A folder can be saved over while a job waits in a queue, or while it is being read."""
    if model["fingerprint"] and model["fingerprint"] != fingerprint(Path(model["name"])):
        raise InputError(f"{model['name']} has changed since the run began. Choose another folder.")
    if "base" in model:
        refuse_changed(model["base"])


def refuse_another(folder: Path, theirs: Record, ours: Record) -> None:
    """A dry run tokenizes nothing, so `ours` may lack its tokens."""
    before, now = _identity(theirs), _identity(ours)
    differing = [name for name in now if now[name] != before[name]]
    if not differing and ours.get("tokens") not in (None, theirs["tokens"]):
        differing = ["the tokens of its queries"]
    if differing:
        raise InputError(
            f"{folder} holds a run that differs in {' and '.join(differing)}. Choose another "
            "folder, or repeat the settings in its run.json."
        )


def _identity(record: Record) -> Record:
    others = {key: record[key] for key in ("models", "seed", "shard_size")}
    return {"data": record["data"]["sha256"], **record["options"], **others}
