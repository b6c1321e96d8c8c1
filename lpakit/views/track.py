"""Exercises whose right answers are kept in a file, so that later cells and lessons run on the reader's own code."""

import ast
import inspect
import os
import textwrap
from collections.abc import Callable
from dataclasses import dataclass, field, replace
from pathlib import Path
from runpy import run_path
from typing import Any

from lpakit.views.exercise import Exercise, Verdict

FOLDER = "my_answers"
HEADER = "# Your answer, saved by its exercise. Checking a new right answer replaces this file.\n"


@dataclass(frozen=True, kw_only=True)
class TrackExercise(Exercise):
    """`use()` gives the reader's function if it has passed `check`, here or in another lesson."""

    name: str
    lesson: int
    _passed: list[Callable[..., Any]] = field(default_factory=list, repr=False, compare=False)

    def check(self, answer: Callable[..., Any]) -> Verdict:
        verdict = super().check(answer)
        self._passed[:] = [answer] * (verdict.status == "right")
        return (
            replace(verdict, message=f"{verdict.message} {self._save(answer)}") if self._passed else verdict
        )

    def use(self) -> Callable[..., Any]:
        """The reader's function, or else the kit's. It prints which."""
        if self._passed:
            print(f"Using your {self.name}.")
            return self._passed[0]
        if self._path.exists():
            if saved := self._saved():
                print(f"Using your {self.name}, from {self._path}.")
                return saved
            print(f"{self._path} does not pass its check. Solve the exercise again in lesson {self.lesson}.")
        print(f"Using the kit's {self.name}, until you solve its exercise in lesson {self.lesson}.")
        return self.expected

    @property
    def _path(self) -> Path:
        """The extras lie one folder below the lessons, and share their answers."""
        return Path(".." if Path.cwd().name == "extras" else ".", FOLDER, f"{self.name}.py")

    def _saved(self) -> Callable[..., Any] | None:
        try:
            answer = run_path(str(self._path))["answer"]
        except Exception:
            return None
        return answer if super().check(answer).status == "right" else None

    def _save(self, answer: Callable[..., Any]) -> str:
        here = "The cells below use it when you run them again"
        try:
            if os.path.lexists(self._path) and not self._path.read_bytes().startswith(HEADER.encode()):
                return f"{here}. {self._path} is a file of your own, so it is left as it is."
            source = "\n".join(
                [HEADER, *_sources(answer, answer.__name__, set()), f"answer = {answer.__name__}\n"]
            )
            self._path.parent.mkdir(exist_ok=True)
            self._path.write_bytes(source.encode())
        except (OSError, TypeError, AttributeError) as error:
            return f"{here}, but it could not be saved for later lessons ({error})."
        if not self._saved():
            self._path.unlink()
            return f"{here}. For later lessons, write it with def, and let it read no data but its arguments."
        return f"{here}, and later lessons find it in {self._path}."


def _sources(value: Any, name: str, done: set[str]) -> list[str]:
    """Statements that give `name` its value in a new file: a function's own source comes after all that it uses."""
    if name in done:
        return []
    done.add(name)
    if inspect.ismodule(value):
        return [f"import {value.__name__} as {name}"]
    if not callable(value):
        return [f"{name} = {value!r}"] if isinstance(value, int | float | str) else []
    if value.__module__ not in ("__main__", "<run_path>"):
        return [f"from {value.__module__} import {value.__name__} as {name}"]
    source = textwrap.dedent(inspect.getsource(value))
    used = []
    for node in ast.walk(ast.parse(source)):
        if isinstance(node, ast.Name) and node.id in value.__globals__.keys() - value.__code__.co_varnames:
            used += _sources(value.__globals__[node.id], node.id, done)
    return [*used, f"\n{source}", *[f"{name} = {value.__name__}"] * (name != value.__name__)]
