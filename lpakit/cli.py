"""The lpakit command."""

import argparse
import os
import shutil
import signal
import sys
from pathlib import Path
from typing import Any

from lpakit.catalogue import PAPER_MEANS, SMALL
from lpakit.errors import InputError, NotebookFailed
from lpakit.options import CHOICES
from lpakit.paths import NOTEBOOKS


def _parser() -> argparse.ArgumentParser:
    parser = argparse.ArgumentParser("lpakit", description="Lessons and measurements on linear propagation.")
    commands = parser.add_subparsers(dest="command", required=True)
    lab = commands.add_parser(
        "lab",
        help="open the course in JupyterLab",
        epilog="Other flags, such as --no-browser, go to JupyterLab.",
    )
    lab.add_argument(
        "folder", nargs="?", default="lpakit-course", help="where your copy is kept (%(default)s)"
    )

    run = commands.add_parser(
        "run", help="measure pairs and write a report", argument_default=argparse.SUPPRESS, allow_abbrev=False
    )
    add = run.add_argument_group("what to measure").add_argument
    add("--model", action="append", help=f"a hub name or a folder; repeat it to compare models ({SMALL})")
    add("--data", help="builtin (the default), converse, two-hop, negated-lama, or a file, folder or archive")
    add("--out", help="the run's folder (results); the same command resumes it")
    add("--paper", action="store_true", help="the paper's three models on Negated LAMA")
    add(
        "--per-relation", type=_count, metavar="K", help="facts of each relation, or all (LAMA: 10; else all)"
    )
    add("--seed", type=int, help="draws the facts and the controls (0)")
    add("--controls", action="store_true", help="add six controls to each pair")
    add("--keep-templates", action="store_true", help="measure LAMA's faulty templates as they are")
    add = run.add_argument_group(
        "choices that the paper leaves open (the first value is the default)"
    ).add_argument
    for name, values in CHOICES.items():
        add(f"--{name.replace('_', '-')}", choices=values)
    add("--final-norm", action="store_true", help="count the final norm as part of the head")
    add("--layers", help="blocks to measure: -1 (the default), a list such as 8,9, or all")
    add = run.add_argument_group("where to run").add_argument
    add("--workers", type=int, metavar="N", help="the default is one for each visible GPU, or else one")
    add("--gpus-per-worker", type=int, metavar="N", help="spread each worker's model over N GPUs (1)")
    add(
        "--slurm",
        nargs="*",
        metavar="KEY=VALUE",
        help="submit the workers to Slurm, with these sbatch options",
    )
    add("--device", help="auto, cuda, mps or cpu")
    add(
        "--memory-limit",
        metavar="SIZE",
        help="for each worker and device, such as 6GB; frozen layers then stream",
    )
    add("--batch-tokens", type=int, metavar="N", help="tokens in one pass through the model")
    add("--shard-size", type=int, metavar="N", help="pairs that are saved together (64)")
    add("--dry-run", action="store_true", help="print the plan, the downloads and the memory, and stop")
    return parser


def _count(text: str) -> int | str:
    return int(text) if text.isdigit() else text


def copy_course(folder: Path) -> None:
    """Copy the notebooks that are not there yet. One that is there may hold the reader's work."""
    folder.mkdir(parents=True, exist_ok=True)
    for notebook in NOTEBOOKS.glob("*.ipynb"):
        if not os.path.lexists(folder / notebook.name):
            shutil.copyfile(notebook, folder / notebook.name)


def _lab(folder: Path, flags: list[str]) -> None:
    from jupyterlab.labapp import LabApp

    copy_course(folder)
    start = "--LabApp.default_url=/lab/tree/00_start_here.ipynb"
    where = [f"--ServerApp.root_dir={folder.resolve()}", "--ip=127.0.0.1"]
    LabApp.launch_instance([*where, "--allow-root", start, *flags])  # in a container, the reader is root


def _run(given: dict[str, Any]) -> None:
    from lpakit.runs.settings import Settings
    from lpakit.runs.workers import Cluster

    if given.pop("paper", False):
        if "model" in given:
            raise InputError(
                "--paper chooses the models. Leave out --model, or use --data negated-lama instead."
            )
        given = {"model": list(PAPER_MEANS), "data": "negated-lama"} | given
    if "slurm" in given:
        if wrong := [option for option in given["slurm"] if "=" not in option]:
            raise InputError(f"--slurm {wrong[0]} has no value. Write it like partition=gpu.")
        given["slurm"] = dict(option.split("=", 1) for option in given["slurm"])
    dry = given.pop("dry_run", False)
    cluster = Cluster(
        **{name: given.pop(name) for name in ("workers", "gpus_per_worker", "slurm") if name in given}
    )
    settings = Settings(**given)

    from lpakit.runs import launch, record, summary  # torch takes seconds, so mistakes are caught first

    if dry:
        return launch.dry_run(settings, cluster)
    folder = launch.launch(settings, cluster)
    print(
        summary.summarize(record.load_run(folder).results).to_string(
            index=False, float_format="{:.3f}".format
        )
    )
    print(f"Report: {folder / 'report.html'}")


def main(argv: list[str] | None = None) -> int:
    parser = _parser()
    arguments, flags = parser.parse_known_args(argv)
    given = vars(arguments)
    try:
        if given.pop("command") == "lab":
            _lab(Path(given["folder"]).expanduser(), flags)
        elif flags:
            parser.error(f"unrecognized arguments: {' '.join(flags)}")
        else:
            signal.signal(signal.SIGTERM, signal.default_int_handler)
            _run(given)
    except (InputError, NotebookFailed, OSError) as error:
        cure = ". Mend that, and repeat the command." * isinstance(error, OSError)
        print(f"lpakit: {error}{cure}", file=sys.stderr)
        return 1
    except KeyboardInterrupt:
        print("lpakit: Stopped. Finished shards are kept, and the same command resumes.", file=sys.stderr)
        return 130
    return 0
