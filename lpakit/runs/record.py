"""The run folder on disk. docs/runs.md describes the format."""

import json
import os
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import pandas as pd

from lpakit.errors import InputError, notice
from lpakit.files import OWN, write_whole
from lpakit.options import Options

FORMAT_VERSION = 1
SHARDS = "shards/[0-9][0-9][0-9]-[0-9][0-9][0-9][0-9][0-9][0-9].parquet"
Record = dict[str, Any]  # the contents of run.json
FIRST_CONTROLS = [
    "paraphrase",
    "neutral_word",
    "other_subject",
    "unrelated_prompt",
    "other_target",
    "unrelated_fact",
]


@dataclass(frozen=True)
class Run:
    """A run's table, with one row for each model and pair, and the contents of its run.json."""

    results: pd.DataFrame
    record: Record

    @property
    def complete(self) -> bool:
        return self.record["status"] == "complete"


def load_run(folder: str | os.PathLike, partial: bool = False) -> Run:
    """Open a finished run. With `partial`, an unfinished one gives the shards that it has."""
    folder = Path(folder).expanduser()
    record = read_record(folder)
    results = read_table(folder / "results.parquet")
    sound, damaged = read_shards(folder)
    measured = pd.concat(sound or [pd.DataFrame()], ignore_index=True)
    wanted = record["data"]["pairs"] * len(record["models"])
    if record["status"] == "complete" and results is not None:
        if len(measured) == wanted and not measured.cosine.equals(results.get("cosine")):
            changed = (
                f"{folder / 'results.parquet'} is used as it is, but its rows or cosines differ "
                "from the run's shards. To get back what was measured, move it away and repeat "
                "the run's command."
            )
            notice(changed)
            record["notices"].append(changed)
        return Run(results, record)
    if not partial:
        raise InputError(
            f"The run in {folder} is unfinished: {len(measured)} of its {wanted} rows are "
            "measured, and it has no final table. Repeat the command that began it. To read the "
            "rows so far in Python, use load_run(folder, partial=True)."
        )
    if damaged:
        notice(f"Damaged shards are left out: {damaged}. Repeat the run's command to mend them.")
    return Run(measured, record | {"status": "unfinished"})


def read_shards(folder: Path) -> tuple[list[pd.DataFrame], list[str]]:
    """The sound shards, and the names of the damaged ones."""
    shards = {path.name: read_table(path) for path in sorted(folder.glob(SHARDS))}
    sound = [shard for shard in shards.values() if shard is not None]
    return sound, [name for name, shard in shards.items() if shard is None]


def read_table(path: Path) -> pd.DataFrame | None:
    """None for a file that is missing or damaged."""
    try:
        return pd.read_parquet(path)
    except PermissionError:
        raise
    except (OSError, ValueError):
        return None


def parse_record(path: Path) -> Record | None:
    """None for a file that is missing, damaged or another program's."""
    with suppress(FileNotFoundError, NotADirectoryError, ValueError, KeyError, TypeError):
        record = json.loads(path.read_bytes())
        if record["format_version"] > FORMAT_VERSION or record["models"]:
            return record
    return None


def read_record(folder: Path) -> Record:
    """run.json, or else our spare copy of it."""
    record = parse_record(folder / "run.json")
    if not record and any(folder.glob(SHARDS)):
        record = parse_record(folder / OWN / "run.json")
        if not record:
            raise InputError(
                f"The run.json in {folder} is damaged, so nothing says what was measured. Restore "
                "it, or choose another folder. pandas.read_parquet still reads the shards."
            )
    if not record:
        raise InputError(
            f"{folder} has no run.json of lpakit's, so its files are no run. Give another folder."
        )
    if record["format_version"] > FORMAT_VERSION:
        raise InputError(f"The run in {folder} has a newer format than this lpakit. Upgrade it.")
    return with_defaults(record)


def with_defaults(record: Record) -> Record:
    """A record of any release, with what that release did in place of each key that it lacks.

    `tokens` is None where they were not recorded, and such a run cannot be resumed.
    """
    defaults = {
        "controls": FIRST_CONTROLS,
        "tokens": None,
        "work": [1] * len(record["models"]),
        "corpus": None,
    }
    return defaults | record | {"options": as_stored(vars(Options())) | record["options"]}


def as_stored(value: Any) -> Any:
    """A value as it comes back from run.json, with lists for tuples and text for paths."""
    return json.loads(json.dumps(value, default=str))


def write_record(folder: Path, record: Record) -> None:
    content = json.dumps(record, indent=2).encode() + b"\n"
    write_whole({folder / OWN / "run.json": content, folder / "run.json": content})
