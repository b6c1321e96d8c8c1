"""The lpakit command. Each subcommand has a function that adds its flags, and one that does it."""

import argparse
import io
import runpy
import signal
import sys
from dataclasses import fields
from functools import partial
from pathlib import Path
from typing import Any

import lpakit
from lpakit import files
from lpakit.catalogue import PAPER_MEANS
from lpakit.course.learner import open_lab
from lpakit.errors import InputError, NotebookFailed, printed_notices
from lpakit.options import Options
from lpakit.runs import launch
from lpakit.runs.cluster import Cluster
from lpakit.runs.settings import Settings

DATA = "builtin, converse, two-hop, negated-lama, or a file, folder or archive"
# As --model can be repeated, users repeat these too. argparse would keep the last in silence.
GIVEN_ONCE = {
    "--data": "Join the files",
    "--layers": "Separate several with commas",
    "--modules": "Separate several with commas",
}


def _parser() -> argparse.ArgumentParser:
    parser = argparse.ArgumentParser(
        "lpakit", description="Lessons and measurements on linear propagation."
    )
    commands = parser.add_subparsers(required=True, metavar="COMMAND")
    for name, action, add_flags, summary in [
        ("lab", open_lab, _lab_flags, "open the course in JupyterLab"),
        ("run", _run, _run_flags, "measure pairs and write a report"),
        ("export", _export, _export_flags, "save figures and tables for a paper or slides"),
        ("compare", _compare, _compare_flags, "see what an edit did, and what gradients predicted"),
        ("evaluate", _evaluate, _evaluate_flags, "let an editor make a file's edits, and score it"),
        ("handout", _handout, _handout_flags, "write a students' copy, without solutions"),
        ("mark", _mark, _mark_flags, "run handed-in notebooks, and write their marks"),
    ]:
        # A flag that is not given is left out, so that each default is stated in one place.
        command = commands.add_parser(
            name, help=summary, argument_default=argparse.SUPPRESS, allow_abbrev=False
        )
        command.set_defaults(action=action)
        add_flags(command)
    return parser


def _count(text: str) -> int | str:
    return int(text) if text.isdigit() else text


def _shared_flags(command: Any) -> None:
    add = command.add_argument
    add("--per-relation", type=_count, help="facts of each relation, or all (LAMA: 10; else all)")
    add("--seed", type=int, help="draws the facts and the controls (0)")
    add(
        "--device",
        choices=("auto", "cuda", "mps", "cpu"),
        help="CUDA_VISIBLE_DEVICES chooses among GPUs",
    )


def _option_flags(command: Any, names: list[str] | None = None) -> None:
    """A flag for each field of `Options`, or for those that are named."""
    for option in fields(Options):
        if names and option.name not in names:
            continue
        how = {"help": option.metadata["help"], "choices": option.metadata["choices"] or None}
        if option.default is not None:
            how["help"] += f" ({option.default})"
        if option.type is bool:
            how = {"help": how["help"], "action": argparse.BooleanOptionalAction}
        if option.type is float:
            how["type"] = float
        command.add_argument("--" + option.name.replace("_", "-"), **how)


def _lab_flags(command: argparse.ArgumentParser) -> None:
    command.epilog = "Other flags, such as --port 8899, go to JupyterLab."
    command.add_argument("folder", nargs="?", help="where your copy is kept (lpakit-course)")


def _run_flags(command: argparse.ArgumentParser) -> None:
    inputs = command.add_argument_group("what to measure")
    add = inputs.add_argument
    add(
        "--model",
        action="append",
        help=f"a hub name or a folder; repeat it to compare models ({Settings.model})",
    )
    add("--revision", help="a branch, tag or commit of a model on the hub")
    add("--data", help=f"{DATA} (builtin)")
    add("--out", help="the run's folder (results); the same command resumes it")
    add("--paper", action="store_true", help="the paper's three models on Negated LAMA")
    add("--controls", action="store_true", help="add the controls to each pair")
    add("--keep-templates", action="store_true", help="measure LAMA's faulty templates as they are")
    _shared_flags(inputs)
    _option_flags(command.add_argument_group("how to measure"))
    add = command.add_argument_group("where to run").add_argument
    add("--workers", type=int, help="the default is as many as the GPUs allow, or else one")
    add("--gpus-per-worker", type=int, help="the default is as few as hold the model (Slurm: 1)")
    add("--slurm", nargs="*", metavar="KEY=VALUE", help="submit to Slurm, with these options")
    add("--memory-limit", help="for each worker and device, such as 6GB; frozen layers then stream")
    add("--batch-tokens", type=int, help="tokens in one pass through the model")
    add("--shard-size", type=int, help="pairs that are saved together (64)")
    add("--dry-run", action="store_true", help="print the plan, downloads and memory, and stop")


def _run(
    paper: bool = False, dry_run: bool = False, slurm: list[str] | None = None, **given: Any
) -> None:
    if paper and "model" in given:
        raise InputError(
            "--paper chooses the models. Leave out --model, or use --data negated-lama instead."
        )
    if paper:
        given = {"model": list(PAPER_MEANS), "data": "negated-lama"} | given
    try:
        sbatch = None if slurm is None else dict(option.split("=", 1) for option in slurm)
    except ValueError:
        raise InputError("Each --slurm option needs a value, as in partition=gpu.") from None
    cluster = Cluster(given.pop("workers", None), given.pop("gpus_per_worker", None), sbatch)
    settings = Settings(**given)
    if dry_run:
        return launch.dry_run(settings, cluster)
    with launch.launched(settings, cluster) as kernel:
        from lpakit.reports.writing import write_report

        report = write_report(settings.folder, kernel)

    from lpakit.runs import load_run, summarize

    summary = summarize(load_run(settings.folder).results)
    print(summary.to_string(index=False, float_format="{:.3f}".format))
    print("Report:", report)


