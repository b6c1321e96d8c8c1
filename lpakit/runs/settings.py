"""Everything that can be set for a run. The parameters of experiment.ipynb are these fields."""

import ast
from collections.abc import Mapping
from dataclasses import dataclass, fields
from difflib import get_close_matches
from pathlib import Path
from typing import Any

from lpakit.catalogue import SMALL
from lpakit.errors import InputError
from lpakit.options import Options, parse_size, whole_number


@dataclass(frozen=True)
class Settings:
    model: str | list[str] = SMALL
    data: str = "builtin"
    out: str = "results"
    per_relation: int | str | None = None
    seed: int = 0
    controls: bool = False
    keep_templates: bool = False
    prompt_format: str = "plain"
    tied_head: str = "separate"
    final_norm: bool = False
    precision: str = "float32"
    layers: int | str = -1
    method: str = "fast"
    shard_size: int = 64
    # These change where and how fast a run goes but not what it measures, so they may differ on resuming.
    device: str = "auto"
    memory_limit: str | None = None
    batch_tokens: int | None = None

    def __post_init__(self) -> None:
        for name in ("data", "out"):  # papermill turns a folder called 2024 into a number
            object.__setattr__(self, name, str(getattr(self, name)))
        for name in ("controls", "keep_templates"):
            if not isinstance(getattr(self, name), bool):
                raise InputError(f"{name}={getattr(self, name)!r} must be True or False.")
        whole_number("shard_size", self.shard_size, 1)
        if self.batch_tokens is not None:
            whole_number("batch_tokens", self.batch_tokens, 1)
        if self.memory_limit is not None:
            parse_size(self.memory_limit)
        if not self.models or len(set(self.models)) < len(self.models):
            raise InputError(f"model={self.model!r} must name at least one model, and each only once.")
        _ = self.options

    @property
    def models(self) -> list[str]:
        """Hub names as given, and folders as full paths, which a worker can find from anywhere."""
        names = map(str, self.model if isinstance(self.model, list | tuple) else [self.model])
        return [
            str(Path(name).expanduser().resolve()) if Path(name).expanduser().is_dir() else name
            for name in names
        ]

    @property
    def options(self) -> Options:
        return Options(**{field.name: getattr(self, field.name) for field in fields(Options)})

    @property
    def probe_arguments(self) -> dict[str, Any]:
        return vars(self.options) | {
            name: getattr(self, name) for name in ("device", "memory_limit", "batch_tokens")
        }

    @classmethod
    def from_notebook(cls, namespace: Mapping[str, Any]) -> "Settings":
        names = [field.name for field in fields(cls)]
        refuse_unknown_parameters(namespace, [*names, "shards"])
        return cls(**{name: namespace[name] for name in names})


def refuse_unknown_parameters(namespace: Mapping[str, Any], known: list[str]) -> None:
    """Papermill only warns of a mistyped name. The cell that it injected is in the kernel's history."""
    for source in namespace["In"]:
        if source.startswith("# Parameters\n"):
            for name in (node.id for node in ast.walk(ast.parse(source)) if isinstance(node, ast.Name)):
                if name not in known and not name.startswith("PAPERMILL_"):
                    close = get_close_matches(name, known, 1)
                    cure = f"Did you mean {close[0]}?" if close else f"Use {', '.join(known)}."
                    raise InputError(f"{name} is not a parameter of this notebook. {cure}")
