"""Exercises whose right answers are kept, so that later cells and lessons run the reader's code."""

import inspect
import textwrap
from collections.abc import Callable
from dataclasses import dataclass, field, replace
from pathlib import Path
from pickle import whichmodule  # type: ignore[attr-defined]
from typing import Any

import numpy as np

from lpakit.errors import InputError, collected_notices
from lpakit.files import write_own
from lpakit.views.exercise import Exercise, Verdict
from lpakit.views.ingredients import names_read

FOLDER = "my_answers"
HEADER = "# Your answer, saved by its exercise. Later lessons check it again before they use it.\n"


@dataclass(frozen=True, kw_only=True)
class TrackExercise(Exercise):
    """`use()` gives the reader's function if it has passed `check`, here or in another lesson."""

    name: str
    lesson: int | str  # its number, or words such as "the extra on groups"
    _passed: list[Callable[..., Any]] = field(default_factory=list, repr=False, compare=False)

    def check(self, answer: Callable[..., Any]) -> Verdict:
        verdict = super().check(answer)
        self._passed.clear()
        if verdict.status != "right":
            return verdict
        self._passed.append(self.wrapped(answer))
        return replace(verdict, message=f"{verdict.message} {self._save(answer)}")

    def use(self) -> Callable[..., Any]:
        """The reader's function, or else the kit's. It prints which."""
        if self._passed:
            print(f"Using your {self.name}.")
            return self._passed[-1]
        if self._path.is_file():
            try:
                saved = self._answer_in(self._path.read_bytes())
                print(f"Using your {self.name}, from {self._path}.")
                return saved
            except Exception as error:
                print(f"{self._path} does not pass its check. {error}")
        place = f"lesson {self.lesson}" if isinstance(self.lesson, int) else self.lesson
        print(f"Using the kit's {self.name}, until you solve its exercise in {place}.")
        return self.expected

    @property
    def _path(self) -> Path:
        """The extras lie one folder below the lessons, and share their answers."""
        return Path(".." if Path.cwd().name == "extras" else ".", FOLDER, f"{self.name}.py")

    def _answer_in(self, source: bytes) -> Callable[..., Any]:
        """The function that a saved answer defines. It is an error if that does not pass."""
        scope: dict[str, Any] = {"__name__": "__main__"}
        exec(compile(source, self._path.resolve(), "exec"), scope)
        verdict = super().check(scope["answer"])
        if verdict.status != "right":
            raise InputError(verdict.message.split(" for\n")[0])
        return self.wrapped(scope["answer"])

    def _save(self, answer: Callable[..., Any]) -> str:
        here = "The cells below use it when you run them again"
        try:
            name = answer.__name__
            source = "\n".join([HEADER, *_sources(answer, name, set()), f"answer = {name}\n"])
            # This copy has helpers of its own, which no later cell can redefine.
            self._passed.append(self._answer_in(source.encode()))
        except Exception as error:
            return (
                f"{here}, but it is not saved for later lessons, since it fails in a file of its "
                f"own ({error}). Write it with def, and define the data that it reads inside it."
            )
        try:
            with collected_notices() as kept:
                write_own(self._path.parent, self._path.name, source.encode())
        except (OSError, InputError) as error:
            return f"{here}, but it could not be saved for later lessons: {error}."
        return " ".join([f"{here}, and later lessons read {self._path}.", *kept])


def _sources(value: Any, name: str, done: set[str]) -> list[str]:
    """Statements that give `name` its value in a new file. A function follows all that it uses."""
    if name in done:
        return []
    done.add(name)
    if inspect.ismodule(value):
        return [f"import {value.__name__} as {name}"]
    if not callable(value):
        value = value.item() if isinstance(value, np.generic) else value
        return [f"{name} = {value!r}"] if isinstance(value, int | float | str) else []
    home = getattr(value, "__module__", None) or whichmodule(value, value.__name__)
    if home != "__main__":  # a wrapped answer goes by the name of the kit's, which does the same
        return [f"from {home} import {value.__name__} as {name}"]
    source = textwrap.dedent(inspect.getsource(value))
    statements = []
    for read in names_read(compile(source, name, "exec")):
        if read in value.__globals__:
            statements += _sources(value.__globals__[read], read, done)
    statements.append(f"\n{source}")
    if name != value.__name__:
        statements.append(f"{name} = {value.__name__}")
    return statements
