"""A run's pairs in slices, each measured and saved by itself, so that a run can stop and go on."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import pandas as pd
from tqdm import tqdm

from lpakit.catalogue import short_name
from lpakit.errors import InputError, collected_notices
from lpakit.files import write_whole
from lpakit.runs import identity
from lpakit.runs.provenance import hardware, versions
from lpakit.runs.record import SHARDS, read_record
from lpakit.runs.settings import Settings


class Shards:
    """The shards of one model of a run: the slices of its pairs that are saved together."""

    def __init__(self, folder: str | Path, model: str) -> None:
        self.folder, self.model = Path(folder), model
        self._record = read_record(self.folder)
        self._names = [entry["name"] for entry in self._record["models"]]
        self.number = self._names.index(model)
        self._notices: list[str] = []
        self._pairs, size = self._record["data"]["pairs"], self._record["shard_size"]
        everything = range(self._pairs)
        self.rows = [everything[start : start + size] for start in everything[::size]]

    def path(self, number: int) -> Path:
        return self.folder / "shards" / f"{self.number:03}-{number:06}.parquet"

    def pending(self, among: list[int] | None = None) -> list[int]:
        """This lists the folder, since NFS remembers a file that was asked for as absent."""
        there = set(self.folder.glob(SHARDS))
        numbers = range(len(self.rows)) if among is None else among
        return [number for number in numbers if self.path(number) not in there]

    def pairs_left(self) -> int:
        return sum(len(self.rows[number]) for number in self.pending())

    def load_probe(self, settings: Settings) -> Any:
        """A probe of this model, at the hub commit that the run began with."""
        from lpakit.gradients.probe import GradientProbe

        if identity.describe_options(settings.options) != self._record["options"]:
            raise InputError("An option or the corpus has changed since the run began. Restore it.")
        pinned = {"revision": self._record["models"][self.number]["revision"]}
        with collected_notices() as self._notices:
            return GradientProbe(self.model, progress=False, **settings.probe_arguments | pinned)

    def measure(self, number: int, probe: Any, pairs: pd.DataFrame) -> None:
        """Measure one slice of `pairs` and save it, with the machine that did it."""
        with collected_notices() as notices:
            results = probe.measure(pairs.iloc[self.rows[number]]).assign(model=self.model)
        identity.refuse_changed(self._record["models"][self.number])
        worker = {
            "model": self.model,
            "method": probe.options.method,
            **hardware(probe.model),
            "versions": versions(),
        }
        results.attrs = {"worker": worker, "notices": self._notices + notices}
        write_whole({self.path(number): results.to_parquet(index=False)})

    def work_ahead(self) -> float:
        """What the later models have left, in pairs of this one. A larger model's take longer."""
        work = self._record["work"]
        later = [Shards(self.folder, name) for name in self._names[self.number + 1 :]]
        return sum(each.pairs_left() * work[each.number] for each in later) / work[self.number]

    @contextmanager
    def progress(self) -> Iterator[Callable[..., None]]:
        """A bar for this model, and a function that moves it. Time spent `queued` is left out."""
        title = short_name(self.model)
        if len(self._names) > 1:
            title += f" ({self.number + 1} of {len(self._names)})"
        ahead = self.work_ahead()
        before = self._pairs - self.pairs_left()

        def move(queued: bool = False) -> None:
            if queued:
                bar.unpause()
            left = self.pairs_left()
            done = self._pairs - left
            if done > bar.n and not bar.disable:  # TQDM_DISABLE leaves a bar without a clock
                if ahead:
                    seconds = (left + ahead) * bar.format_dict["elapsed"] / (done - before)
                    bar.postfix = f"all models: about {bar.format_interval(seconds)} left"
                bar.update(done - bar.n)

        with tqdm(total=self._pairs, initial=before, desc=title, unit="pair", smoothing=0) as bar:
            yield move
