"""The run folder on disk. docs/runs.md describes the format."""

import json
import os
import uuid
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import pandas as pd

from lpakit.errors import InputError

FORMAT_VERSION = 1


@dataclass(frozen=True)
class Run:
    """A run's table, with one row for each model and pair, and the contents of its run.json."""

    results: pd.DataFrame
    record: dict[str, Any]

    @property
    def complete(self) -> bool:
        return self.record["status"] == "complete"


def load_run(folder: str | os.PathLike, partial: bool = False) -> Run:
    """Open a finished run. With `partial`, an unfinished one gives the shards that it has."""
    folder = Path(folder)
    record = read_record(folder)
    if record["status"] == "complete":
        try:
            return Run(pd.read_parquet(folder / "results.parquet"), record)
        except (OSError, ValueError):
            raise InputError(
                f"{folder} has lost its results.parquet. Repeat the run's command to rebuild it."
            ) from None
    if not partial:
        raise InputError(
            f"The run in {folder} is unfinished. Repeat its command to resume, or pass partial=True."
        )
    shards = [pd.read_parquet(path) for path in sorted(folder.glob("shards/*.parquet"))]
    return Run(pd.concat(shards, ignore_index=True) if shards else pd.DataFrame(), record)


def read_record(folder: Path) -> dict[str, Any]:
    try:
        record = json.loads((folder / "run.json").read_text(encoding="utf-8"))
        version, _ = int(record["format_version"]), record["status"]
    except (OSError, ValueError, KeyError, TypeError):
        raise InputError(f"{folder} has no run.json of lpakit's. Give another folder.") from None
    if version > FORMAT_VERSION:
        raise InputError(
            f"The run in {folder} has format {version}, which is newer than this lpakit. Upgrade it."
        )
    return record


def write_record(folder: Path, record: dict[str, Any]) -> None:
    write_whole(folder / "run.json", (json.dumps(record, indent=2) + "\n").encode())


def write_whole(path: Path, content: bytes) -> None:
    """The file appears whole or not at all."""
    draft = path.with_name(f".{path.name}.{uuid.uuid4().hex}.part")
    try:
        path.parent.mkdir(parents=True, exist_ok=True)
        with draft.open("wb") as file:
            file.write(content)
            file.flush()
            os.fsync(file.fileno())
        draft.replace(path)
    except OSError as error:
        raise InputError(
            f"Cannot write {path}: {error.strerror}. Mend that, and repeat the command."
        ) from None
    finally:
        draft.unlink(missing_ok=True)
