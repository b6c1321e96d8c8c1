"""Reads three factors from a frozen model's states: a sign, who is meant, and a relation."""

from weakref import WeakKeyDictionary

import torch
import torch.nn.functional as F
from torch import Tensor, nn

from lpakit.errors import InputError, notice
from lpakit.gradients.probe import GradientProbe
from lpakit.signed.text import WIDTH, Passages, labelled_passages, states_of

# All the numbers in this file were chosen on the tuning relations.
SHARPNESS = 2.2, 2.0  # of who, and of the relation: the higher, the sooner a cosine falls to zero


class Reader(nn.Module):
    """Two linear maps of a model's states: one marks each token, and one describes a relation."""

    def __init__(self, states: Tensor) -> None:
        super().__init__()
        self.mean, self.spread = states.mean(0), states.std(0) + 1e-6
        self.marks = nn.Linear(states.shape[1], 3, bias=False)
        self.relation = nn.Linear(states.shape[1], 48)
        self.lift = torch.randn(48, WIDTH)
        self.sharpness = SHARPNESS
        nn.init.zeros_(self.marks.weight)

    def marked(self, scaled: Tensor) -> Tensor:
        """[3, token]: the chances that a token is part of a name, denies, and ends a sentence."""
        return torch.sigmoid(self.marks(scaled) - 3.5).T

    def forward(self, states: Tensor, codes: Tensor) -> tuple[Tensor, Tensor, Tensor]:
        """The sign [token], and who and the relation [token, WIDTH], of each sentence so far."""
        scaled = (states - self.mean) / self.spread
        name, denial, stop = self.marked(scaled)
        sentence = stop.round().cumsum(0) - stop.round()
        so_far = (sentence[:, None] == sentence).tril().float()
        sign = (-1) ** (so_far @ denial).round()
        who = F.normalize((so_far.tril(-1) * name) @ codes) * WIDTH**0.5
        pooled = scaled + 2 * F.normalize(so_far, p=1) @ scaled
        relation = F.normalize(self.relation(pooled)) @ self.lift
        # A sine keeps equal vectors equal, and makes half-alike ones nearly orthogonal.
        return sign, torch.sin(self.sharpness[0] * who), torch.sin(self.sharpness[1] * relation)

    def features(self, states: Tensor, codes: Tensor) -> Tensor:
        """z, [token, WIDTH]: the product of the three factors, of length 1."""
        sign, who, relation = self(states, codes)
        return F.normalize(sign[:, None] * who * relation)


@torch.inference_mode(False)
@torch.enable_grad()
def trained(passages: Passages, seed: int = 0) -> Reader:
    """A reader that has learned the passages' labels."""
    states, names, stops, prompts, lasts, denials, relations = passages
    with torch.random.fork_rng([]):
        torch.default_generator.manual_seed(seed)
        reader = Reader(states)
        scaled = (states - reader.mean) / reader.spread
        pooled = scaled[lasts] + 2 * F.normalize(prompts, p=1) @ scaled
        same = relations[:, None] == relations
        adam = torch.optim.Adam(reader.parameters(), 0.002)
        for _ in range(100):
            name, denial, stop = reader.marked(scaled)
            described = F.normalize(reader.relation(F.dropout(pooled, 0.85)))
            cosines = described @ described.T
            loss = F.mse_loss(prompts @ denial, denials) + reader.marks.weight.square().sum() / 2
            loss += 30 * (F.binary_cross_entropy(name, names) + F.binary_cross_entropy(stop, stops))
            loss += (1 - cosines[same]).square().mean() + 3 * cosines[~same].square().mean()
            adam.zero_grad()
            loss.backward()
            adam.step()
    right = ((prompts @ denial).round() == denials).float().mean()
    if right < 0.9:
        notice(
            f"This model's states give the sign of only {right:.0%} of the fitting sentences, "
            "so a negation may rise with its fact. Use a better trained model."
        )
    return reader.requires_grad_(False)


_FITS: WeakKeyDictionary[nn.Module, tuple[Tensor, Reader]] = WeakKeyDictionary()


@torch.inference_mode(False)
def fit_reader(probe: GradientProbe) -> Reader:
    """The reader of the probe's model, fitted on the labelled passages that ship with the kit.

    A fit is kept with the states of a few tokens, so a model that has changed is fitted anew.
    """
    [sample] = states_of(probe, [range(11, 43)])
    if not sample.isfinite().all():
        raise InputError(
            "The model's hidden states are not finite. Check its weights, or load it in float32."
        )
    if probe.model not in _FITS or not torch.equal(_FITS[probe.model][0], sample):
        _FITS[probe.model] = sample, trained(labelled_passages(probe))
    return _FITS[probe.model][1]
