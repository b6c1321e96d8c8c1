"""Wires the adapter into a model: the last hidden state h becomes h + M z."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import Any

import torch
from torch import Tensor, nn
from transformers.cache_utils import Cache, DynamicLayer

from lpakit.editing.updates import require_probe
from lpakit.errors import InputError
from lpakit.gradients.probe import GradientProbe
from lpakit.models.anatomy import trunk_of
from lpakit.models.interrupts import orderly_interrupts
from lpakit.models.streaming import device_of
from lpakit.models.temporary import swapped
from lpakit.signed.reader import fit_reader
from lpakit.signed.text import WIDTH, chosen_states, codes_of

Features = Callable[[Tensor, Tensor], Tensor]  # a text's states and codes in, z out
LOOK_BACK = 128  # how many tokens of a key-value cache are read again, as a sentence's beginning


class Notes(DynamicLayer):
    """One more layer of a key-value cache, so that beams reorder what the adapter has read."""

    is_compileable = True  # or else a static cache would no longer get its attention mask


class Adapter(nn.Linear):
    """The matrix M, which starts at zero, and the two hooks by which the model uses it."""

    def __init__(self, probe: GradientProbe, features: Features) -> None:
        head = probe.anatomy.head
        super().__init__(WIDTH, head.weight.shape[1], False, device_of(head), torch.float32)
        self.features, self.tokenizer = features, probe.tokenizer

    def reset_parameters(self) -> None:
        nn.init.zeros_(self.weight)

    def ask_for_states(self, _: object, args: tuple, kwargs: dict) -> tuple[tuple, dict]:
        return args, kwargs | {"output_hidden_states": True}

    def add_to_last_state(self, _: object, args: tuple, kwargs: dict, output: Any) -> None:
        ids = args[0] if args else kwargs.get("input_ids")
        if ids is None:
            raise InputError("Signed edits need the text. Give input_ids, and not inputs_embeds.")
        new, mask = ids.shape[1], kwargs.get("attention_mask")
        real = ~torch.isin(ids, ids.new_tensor(self.tokenizer.all_special_ids))
        if isinstance(mask, Tensor) and mask.ndim == 2:
            real &= mask[:, -new:].bool()
        ids, states = ids.where(real, -1).cpu(), chosen_states(output.hidden_states)
        for value in output.values():
            if isinstance(value, Cache):  # its name differs between versions of transformers
                ids, states = _with_earlier(value, ids, states)
        z = torch.zeros(*ids.shape, WIDTH)
        for row, real in enumerate(ids >= 0):
            if real.any():
                codes = codes_of(self.tokenizer, ids[row, real].tolist())
                z[row, real] = self.features(states[row, real], codes)
        last = output.last_hidden_state
        output.last_hidden_state = last + self(z[:, -new:].to(self.weight)).to(last)


def _with_earlier(cache: Any, ids: Tensor, states: Tensor) -> tuple[Tensor, Tensor]:
    """Notes the new tokens and their states in the cache, and gives them after the earlier ones."""
    if not isinstance(cache.layers[-1], Notes):
        cache.layers.append(Notes())
    every, noted = cache.layers[-1].update(states[:, None], ids[:, None, :, None].float())
    if noted.shape[2] != cache.get_seq_length():
        raise InputError(
            "Signed edits did not see the text in this cache. Fill it inside the block."
        )
    kept = ids.shape[1] + LOOK_BACK
    return noted[:, 0, -kept:, 0].long(), every[:, 0, -kept:]


@contextmanager
def attached(probe: GradientProbe, features: Features | None = None) -> Iterator[Adapter]:
    """Within the block the model has an adapter, whose `weight` M is zero, so no answer changes.

    M is the module "signed" of the last block. `features(states, codes)` may stand in for the z of
    the kit's reader.
    """
    require_probe(probe)
    if probe.options.prompt_format != "plain":
        raise InputError(
            "Signed edits read plain text. Give probe.with_options(prompt_format='plain')."
        )
    parts, trunk = probe.anatomy.blocks[-1]._modules, trunk_of(probe.model)
    if "signed" in parts:
        raise InputError(
            "This model holds signed edits already. Give all the facts to one signed_edits block."
        )
    adapter = Adapter(probe, features or fit_reader(probe).features)
    # The model's lock is not held, so that `generate` may run in a thread of its own.
    with (
        orderly_interrupts(),
        swapped(parts, "signed", adapter),
        trunk.register_forward_pre_hook(adapter.ask_for_states, with_kwargs=True),
        trunk.register_forward_hook(adapter.add_to_last_state, with_kwargs=True),
    ):
        yield adapter
