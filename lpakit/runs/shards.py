"""A run's pairs in fixed slices, each measured and saved by itself, so that a run can stop and go on."""

from pathlib import Path
from typing import Any

import pandas as pd

from lpakit.errors import collected_notices
from lpakit.runs.provenance import hardware, versions
from lpakit.runs.record import read_record, write_whole


class Shards:
    """The shards of one model of a run."""

    def __init__(self, folder: str | Path, model: str) -> None:
        self.folder, self.model = Path(folder), model
        record = read_record(self.folder)
        self._prefix = [entry["name"] for entry in record["models"]].index(model)
        starts = range(0, record["data"]["pairs"], record["shard_size"])
        self.rows = [range(start, min(start + starts.step, starts.stop)) for start in starts]

    def path(self, number: int) -> Path:
        return self.folder / "shards" / f"{self._prefix:03}-{number:06}.parquet"

    def pending(self, among: list[int] | None = None) -> list[int]:
        numbers = range(len(self.rows)) if among is None else among
        return [number for number in numbers if not self.path(number).exists()]

    def pairs_done(self) -> int:
        return self.rows[-1].stop - sum(len(self.rows[number]) for number in self.pending())

    def measure(self, number: int, probe: Any, pairs: pd.DataFrame) -> None:
        """Measure one slice of `pairs` and save it, with the machine that did it."""
        with collected_notices() as notices:
            results = probe.measure(pairs.iloc[self.rows[number]]).assign(model=self.model)
        worker = {
            "model": self.model,
            "method": probe.options.method,
            **hardware(probe.model),
            "versions": versions(),
        }
        results.attrs = {"worker": worker, "notices": notices}
        write_whole(self.path(number), results.to_parquet(index=False))
