"""The experiments of the extra "Where grown logic breaks", on lesson 13's own models."""

import json
from types import SimpleNamespace
from typing import Any

import numpy as np
import torch
from torch import Tensor, nn

from lpakit.paths import NOTEBOOKS

# The weights that an edit may change, by how their names begin.
WEIGHTS = {"all": "", "pairs or MLPs": ("pair", "blocks.0.mlp", "blocks.1.mlp")}
RULES = {
    "multiply": lambda p, q, w: w[0] * p * q,
    "learn a mixture": lambda p, q, w: w[0] * p * q + w[1] * (p + q) + w[2],
    "take the minimum": lambda p, q, w: torch.minimum(p, q),
}


def _experiment_cells() -> Any:
    """All that lesson 13 defines in its cells with the tag `experiment`."""
    names: dict[str, Any] = {"__name__": __name__}
    for cell in json.loads((NOTEBOOKS / "13_growing_logic.ipynb").read_text("utf-8"))["cells"]:
        if "experiment" in cell["metadata"].get("tags", []):
            exec("".join(cell["source"]), names)
    return SimpleNamespace(**names)


lesson = _experiment_cells()


def in_a_row(model: nn.Module, world: Any, only: Any = "", count: int = 32) -> list[dict]:
    """Turn round one known fact after another. After each edit, what is still right?"""
    truth, rows = world.truth.clone(), []
    for row in range(count):
        truth[row] = ~truth[row]
        model = lesson.edited(model, world.sentences[row, 0], 4.0 if truth[row, 0] else -4.0, only)
        with torch.no_grad():
            right = (model(world.sentences) > 0) == truth
        changed, others = right[: row + 1], right[row + 1 :][world.shown[row + 1 :]]
        scores = {
            "edited facts": changed[:, 0].float().mean().item(),
            "their whole families": changed.all(dim=1).float().mean().item(),
            "all other shown sentences": others.float().mean().item(),
        }
        rows.append({"edits": row + 1} | scores)
    return rows


def unlearn(model: nn.Module, world: Any, only: Any = "", count: int = 24) -> dict[str, float]:
    """Take a known fact's logit to zero. What fraction of each form's logit is left?"""
    left = []
    for forms in world.sentences[:count]:
        after = lesson.edited(model, forms[0], 0.0, only)(forms)
        left.append((after / model(forms)).detach().numpy())
    return dict(zip(lesson.FORMS, np.median(left, axis=0).tolist(), strict=True))


class WithAnd(lesson.Product):
    """The product, with one of the RULES to join two clauses."""

    def __init__(self, rule: str) -> None:
        super().__init__()
        self.rule, self.numbers = rule, nn.Parameter(torch.full((3,), 0.1))

    def forward(self, sentences: Tensor) -> Tensor:
        """A sentence is 9 numbers: two clauses, then 1 for "p and q" or 0 for p alone."""
        p, q = super().forward(sentences[..., :4]), super().forward(sentences[..., 4:8])
        return torch.where(sentences[..., 8] == 1, RULES[self.rule](p, q, self.numbers), p)


def joined(p: Tensor, q: Tensor, conjunction: int = 1) -> Tensor:
    return torch.cat([p, q, torch.full_like(p[..., :1], conjunction)], dim=-1)


def draw_batches_with_and(world: Any, steps: int, seed: int) -> tuple[Tensor, Tensor]:
    """Of each 256 sentences, 128 are plain, 112 say "p and q", and 16 say "p and p"."""
    p, p_holds = lesson.draw_batches(world, steps, seed)
    q, q_holds = p.roll(1, dims=1), p_holds.roll(1, dims=1)
    q[:, 240:], q_holds[:, 240:] = p[:, 240:], p_holds[:, 240:]
    sentences = joined(p, q)
    sentences[:, :128, 8] = 0
    return sentences, torch.where(sentences[..., 8] == 1, p_holds * q_holds, p_holds)


def mismatch(first: Tensor, second: Tensor) -> float:
    """0 for equal features, 0.5 for unrelated ones, and 1 for opposite ones."""
    lengths = first.square().sum() + second.square().sum()
    return ((first - second).square().sum() / (2 * lengths)).item()


def and_errors(model: nn.Module, world: Any, count: int = 48) -> dict[str, float]:
    """The error in three of Theorem 3's hypotheses, and the fractions of wrong answers."""

    def feature(*sentence: Any) -> Tensor:
        return lesson.features(model, joined(*sentence), only="pair")

    p, not_p = world.sentences[:count, 0], world.sentences[:count, 1]
    q, q_holds = world.sentences[count : 2 * count, 0], world.truth[count : 2 * count, 0]
    after_edit = []
    for row in range(count):  # turn p round, and ask for "p and q"
        holds = not world.truth[row, 0]
        changed = lesson.edited(model, joined(p, p, 0)[row], 4.0 if holds else -4.0, only="pair")
        after_edit.append((changed(joined(p, q)[row]) > 0) != (holds and q_holds[row]))
    unseen = ~world.shown & world.shown.any(dim=1, keepdim=True)
    clauses, holds = world.sentences[unseen], world.truth[unseen]
    wrong = (model(joined(clauses, clauses.roll(7, 0))) > 0) != (holds & holds.roll(7, 0))
    return {
        "hypothesis: negation": mismatch(feature(not_p, not_p, 0), -feature(p, p, 0)),
        "hypothesis: idempotence": mismatch(feature(p, p), feature(p, p, 0)),
        "hypothesis: kernel stability": mismatch(feature(not_p, q), -feature(p, q)),
        "wrong: unseen conjunctions": wrong.float().mean().item(),
        "wrong: after an edit of p": torch.stack(after_edit).float().mean().item(),
    }
