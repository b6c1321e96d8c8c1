"""The start and the end of a run: checking all that can be checked, claiming a folder, joining the shards."""

import hashlib
import json
import sys
from collections.abc import Iterator
from contextlib import contextmanager
from datetime import UTC, datetime
from pathlib import Path
from typing import Any

import filelock
import pandas as pd

from lpakit.errors import InputError, collected_notices
from lpakit.facts import add_controls, load_pairs
from lpakit.gradients import loading
from lpakit.gradients.spans import Encoder
from lpakit.runs.notebooks import write_report
from lpakit.runs.provenance import versions
from lpakit.runs.record import FORMAT_VERSION, read_record, write_record, write_whole
from lpakit.runs.settings import Settings
from lpakit.runs.shards import Shards
from lpakit.runs.spreadsheet import to_csv

OUTPUTS = ["results.parquet", "results.csv", "report.html", "pairs.parquet", "shards"]
ADDED = [
    "model",
    "cosine",
    "cosine_block",
    "cosine_head",
    "norm",
    "negated_norm",
    "logprob",
    "negated_logprob",
]


def prepare(settings: Settings, plans: list[loading.Plan]) -> tuple[pd.DataFrame, dict[str, Any]]:
    """The pairs and the record of a new run. Every row is tokenized, so that a bad one stops it now."""
    with collected_notices() as notices:
        pairs = load_pairs(
            settings.data, settings.per_relation, settings.seed, keep_templates=settings.keep_templates
        )
        pairs = add_controls(pairs, settings.seed) if settings.controls else pairs
    if taken := [name for name in ADDED if name in pairs]:
        notices.append(f"The results replace your columns {', '.join(taken)}. pairs.parquet keeps them.")
    for plan in plans:
        Encoder(loading.load_tokenizer(plan.name), plan.config, settings.options).pairs(pairs)
    content = json.dumps([list(pairs.columns), pairs.to_numpy().tolist()])
    record = {
        "format_version": FORMAT_VERSION,
        "status": "unfinished",
        "models": [
            {"name": name, "revision": loading.revision(name), "fingerprint": loading.fingerprint(name)}
            for name in settings.models
        ],
        "data": {
            "source": settings.data,
            "sha256": hashlib.sha256(content.encode()).hexdigest(),
            "pairs": len(pairs),
        },
        "options": vars(settings.options),
        "seed": settings.seed,
        "shard_size": settings.shard_size,
        "settings": vars(settings),
        "versions": versions(),
        "started": _now(),
        "notices": notices,
    }
    return pairs, json.loads(json.dumps(record))


def _now() -> str:
    return datetime.now(UTC).isoformat(timespec="seconds")


def _refuse_another(folder: Path, record: dict[str, Any]) -> None:
    if not (folder / "run.json").exists():
        if taken := [name for name in OUTPUTS if (folder / name).exists()]:
            raise InputError(f"{folder} holds a {taken[0]} that is no part of a run. Choose another folder.")
        return

    def identity(of: dict[str, Any]) -> dict[str, Any]:
        return {
            "data": of["data"]["sha256"],
            **of["options"],
            **{k: of[k] for k in ("models", "seed", "shard_size")},
        }

    theirs, ours = identity(read_record(folder)), identity(record)
    if differing := [name for name in ours if ours[name] != theirs.get(name)]:
        raise InputError(
            f"{folder} holds a run that differs in {' and '.join(differing)}. Choose another folder, or repeat "
            "the settings in its run.json."
        )


@contextmanager
def claimed(folder: Path, pairs: pd.DataFrame, record: dict[str, Any]) -> Iterator[None]:
    """Hold a folder that is new, or holds this same run. The lock dies with its process."""
    _refuse_another(folder, record)
    lock = filelock.FileLock(folder / ".lock")
    try:
        lock.acquire(blocking=False)
    except filelock.Timeout:
        raise InputError(f"Another run is using {folder}. Wait for it, or choose another folder.") from None
    except OSError as error:
        raise InputError(f"Cannot write to {folder}: {error.strerror}. Choose another folder.") from None
    try:
        _refuse_another(folder, record)
        for draft in [*folder.glob(".*.part"), *folder.glob("shards/.*.part")]:
            draft.unlink()
        if not (folder / "run.json").exists():
            write_record(folder, record)
        if not (folder / "pairs.parquet").exists():
            write_whole(folder / "pairs.parquet", pairs.to_parquet(index=False))
        yield
    finally:
        lock.release()


def finish(folder: Path) -> None:
    """Join the shards, mark the run complete, and write its report."""
    record = read_record(folder)
    paths = []
    for model in record["models"]:
        shards = Shards(folder, model["name"])
        paths += [shards.path(number) for number in range(len(shards.rows))]
    parts = []
    for path in paths:
        try:
            parts.append(pd.read_parquet(path))
        except (OSError, ValueError):
            raise InputError(f"{path} is missing or damaged. Delete it, and repeat the command.") from None
    workers = {json.dumps(part.attrs["worker"]): part.attrs["worker"] for part in parts}
    notices = [*record["notices"], *(notice for part in parts for notice in part.attrs["notices"])]
    results = pd.concat(parts, ignore_index=True)
    results.attrs = {}
    write_whole(folder / "results.parquet", results.to_parquet(index=False))
    write_whole(folder / "results.csv", to_csv(results))
    done = {"status": "complete", "finished": record.get("finished", _now())}
    write_record(
        folder, record | done | {"hardware": list(workers.values()), "notices": list(dict.fromkeys(notices))}
    )
    write_report(folder)


@contextmanager
def taking_part(settings: Settings, as_worker: bool) -> Iterator[tuple[Path, pd.DataFrame]]:
    """The folder and the pairs, for experiment.ipynb. Run by itself, it also starts and finishes the run."""
    folder = Path(settings.out).expanduser()
    if as_worker:
        yield folder, pd.read_parquet(folder / "pairs.parquet")
        return
    plans = [
        loading.plan(name, settings.options, settings.device, settings.memory_limit)
        for name in settings.models
    ]
    pairs, record = prepare(settings, plans)
    print(*record["notices"], *plans, sep="\n", file=sys.stderr)
    with claimed(folder, pairs, record):
        yield folder, pairs
        finish(folder)
