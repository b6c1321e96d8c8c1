"""What the adapter is given of a text: the frozen model's states, and a code for each word."""

import string
from collections.abc import Sequence
from functools import lru_cache
from itertools import pairwise
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
import torch
import torch.nn.functional as F
from torch import Tensor

from lpakit.gradients.onednn import OneDNNLinears
from lpakit.gradients.probe import GradientProbe
from lpakit.gradients.scoring import padded
from lpakit.models.anatomy import trunk_of
from lpakit.models.streaming import device_of
from lpakit.models.temporary import float32_eval
from lpakit.paths import DATA

WIDTH = 8192  # of a code, so two unrelated codes have a cosine of about ±0.01
DEPTHS = (0.35, 0.5, 0.65, 0.8, 1.0)  # where states are read, as shares of the model's blocks
BREAKS = "ĠĊ▁" + string.punctuation  # tokenizers spell a space as Ġ or ▁, and a new line as Ċ


class Passages(NamedTuple):
    """The labelled passages as one long row of tokens."""

    states: Tensor  # [token, feature]
    names: Tensor  # [token]: 1 within a subject or an answer
    stops: Tensor  # [token]: 1 where a sentence ends
    prompts: Tensor  # [prompt, token]: 1 where the token belongs to the prompt
    lasts: Tensor  # [prompt]: the place of its last token
    denials: Tensor  # [prompt]: how many it holds
    relations: Tensor  # [prompt]: the number of its relation


@lru_cache(2048)
def code(word: str) -> Tensor:
    """Random numbers that depend on a word's spelling alone, or zeros for no word."""
    numbers = np.random.default_rng(list(word.encode())).standard_normal(WIDTH, np.float32)
    return torch.from_numpy(numbers * bool(word))


def words(tokens: Sequence[str]) -> list[str]:
    """For each token the word that it ends, so that it does not matter how a word was split.

    >>> words(["Ken", "ya", "'s", "Ġcapital"])
    ['', 'kenya', 's', 'capital']
    """
    found, word = [], ""
    for token, following in pairwise([*tokens, "Ġ"]):
        word += token
        ends = following[0] in BREAKS or token[-1] in BREAKS
        found.append(word.strip(BREAKS).lower() if ends else "")
        word = "" if ends else word
    return found


def codes_of(tokenizer: Any, ids: Sequence[int]) -> Tensor:
    """[token, WIDTH]: the code of the word that each token ends."""
    return torch.stack([code(word) for word in words(tokenizer.convert_ids_to_tokens(ids))])


def chosen_states(hidden: Sequence[Tensor]) -> Tensor:
    """[row, token, feature]: the states at DEPTHS side by side, each of length 1."""
    chosen = [hidden[round(share * (len(hidden) - 1))].detach() for share in DEPTHS]
    return torch.cat([F.normalize(states.float().cpu(), dim=-1) for states in chosen], -1)


def states_of(probe: GradientProbe, rows: Sequence[Sequence[int]]) -> list[Tensor]:
    """[token, feature] for each row of tokens. Rows of like length share a pass."""
    trunk, device = trunk_of(probe.model), device_of(probe.model.get_input_embeddings())
    order = sorted(range(len(rows)), key=lambda number: len(rows[number]))
    found: dict[int, Tensor] = {}
    with float32_eval(probe.anatomy), OneDNNLinears():
        for first in range(0, len(order), 24):
            batch = order[first : first + 24]
            ids = padded([rows[number] for number in batch]).to(device)
            hidden = trunk(input_ids=ids, use_cache=False, output_hidden_states=True).hidden_states
            found |= dict(zip(batch, chosen_states(hidden), strict=True))
    return [found[number][: len(row)] for number, row in enumerate(rows)]


def labelled_passages(probe: GradientProbe) -> Passages:
    """The probe's model reads data/signed_passages.csv, whose names and denials are labelled."""
    table = pd.read_csv(DATA / "signed_passages.csv")
    table["text"] = table.prompt + " " + table.answer + table.ending
    passages = table.groupby("passage").text.sum()
    encoded = probe.tokenizer(list(passages), return_offsets_mapping=True)
    states = torch.cat(states_of(probe, encoded.input_ids))

    # A token is placed by where it ends in the whole text. Special tokens span nothing.
    starts = passages.str.len().cumsum() - passages.str.len()
    spans = zip(starts, encoded.offset_mapping, strict=True)
    ends = torch.tensor([start + end if end else 0 for start, own in spans for _, end in own])
    states, ends = states[ends > 0], ends[ends > 0]

    def covered(first: pd.Series, text: pd.Series) -> Tensor:
        """[sentence, token]: which tokens end within a text that begins at `first`."""
        low, high = (torch.tensor(x.to_numpy())[:, None] for x in (first, first + text.str.len()))
        return ((ends > low) & (ends <= high)).float()

    first = table.text.str.len().cumsum() - table.text.str.len()
    subject = first + [row.prompt.rfind(row.subject) for row in table.itertuples()]
    answer = first + table.prompt.str.len() + 1
    prompts = covered(first, table.prompt)
    return Passages(
        states,
        names=(covered(subject, table.subject) + covered(answer, table.answer)).amax(0),
        stops=covered(answer + table.answer.str.len(), table.ending).amax(0),
        prompts=prompts,
        lasts=prompts.cumsum(1).argmax(1),
        denials=torch.tensor(table.denials.to_numpy()).float(),
        relations=torch.tensor(pd.factorize(table.relation)[0]),
    )
