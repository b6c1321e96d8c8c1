"""Studies of the paper's cosine."""

from functools import cache

import numpy as np
import pandas as pd
import torch
from transformers import AutoModelForCausalLM

from lpakit.facts import add_controls, load_pairs
from lpakit.facts.framing import as_questions
from lpakit.gradients.probe import GradientProbe

SEED = 0
KEYS = ["id", "relation", "condition"]


def sample_pairs(per_relation: int, *conditions: str) -> pd.DataFrame:
    """Rows of the table "pairs" for a few facts of each relation, so that every table can be paired with it."""
    pairs = add_controls(load_pairs())
    chosen = pairs[pairs.id.isin(load_pairs(per_relation=per_relation).id)]
    return (chosen[chosen.condition.isin(conditions)] if conditions else chosen).reset_index(drop=True)


def open_choices(probe: GradientProbe) -> pd.DataFrame:
    """Each choice that the paper leaves open, changed alone. `change` is the cosine less that of the defaults."""
    choices = {
        "shared head": {"tied_head": "shared"},
        "chat prompt": {"prompt_format": "chat"},
        "bfloat16": {"precision": "bfloat16"},
        "final norm": {"final_norm": True},
    }
    if not probe.tokenizer.chat_template:
        del choices["chat prompt"]
    pairs = sample_pairs(2, "negation")
    cosines = {"defaults": probe.measure(pairs).cosine}
    cosines |= {name: probe.with_options(**choice).measure(pairs).cosine for name, choice in choices.items()}
    return pd.concat(
        pairs[KEYS].assign(option=name, cosine=cosine, change=cosine - cosines["defaults"])
        for name, cosine in cosines.items()
    )


@cache
def _by_module(probe: GradientProbe) -> pd.DataFrame:
    pairs = sample_pairs(2, "negation", "neutral_word", "unrelated_fact")
    parts = probe.with_options(layers="all").measure_by_module(pairs).join(pairs[KEYS], on="row")
    return parts.assign(square=parts.norm**2, negated_square=parts.negated_norm**2)


def by_block(probe: GradientProbe) -> pd.DataFrame:
    """Each pair's cosine in each whole block, and in the head, whose layer is empty."""
    groups = _by_module(probe).groupby([*KEYS, "layer"], dropna=False, sort=False)
    sums = groups[["dot", "square", "negated_square"]].sum()
    cosine = sums["dot"] / np.sqrt(sums.square * sums.negated_square)
    return cosine.astype("float32").reset_index(name="cosine")


def by_module(probe: GradientProbe) -> pd.DataFrame:
    """The mean cosine in each module of each block, over the pairs of `layers`."""
    groups = _by_module(probe).groupby(["condition", "layer", "module"], dropna=False, sort=False)
    return groups.cosine.agg(cosine="mean", pairs="count").reset_index()


def untrained(probe: GradientProbe) -> pd.DataFrame:
    """Negation and its controls on the same architecture and tokenizer, freshly initialized and never trained."""
    torch.manual_seed(SEED)
    fresh = AutoModelForCausalLM.from_config(probe.model.config, dtype=torch.float32)
    results = GradientProbe(fresh, probe.tokenizer).measure(sample_pairs(2))
    return results.assign(weights=f"random, seed {SEED}")


def yes_or_no(probe: GradientProbe) -> pd.DataFrame:
    """Yes-or-no questions. The columns logprob and negated_logprob hold the logit of Yes less that of No."""
    return probe.measure(
        as_questions(sample_pairs(3, "negation", "neutral_word", "other_target", "unrelated_fact"))
    )


def head_factors(probe: GradientProbe) -> pd.DataFrame:
    """For one-token targets: the cosines of the head's inputs and of its errors, from plain forward passes."""

    @cache
    def forward(prompt: str) -> tuple[torch.Tensor, torch.Tensor]:
        with torch.no_grad():
            output = probe.model(**probe.tokenizer(prompt, return_tensors="pt"), output_hidden_states=True)
        return output.hidden_states[-1][0, -1].double(), output.logits[0, -1].double().softmax(0)

    def factors(prompt: str, token: int) -> tuple[torch.Tensor, torch.Tensor]:
        state, probabilities = forward(prompt)
        return state, (torch.arange(len(probabilities)) == token).double() - probabilities

    pairs, rows = sample_pairs(2, "negation", "neutral_word", "other_target", "unrelated_fact"), {}
    for (number, pair), spans in zip(pairs.iterrows(), probe.encoder.pairs(pairs), strict=True):
        if all(len(span.target) == 1 for span in spans):
            both = factors(pair.prompt, *spans[0].target), factors(pair.negated_prompt, *spans[1].target)
            rows[number] = [float(torch.cosine_similarity(u, v, 0)) for u, v in zip(*both, strict=True)]
    cosines = pd.DataFrame.from_dict(rows, orient="index", columns=["cosine_states", "cosine_errors"])
    return pairs[KEYS].join(cosines, how="inner")
