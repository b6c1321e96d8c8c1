"""Studies of the paper's cosine.

Each takes a table of pairs. Without one, it measures the pairs of its stored table.
"""

from typing import Any

import pandas as pd
import torch
from transformers import AutoModelForCausalLM

from lpakit.errors import InputError
from lpakit.facts import as_questions
from lpakit.gradients.probe import GradientProbe
from lpakit.models import memory
from lpakit.pairs import with_labels
from lpakit.studies.tables import sample_pairs

KEYS = ["id", "relation", "condition"]


def pairs_or_sample(
    pairs: pd.DataFrame | None, per_relation: int, *conditions: str
) -> pd.DataFrame:
    """The user's pairs, with the columns that name each, or else the built-in sample."""
    if pairs is None:
        return sample_pairs(per_relation, *conditions)
    if not isinstance(pairs, pd.DataFrame) or pairs.empty:
        raise InputError(
            "A study needs a table with some pairs. Make one with load_pairs or sample_pairs."
        )
    return with_labels(pairs).reset_index(drop=True)


def both_metrics(probe: GradientProbe, pairs: pd.DataFrame | None = None) -> pd.DataFrame:
    """The Euclidean `cosine` and `cosine_whitened` of each pair, and its two queries' scores."""
    pairs = pairs_or_sample(pairs, 10)
    results = probe.with_options(metric="euclidean").measure(pairs, both_metrics=True)
    return results[[*KEYS, "cosine", "cosine_whitened", "logprob", "negated_logprob"]]


def _parts(probe: GradientProbe, pairs: pd.DataFrame | None, layers: Any) -> pd.DataFrame:
    """A row for each pair and module."""
    pairs = pairs_or_sample(pairs, 2, "negation", "neutral_word", "unrelated_fact")
    return probe.with_options(layers=layers).measure_by_module(pairs).join(pairs[KEYS], on="row")


def by_block(
    probe: GradientProbe, pairs: pd.DataFrame | None = None, layers: Any = "all"
) -> pd.DataFrame:
    """Each pair's cosine in each whole block, and in the head, whose layer is empty."""
    parts = _parts(probe, pairs, layers)
    # Inner products add up over the modules of a block, and so do squared lengths.
    parts = parts.assign(square=parts.norm**2, negated_square=parts.negated_norm**2)
    sums = parts.groupby([*KEYS, "layer"], dropna=False, sort=False).sum(numeric_only=True)
    cosine = sums["dot"] / (sums.square * sums.negated_square) ** 0.5
    return cosine.astype("float32").reset_index(name="cosine")


def by_module(
    probe: GradientProbe, pairs: pd.DataFrame | None = None, layers: Any = "all"
) -> pd.DataFrame:
    """The mean cosine in each module of each block, for each kind of second query."""
    parts = _parts(probe, pairs, layers)
    groups = parts.groupby(["condition", "layer", "module"], dropna=False, sort=False)
    return groups.cosine.agg(cosine="mean", pairs="count").reset_index()


def untrained(
    probe: GradientProbe, pairs: pd.DataFrame | None = None, seed: int = 0
) -> pd.DataFrame:
    """The pairs, measured on a twin of the model whose weights are random and were never trained.

    The twin is built whole in the host's memory, or else refused with `TooLarge`.
    """
    pairs = pairs_or_sample(pairs, 2)
    memory.require(4 * probe.model.num_parameters(), "cpu", "An untrained twin of this model")
    with torch.random.fork_rng(devices=[]):
        torch.default_generator.manual_seed(seed)
        model = AutoModelForCausalLM.from_config(probe.model.config, dtype=torch.float32)
    twin = GradientProbe(model, probe.tokenizer, progress=probe.progress, **vars(probe.options))
    return twin.measure(pairs).assign(weights=f"random, seed {seed}")


def yes_or_no(
    probe: GradientProbe, pairs: pd.DataFrame | None = None, both_metrics: bool = False
) -> pd.DataFrame:
    """The pairs, measured as yes-or-no questions.

    The columns logprob and negated_logprob hold the logit of "Yes" minus that of "No".
    """
    pairs = pairs_or_sample(pairs, 3, "negation", "neutral_word", "other_target", "unrelated_fact")
    return probe.measure(as_questions(pairs), both_metrics)
