"""Remake the stored runs of lesson 13 and its extra: python -m tools.growing

The world, the models, the training loop and the measurements are the lesson's own: this executes
its cells that have the tag `experiment`. It adds a way to train many models at once, and
runs the experiments of tools/grown_logic.py.
"""

import argparse
import json
import os
import platform
import tempfile
from collections import defaultdict
from concurrent.futures import ProcessPoolExecutor, as_completed
from copy import deepcopy
from dataclasses import asdict, dataclass
from itertools import product
from multiprocessing import get_context
from pathlib import Path
from typing import Any

import pandas as pd
import torch
from torch.func import functional_call, stack_module_state, vmap

from lpakit.paths import DATA
from tools import grown_logic
from tools.grown_logic import RULES, WEIGHTS, lesson

DEVICE = "cuda" if torch.cuda.is_available() else "cpu"

# A seed draws the world, the first weights and the batches. Stored runs count theirs from 0.
TUNING_SEEDS, SEEDS = range(100, 103), 8
RATES, DECAYS = [0.001, 0.003, 0.01, 0.03], [0.03, 0.1, 0.3, 1.0, 3.0]
IN_FULL, USUAL = [0.0, 0.1, 0.3, 0.7, 0.9], 0.7
STEPS = 3000

Rows = list[dict[str, Any]]


@dataclass(frozen=True)
class Run:
    model: str  # one of the lesson's MODELS, or of the RULES for AND
    lr: float
    weight_decay: float
    in_full: float
    seed: int
    steps: int


Job = tuple[list[Run], int]  # runs to train together, and the steps between kept weights


def untrained(run: Run) -> torch.nn.Module:
    torch.manual_seed(run.seed)
    if run.model in RULES:
        return grown_logic.WithAnd(run.model)
    return lesson.MODELS[run.model]()


def batches(run: Run) -> tuple[torch.Tensor, torch.Tensor]:
    draw = grown_logic.draw_batches_with_and if run.model in RULES else lesson.draw_batches
    sentences, truth = draw(lesson.make_world(run.in_full, run.seed), run.steps, run.seed)
    return sentences.to(DEVICE), truth.to(DEVICE)


def train_together(runs: list[Run], every: int) -> dict[Run, dict[int, dict]]:
    """Each run's weights after every so many steps. The runs have one model and one length.

    The loss is a sum over the runs, so each gets the gradient that it would get alone.
    """
    groups: dict[tuple[float, float], list[Run]] = {}
    for run in runs:
        groups.setdefault((run.lr, run.weight_decay), []).append(run)
    runs = [run for group in groups.values() for run in group]
    stacks = [
        stack_module_state([untrained(run).to(DEVICE) for run in group])[0]
        for group in groups.values()
    ]
    settings = [
        {"params": list(stack.values()), "lr": lr, "weight_decay": decay}
        for stack, (lr, decay) in zip(stacks, groups, strict=True)
    ]
    shape = untrained(runs[0])

    def weights() -> dict[str, torch.Tensor]:  # each is (run, ...)
        return {name: torch.cat([stack[name] for stack in stacks]) for name in stacks[0]}

    def models(sentences: torch.Tensor) -> torch.Tensor:  # (run, batch, word) to (run, batch)
        return vmap(lambda own, batch: functional_call(shape, own, batch))(weights(), sentences)

    data = [torch.stack(part, dim=1) for part in zip(*map(batches, runs), strict=True)]
    history: dict[Run, dict[int, dict]] = {run: {} for run in runs}
    for step in lesson.train(models, torch.optim.AdamW(settings, fused=True), *data):
        if step % every == 0 or step == runs[0].steps:
            now = {name: weight.detach().cpu() for name, weight in weights().items()}
            for row, run in enumerate(runs):
                history[run][step] = {name: weight[row].clone() for name, weight in now.items()}
    return history


def train_to_files(runs: list[Run], every: int, folder: str) -> dict[Run, Path]:
    torch.set_flush_denormal(True)  # a run that dies is full of tiny numbers, which slow a CPU
    paths = {run: Path(folder, repr(run)) for run in runs}
    for run, history in train_together(runs, every).items():
        torch.save(history, paths[run])
    return paths


