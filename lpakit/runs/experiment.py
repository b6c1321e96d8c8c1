"""The start and the end of a run: checking its input, claiming a folder, joining the shards."""

import sys
from collections.abc import Iterator
from contextlib import contextmanager
from datetime import UTC, datetime
from pathlib import Path
from typing import Any

import pandas as pd

from lpakit import files
from lpakit.errors import InputError, collected_notices, notice, printed_notices
from lpakit.facts import CONTROLS, add_controls, load_pairs
from lpakit.models.checkpoints import Checkpoint
from lpakit.runs import identity
from lpakit.runs.provenance import versions
from lpakit.runs.record import (
    FORMAT_VERSION,
    SHARDS,
    Record,
    as_stored,
    parse_record,
    read_record,
    read_shards,
    read_table,
    write_record,
)
from lpakit.runs.settings import Settings
from lpakit.spreadsheet import to_csv

OUTPUTS = ["run.json", "results.parquet", "results.csv", "report.html", "pairs.parquet", "shards"]
RESULT_COLUMNS = "model|cosine(_block|_head)?|(negated_)?(norm|logprob)"


def read_pairs(settings: Settings) -> pd.DataFrame:
    pairs = load_pairs(
        settings.data,
        settings.per_relation,
        settings.seed,
        keep_templates=settings.keep_templates,
        keep_blanks=settings.separator is not None,
    )
    taken = ", ".join(pairs.filter(regex=f"^({RESULT_COLUMNS})$"))
    if taken:
        notice(f"The results replace your columns {taken}. pairs.parquet keeps them.")
    return add_controls(pairs, settings.seed) if settings.controls else pairs


def earlier_run(folder: Path) -> Record:
    """The record of the run to resume, or an empty one. A folder that is of no use is refused."""
    files.require_kind(folder, "run")
    if not any((folder / name).exists() for name in OUTPUTS):
        return {}
    record = read_record(folder)
    if not record["tokens"]:
        raise InputError(
            f"The run in {folder} is from an early release, which put a space before every target "
            "and did not record its tokens. Resuming it could mix two spacings, so choose another "
            "folder. load_run still opens it, with partial=True if it is unfinished."
        )
    return record


def describe(settings: Settings, checkpoints: list[Checkpoint]) -> tuple[pd.DataFrame, Record]:
    """The pairs of a run, and as much of its record as is known without torch."""
    earlier = earlier_run(settings.folder)
    pairs = read_pairs(settings)
    if earlier and settings.controls:  # it resumes without any control that the kit has gained
        newer = CONTROLS.keys() - earlier["controls"]
        pairs = pairs[~pairs.condition.isin(newer)].reset_index(drop=True)
    return pairs, {
        "format_version": FORMAT_VERSION,
        "status": "unfinished",
        "models": list(map(identity.describe_model, checkpoints)),
        "data": {
            "source": settings.data,
            "sha256": identity.digest([list(pairs), pairs.to_numpy().tolist()]),
            "pairs": len(pairs),
        },
        "options": identity.describe_options(settings.options),
        "controls": list(CONTROLS),
        "seed": settings.seed,
        "shard_size": settings.shard_size,
        "settings": as_stored(vars(settings)),
        "versions": versions(),
        "started": _now(),
        "corpus": identity.whitening_text(settings.options),
    }


def prepare(settings: Settings, plans: list[Any]) -> tuple[pd.DataFrame, Record]:
    """The pairs and the record of a run. Every row is tokenized, so that a bad one stops it now."""
    from lpakit.models.loading import load_tokenizer
    from lpakit.models.spans import Encoder

    tokens = []
    with collected_notices() as notices:
        pairs, record = describe(settings, [plan.checkpoint for plan in plans])
        for plan in plans:
            tokenizer = load_tokenizer(plan.name, plan.checkpoint.commit)
            for pair in Encoder(tokenizer, plan.config, settings.options).pairs(pairs):
                tokens += [(span.ids, span.start, span.foil) for span in pair]
    return pairs, record | {
        "tokens": identity.digest(tokens),
        "work": [plan.shape.work for plan in plans],
        "notices": list(dict.fromkeys(notices)),
    }


def _now() -> str:
    return datetime.now(UTC).isoformat(timespec="seconds")


@contextmanager
def claimed(folder: Path, pairs: pd.DataFrame, record: Record) -> Iterator[None]:
    """Hold a folder that is new, or that holds this same run."""
    with files.claimed(folder, "run"):
        earlier = earlier_run(folder)
        if earlier:
            identity.refuse_another(folder, earlier, record)
            _clear_damage(folder, pairs)
        write_record(folder, earlier or record)
        if not (folder / "pairs.parquet").exists():
            files.write_whole({folder / "pairs.parquet": pairs.to_parquet(index=False)})
        yield


def _holds(path: Path, table: pd.DataFrame) -> bool:
    """Parquet's bytes differ between versions of pyarrow, so the tables are compared."""
    found = read_table(path)
    return found is not None and to_csv(found) == to_csv(table)


def _clear_damage(folder: Path, pairs: pd.DataFrame) -> None:
    """Set aside what was cut short, so that it is made again."""
    sound = {
        folder / "run.json": parse_record(folder / "run.json"),
        folder / "pairs.parquet": _holds(folder / "pairs.parquet", pairs),
        folder / "results.parquet": read_table(folder / "results.parquet") is not None,
    }
    for path in folder.glob(SHARDS):
        shard = read_table(path)
        sound[path] = shard is not None and "worker" in shard.attrs
    for path in sound:
        if path.exists() and not sound[path]:
            files.set_aside(path)


def finish(folder: Path) -> None:
    """Join the shards, and last of all mark the run complete."""
    record = read_record(folder)
    parts, _ = read_shards(folder)
    if sum(map(len, parts)) != record["data"]["pairs"] * len(record["models"]):
        raise InputError(f"A shard in {folder} is missing or damaged. Repeat the command.")
    workers = {str(part.attrs["worker"]): part.attrs["worker"] for part in parts}
    record["hardware"] = list(workers.values())
    for part in parts:
        for text in part.attrs["notices"]:
            if text not in record["notices"]:
                record["notices"].append(text)
                notice(text)
    results = pd.concat(parts, ignore_index=True)
    results.attrs = {}
    if not _holds(folder / "results.parquet", results):
        files.write_own(folder, "results.parquet", results.to_parquet(index=False))
    files.write_own(folder, "results.csv", to_csv(results))
    record.setdefault("finished", _now())
    write_record(folder, record | {"status": "complete"})


@contextmanager
def open_run(settings: Settings, as_worker: bool) -> Iterator[tuple[Path, pd.DataFrame]]:
    """The folder and the pairs of a run, for experiment.ipynb.

    Unless the notebook is one worker of several, this also starts and finishes the run.
    """
    from lpakit.models import loading

    folder = settings.folder
    if as_worker:
        yield folder, pd.read_parquet(folder / "pairs.parquet")
        return
    with printed_notices():
        with collected_notices() as notices:
            how = (settings.options, settings.device, settings.memory_limit)
            plans = [
                loading.plan(name, *how, revision=settings.revision) for name in settings.models
            ]
        pairs, record = prepare(settings, plans)
        record["notices"] += dict.fromkeys(notices)
        with claimed(folder, pairs, record):
            print(*record["notices"], *plans, sep="\n", file=sys.stderr)
            yield folder, pairs
            finish(folder)