def _export_flags(command: argparse.ArgumentParser) -> None:
    command.add_argument("run", help="the folder of a finished run or of a comparison")
    command.add_argument("--out", help="the folder to write to")


def _export(run: str, out: str | None = None) -> None:
    from lpakit.reports.export import export

    print(*export(run, out), sep="\n")


def _edit_flags(command: argparse.ArgumentParser) -> None:
    add = command.add_argument
    add("--data", required=True, help=f"a file of CounterFact, MQuAKE, zsRE or KnowEdit; {DATA}")
    add("--negations", action="store_true", help="word a negation for each edit that has none")
    add("--out", default="comparison", help="the folder to write to (comparison)")
    add("--memory-limit", help="refuse to start if more than this is needed, such as 12GB")
    _shared_flags(command)
    _option_flags(command, ["prompt_format"])


def _compare_flags(command: argparse.ArgumentParser) -> None:
    add = command.add_argument
    add("base", help="the model before the edit: a hub name or a folder")
    add("edited", help="the edited model, a peft adapter, or a file that save_update wrote")
    _edit_flags(command)


def _compare(out: str, **given: Any) -> None:
    files.require_kind(Path(out).expanduser(), "comparison")
    _tell(lpakit.compare(**given), out)


def _evaluate_flags(command: argparse.ArgumentParser) -> None:
    add = command.add_argument
    add("model", help="a hub name or a folder")
    add("--editor", required=True, help="rome, finetune, lora, or your own as FILE.py:FUNCTION")
    add("--layer", type=int, help="the block to edit, which the editor gets as layer=")
    add("--mode", choices=("fresh", "sequential", "batch"), help="how edits are made (fresh)")
    _edit_flags(command)


def _evaluate(model: str, editor: str, out: str, layer: int | None = None, **given: Any) -> None:
    files.require_kind(Path(out).expanduser(), "comparison")
    file, _, name = editor.rpartition(":")
    sys.path.append(str(Path(file).parent))  # an editor may import the files beside it
    known = runpy.run_path(file) if file else vars(lpakit.editors)
    if not callable(known.get(name)):
        raise InputError(f"There is no editor {editor}. Use rome, finetune, lora or FILE.py:NAME.")
    chosen = known[name] if layer is None else partial(known[name], layer=layer)
    loading = {
        key: given.pop(key) for key in {"device", "memory_limit", "prompt_format"} & {*given}
    }
    _tell(lpakit.evaluate(lpakit.GradientProbe(model, **loading), chosen, **given), out)


def _tell(table: Any, out: str) -> None:
    from lpakit.reports.verdict import save_comparison, verdict_of

    if isinstance(sys.stdout, io.TextIOWrapper):  # a notebook's output is not one
        sys.stdout.reconfigure(errors="replace")  # a narrow encoding has no arrows
    print(verdict_of(table), flush=True)
    print("Report, which defines each column:", save_comparison(table, out))


def _handout_flags(command: argparse.ArgumentParser) -> None:
    command.add_argument("folder", type=Path, help="a new folder")


def _handout(folder: Path) -> None:
    from lpakit.course.handout import handout

    handout(folder)
    print("The students' copy:", folder)


def _mark_flags(command: argparse.ArgumentParser) -> None:
    command.epilog = "This runs the students' code as you. Use a container or a spare account."
    add = command.add_argument
    add("folder", type=Path, help="a folder or a zip, as Canvas, Moodle or Blackboard gives it")
    add("--out", type=Path, help="the table to write (marks.csv); an earlier one is kept")
    add("--timeout", type=int, help="seconds for one answer, with the code that it needs (60)")


def _mark(**given: Any) -> None:
    from lpakit.course.marking import mark

    print("Marks:", mark(**given))


def _parse(words: list[str]) -> dict[str, Any]:
    """The arguments of a subcommand, with the function that takes them as "action"."""
    if words[:1] == ["lab"] and {"-h", "--help"}.isdisjoint(words):
        return {"action": open_lab, "words": words[1:]}  # JupyterLab parses them
    joined: list[str] = []
    for word in words:
        if joined[-1:] == ["--layers"]:  # argparse would take "-2,-1" for a flag
            joined[-1] += "=" + word
        else:
            joined.append(word)
    flags = [word.partition("=")[0] for word in joined]
    for flag, cure in GIVEN_ONCE.items():
        if flags.count(flag) > 1:
            print(f"lpakit: Only the last {flag} counts. {cure}.", file=sys.stderr)
    return vars(_parser().parse_args(joined))


def main(argv: list[str] | None = None) -> int:
    given = _parse(sys.argv[1:] if argv is None else argv)
    action = given.pop("action")
    signal.signal(signal.SIGTERM, signal.default_int_handler)
    try:
        with printed_notices():
            action(**given)
    except (InputError, NotebookFailed, OSError) as error:
        print("lpakit:", error, file=sys.stderr)
        return 1
    except KeyboardInterrupt:
        print("\nlpakit: Stopped.", file=sys.stderr)
        if action is _run:
            print("Finished shards are kept, and the same command resumes.", file=sys.stderr)
        if action is _mark:
            print("The marks so far are kept, and the same command goes on.", file=sys.stderr)
        return 130
    return 0