def measure(run: Run, path: Path) -> dict[str, Rows]:
    """One run's rows for each table."""
    model, history = untrained(run), torch.load(path)
    world = lesson.make_world(run.in_full, run.seed)
    model.load_state_dict(history[run.steps])
    if run.model in RULES:
        return {"growing_and": [grown_logic.and_errors(model, world)]}
    hidden, known = world.sentences[-lesson.HIDDEN :], world.sentences[: lesson.HIDDEN]
    last = (
        lesson.answers(model, world) | lesson.cosines(model, world) | lesson.shares(model, hidden)
    )
    if run.seed in TUNING_SEEDS:
        return {"growing_search": [last]}
    tables = defaultdict(list, growing_ends=[last])
    earlier = deepcopy(model)
    for step, weights in history.items():
        earlier.load_state_dict(weights)
        found = lesson.answers(earlier, world) | lesson.cosines(earlier, world)
        tables["growing_steps"].append({"step": step} | found)
    for name, only in WEIGHTS.items() if run.in_full == USUAL else ():
        label = {"weights": name}
        tables["growing_in_a_row"] += [
            label | row for row in grown_logic.in_a_row(model, world, only)
        ]
        tables["growing_unlearning"].append(label | grown_logic.unlearn(model, world, only))
        for facts, families in {"hidden": hidden, "known": known}.items():
            for size, steps in [(4.0, 20), (0.01, 1)]:
                found = lesson.shares(model, families, only, size, steps)
                tables["growing_edits"].append(label | {"facts": facts, "size": size} | found)
    return tables


def search_jobs(steps: int) -> list[Job]:
    """The same grid, worlds and number of steps for each model."""
    grid = list(product(RATES, DECAYS, [USUAL], TUNING_SEEDS))
    return [([Run(model, *point, steps) for point in grid], steps) for model in lesson.MODELS]


def stored_jobs(search: pd.DataFrame, given: argparse.Namespace) -> list[Job]:
    """Each model with its best settings, and each rule for AND with the product's."""
    best, jobs = lesson.best_settings(search), []
    for model in given.model or [*lesson.MODELS, *RULES]:
        is_rule = model in RULES
        settings = best["product" if is_rule else model]
        grid = product([USUAL] if is_rule else given.in_full, range(given.seeds))
        runs = [Run(model, **settings, in_full=f, seed=seed, steps=given.steps) for f, seed in grid]
        # A GPU gains from training all at once. A CPU does not, and can save each run as it ends.
        groups = [runs] if DEVICE == "cuda" else [[run] for run in runs]
        jobs += [(group, 100) for group in groups]
    return jobs


def save(tables: dict[str, Rows], out: Path) -> None:
    """Replace the rows of the models that were run. Other models' rows stay."""
    record = {
        "versions": {"python": platform.python_version(), "torch": torch.__version__},
        "hardware": torch.cuda.get_device_name() if DEVICE == "cuda" else "CPU",
    }
    out.mkdir(parents=True, exist_ok=True)
    for name, rows in tables.items():
        table, path = pd.DataFrame(rows).round(4), out / f"{name}.parquet"
        records = dict.fromkeys(table.model.unique(), record)
        if path.exists():
            earlier = pd.read_parquet(path)
            table = pd.concat([earlier[~earlier.model.isin(records)], table])
            records = json.loads(path.with_suffix(".json").read_text()) | records
        table = table.sort_values(list(Run.__annotations__), kind="stable")
        table.to_parquet(path, index=False, compression="zstd")
        path.with_suffix(".json").write_text(json.dumps(records, indent=2) + "\n")


def carry_out(jobs: list[Job], pool: ProcessPoolExecutor, out: Path) -> None:
    """Train and measure. The tables are saved as they grow, so a stop loses only the rest."""
    tables: dict[str, Rows] = defaultdict(list)
    with tempfile.TemporaryDirectory() as folder:
        for job in as_completed([pool.submit(train_to_files, *job, folder) for job in jobs]):
            paths = job.result()
            for run, found in zip(paths, pool.map(measure, paths, paths.values()), strict=True):
                for name, rows in found.items():
                    tables[name] += [asdict(run) | row for row in rows]
            save(tables, out)
            print(f"Saved {len(paths)} runs of {run.steps} steps: {run.model}", flush=True)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--keep-search", action="store_true", help="use the search that is stored")
    parser.add_argument("--model", action="append", help="remake the runs of this model alone")
    parser.add_argument("--in-full", type=float, nargs="+", default=IN_FULL)
    parser.add_argument("--seeds", type=int, default=SEEDS)
    parser.add_argument("--steps", type=int, default=STEPS)
    parser.add_argument("--workers", type=int, default=os.cpu_count())
    parser.add_argument("--out", type=Path, default=DATA / "reference")
    given = parser.parse_args()
    start = get_context("spawn")  # CUDA does not survive a fork
    with ProcessPoolExecutor(given.workers, start, torch.set_num_threads, (1,)) as pool:
        if not given.keep_search:
            carry_out(search_jobs(given.steps), pool, given.out)
        search = pd.read_parquet(given.out / "growing_search.parquet")
        carry_out(stored_jobs(search, given), pool, given.out)


if __name__ == "__main__":
    main()
