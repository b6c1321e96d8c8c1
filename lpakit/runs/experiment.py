"""The start and the end of a run: checking its input, claiming a folder, joining the shards."""

import json
import sys
from collections.abc import Iterator
from contextlib import contextmanager
from datetime import UTC, datetime
from pathlib import Path
from typing import Any

import pandas as pd

from lpakit import files
from lpakit.errors import collected_notices, notice, printed_notices
from lpakit.facts import CONTROLS, add_controls, load_pairs
from lpakit.runs import identity
from lpakit.runs.notebooks import Kernel, write_report
from lpakit.runs.provenance import versions
from lpakit.runs.record import (
    FORMAT_VERSION,
    SHARDS,
    Record,
    parse_record,
    read_record,
    read_table,
    write_record,
)
from lpakit.runs.settings import Settings
from lpakit.runs.shards import Shards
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


def prepare(settings: Settings, plans: list[Any]) -> tuple[pd.DataFrame, Record]:
    """The pairs and the record of a run. Every row is tokenized, so that a bad one stops it now."""
    files.require_kind(settings.folder, "run")
    earlier = _earlier(settings.folder)
    with collected_notices() as notices:
        pairs = read_pairs(settings)
        if earlier and settings.controls:
            # A run resumes without any control that the kit has gained since it began.
            # A record that lists no controls was written when the kit had the first six.
            newer = CONTROLS.keys() - earlier.get("controls", list(CONTROLS)[:6])
            pairs = pairs[~pairs.condition.isin(newer)].reset_index(drop=True)
        tokens = [
            (span.ids, span.start, span.foil)
            for plan in plans
            for pair in encoder(settings, plan).pairs(pairs)
            for span in pair
        ]
    record = {
        "format_version": FORMAT_VERSION,
        "status": "unfinished",
        "models": [identity.describe_model(plan.checkpoint) for plan in plans],
        "data": {
            "source": settings.data,
            "sha256": identity.digest([list(pairs), pairs.to_numpy().tolist()]),
            "pairs": len(pairs),
        },
        "options": identity.describe_options(settings.options),
        "controls": list(CONTROLS),
        "seed": settings.seed,
        "shard_size": settings.shard_size,
        "settings": json.loads(json.dumps(vars(settings), default=str)),
        "tokens": identity.digest(tokens),
        "work": [plan.shape.work for plan in plans],
        "versions": versions(),
        "started": _now(),
        "notices": list(dict.fromkeys(notices)),
        "corpus": identity.whitening_text(settings.options),
    }
    return pairs, record


def encoder(settings: Settings, plan: Any) -> Any:
    from lpakit.models.loading import load_tokenizer
    from lpakit.models.spans import Encoder

    return Encoder(load_tokenizer(plan.name, plan.checkpoint.commit), plan.config, settings.options)


def _now() -> str:
    return datetime.now(UTC).isoformat(timespec="seconds")


def _earlier(folder: Path) -> Record:
    """The record of the run in a folder, if any. Other files in the place of ours are refused."""
    return read_record(folder) if any((folder / name).exists() for name in OUTPUTS) else {}


@contextmanager
def claimed(folder: Path, pairs: pd.DataFrame, record: Record) -> Iterator[None]:
    """Hold a folder that is new, or that holds this same run."""
    with files.claimed(folder, "run"):
        earlier = _earlier(folder)
        if earlier:
            identity.refuse_another(folder, earlier, record)
            _clear_damage(folder, pairs)
            record = earlier | {"options": record["options"]}
        write_record(folder, record)
        if not (folder / "pairs.parquet").exists():
            files.write_whole({folder / "pairs.parquet": pairs.to_parquet(index=False)})
        yield


def _holds(path: Path, table: pd.DataFrame) -> bool:
    """Parquet's bytes differ between versions of pyarrow, so the tables are compared."""
    found = read_table(path)
    return found is not None and to_csv(found) == to_csv(table)


def _clear_damage(folder: Path, pairs: pd.DataFrame) -> None:
    """Delete a killed run's drafts, and set aside what was cut short, so that it is made again."""
    for draft in folder.rglob(files.DRAFTS):
        draft.unlink()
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
    parts = [part for model in record["models"] for part in Shards(folder, model["name"]).read()]
    record["hardware"] = []
    for part in parts:
        if part.attrs["worker"] not in record["hardware"]:
            record["hardware"].append(part.attrs["worker"])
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
def open_run(
    settings: Settings, as_worker: bool, report: bool = True
) -> Iterator[tuple[Path, pd.DataFrame]]:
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
            if report:
                with Kernel() as kernel:
                    write_report(folder, kernel)
