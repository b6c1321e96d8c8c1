"""Checks one answer in a student's notebook, in a process of its own.

Only the statements that the answer needs are run. So a lesson's models are never loaded, and a cell
that fails or hangs costs only what depends on it. A Jupyter kernel would run whole cells, keep all
their output, and take seconds to start.
"""

import ast
import dis
import linecache
import multiprocessing
import os
import re
import sys
import tempfile
from functools import cache
from pathlib import Path
from typing import Any, NamedTuple
from unittest.mock import Mock

from IPython.core.inputtransformer2 import TransformerManager

import lpakit.exercises
from lpakit.course.submissions import Cells, cells_of, exercises
from lpakit.views.exercise import Exercise
from lpakit.views.ingredients import names_read

RIGHT, UNSOLVED, STOPPED = "Right.", "Not attempted.", "Stopped at"
# pip changes nothing, however it is called, and no figure opens a window.
HARMLESS = {"PIP_DRY_RUN": "1", "MPLBACKEND": "agg", "PLOTLY_RENDERER": "json"}
# On Linux, each process is a copy of one that has imported the exercises already.
PROCESSES: Any = multiprocessing.get_context("forkserver" if sys.platform == "linux" else "spawn")
multiprocessing.set_forkserver_preload(
    [__name__, *(f"lpakit.exercises.{name}" for name in lpakit.exercises.__all__)]
)


class Statement(NamedTuple):
    """A statement at the top level of a cell, with the global names that it defines and reads."""

    code: str
    defines: set[str]
    reads: set[str]


Program = list[tuple[int, Statement]]  # each with its cell's number


@cache
def _statements(cell: str) -> list[Statement]:
    """Magics and shell lines become calls of get_ipython(), which will do nothing."""
    python = TransformerManager().transform_cell(re.sub(r"\A\s*%%.*|%time ", "", cell))
    try:
        return [_statement(ast.unparse(node)) for node in ast.parse(python).body]
    except (SyntaxError, ValueError):  # running it will report the error
        return [Statement(python, set(re.findall(r"def (\w+)", python)), set())]


def _statement(code: str) -> Statement:
    compiled = compile(code, "cell", "exec")
    stored = {step.argval for step in dis.get_instructions(compiled) if step.opname == "STORE_NAME"}
    return Statement(code, stored, set(names_read(compiled)))


def _program(cells: Cells) -> Program:
    return [
        (number, statement)
        for number, (kind, text) in enumerate(cells, 1)
        if kind == "code"
        for statement in _statements(text)
    ]


def _needed(program: Program, chosen: Program) -> Program:
    """The chosen statements, and all that define what they read, in the notebook's order."""
    reads = set().union(*(statement.reads for _, statement in chosen))
    more = [each for each in program if each in chosen or each[1].defines & reads]
    return more if more == chosen else _needed(program, more)


def verdict(cells: Cells, lesson: Path, function: str, folder: Path, timeout: int) -> str:
    """`RIGHT`, or the reason why not. The code runs in `folder`, for `timeout` seconds at most.

    An answer may rest on a statement that defines no name, such as sys.path.append("mine"). So one
    that fails is tried again, with every statement that the student wrote or changed.
    """
    program, kit = _program(cells), _program(cells_of(lesson))
    given = {statement.code for _, statement in kit}
    own = [each for each in program if each[1].code not in given]
    answers = [each for each in own if function in each[1].defines]
    if not answers:
        return UNSOLVED
    # The exercise is made by the kit's own lesson, so nothing in their notebook can change it.
    naming = [(0, _statement(f"checked = {exercises(lesson)[function]}"))]
    setup = "\n".join(statement.code for _, statement in _needed(kit + naming, naming))
    first, second = _needed(program, answers), _needed(program, own)
    reason = _apart(timeout, first, answers, function, setup, folder)
    if reason != RIGHT and not reason.startswith(STOPPED) and second != first:
        again = _apart(timeout, second, answers, function, setup, folder)
        return reason if again.startswith(STOPPED) else again
    return reason


def _apart(timeout: int, *arguments: Any) -> str:
    """Run `_check` in a new process, and read what it last reported."""
    with tempfile.TemporaryDirectory() as scratch:
        report = Path(scratch, "report")
        report.write_text(f"{STOPPED} its start")
        process = PROCESSES.Process(target=_check, args=(*arguments, report))
        process.start()
        try:
            process.join(timeout)
            cause = f"it took over {timeout} s" if process.is_alive() else "it ended Python"
        finally:
            process.kill()
            process.join()
        reason = report.read_text("utf-8", "replace")
    return f"{reason}: {cause}." if reason.startswith(STOPPED) else reason


def _check(
    program: Program, answers: Program, function: str, setup: str, folder: Path, report: Path
) -> None:
    """Check the function after each of its `answers`, and at the end, when its helpers exist."""
    kit: dict[str, Any] = {"__name__": "lpakit"}
    exec(setup, kit)
    os.chdir(folder)
    sys.path.insert(0, "")
    os.environ.update(HARMLESS)
    for stream in (1, 2):
        os.dup2(os.open(os.devnull, os.O_WRONLY), stream)
    scope: dict[str, Any] = {"__name__": "__main__", "get_ipython": Mock(), "display": print}
    reason, errors = UNSOLVED, []
    for each in program:
        number, (code, *_) = each
        where = f"cell {number}, at {code.splitlines()[0]!r:.60}"
        report.write_text(f"{STOPPED} {where}", "utf-8", "replace")
        linecache.cache[where] = (0, None, code.splitlines(True), where)  # the check reads it
        try:
            exec(compile(code, where, "exec"), scope)
        except (Exception, SystemExit) as error:
            errors.append(f"{type(error).__name__} in {where}: {error!s:.200}")
        answer: Any = scope.get(function)
        is_own = callable(answer) and not str(getattr(answer, "__module__", "")).startswith(
            "lpakit"
        )
        if is_own and each in (*answers, program[-1]):
            found = Exercise.check(kit["checked"], answer)
            if found.status == "right":
                report.write_text(RIGHT)
                return
            if found.status == "wrong":
                reason = f"Wrong. {found.message.removeprefix('Not yet. ')}"
    if errors and reason == UNSOLVED:
        reason = "It could not be checked."
    report.write_text("\n".join([reason, *errors[:3]]), "utf-8", "replace")
