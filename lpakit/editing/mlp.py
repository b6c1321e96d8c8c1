"""Finds W, the matrix by which a block's MLP writes to the hidden state."""

from collections.abc import Iterable
from contextlib import ExitStack, suppress
from dataclasses import replace
from typing import Any

import torch
from torch import Tensor, nn

from lpakit.arguments import whole_number
from lpakit.editing.updates import require_probe
from lpakit.errors import InputError
from lpakit.gradients.probe import GradientProbe
from lpakit.gradients.scoring import Done, run, stop
from lpakit.models.anatomy import Anatomy
from lpakit.models.temporary import float32_eval, hooked
from lpakit.options import Options


def edited_block(probe: GradientProbe, layer: int | None = None) -> int:
    """The number of the block to edit.

    By default it is the probe's, if that measures one block and not the last, or else the block a
    quarter of the way up.
    """
    require_probe(probe)
    depth = len(probe.anatomy.blocks)
    if layer is None:
        own = probe.options.layer_numbers(depth)
        return own[0] if len(own) == 1 and own != [depth - 1] else depth // 4
    whole_number("layer", layer, -depth)
    return Options(layers=layer).layer_numbers(depth)[0]


def mlp_output(probe: GradientProbe, layer: int | None = None) -> tuple[str, Any]:
    """The name and the module of W, the output matrix of a block's MLP, which ROME edits.

    It is found by running the block: W is the last matrix whose output is as wide as the hidden
    state. In a mixture of experts it is a stack, with one matrix for each expert.
    """
    number = edited_block(probe, layer)
    anatomy = replace(probe.anatomy, frozen=number)
    block, ids = anatomy.blocks[number], torch.arange(11, 19)[None]  # any text will do
    with float32_eval(anatomy):
        outputs = outputs_of(anatomy, [*filter(_matrices, block.modules()), block], ids)
    hidden = outputs.pop(block)
    writers = [module for module in outputs if outputs[module].shape[-1] == hidden.shape[-1]]
    if not writers or outputs[writers[-1]].numel() != hidden.numel():
        raise InputError(
            f"Block {number} ends in no matrix that all its tokens pass. Give another layer."
        )
    names = {value: name for name, value in probe.model.named_parameters()}
    return names[_matrices(writers[-1])[-1]], writers[-1]


def _matrices(module: Any) -> list[Tensor]:
    """A linear layer's matrix, or the stacks of matrices of a mixture's experts."""
    if isinstance(getattr(module, "weight", None), Tensor) and module.weight.ndim == 2:
        return [module.weight]
    return [value for value in module.parameters(recurse=False) if value.ndim == 3]


def outputs_of(anatomy: Anatomy, modules: Iterable[nn.Module], ids: Tensor) -> dict[Any, Tensor]:
    """What each module gives when the model reads `ids`, in the order in which they finish.

    The pass ends with the block `anatomy.frozen`.
    """
    outputs = {}

    def record(module: nn.Module, _: tuple, output: Any) -> None:
        outputs[module] = output[0] if isinstance(output, tuple) else output

    if anatomy.unbatched_reason:
        # Added code may first read a new text in passes of its own.
        run(anatomy, ids)
    with ExitStack() as stack, suppress(Done):
        for module in modules:
            stack.enter_context(hooked(module, record))
        stack.enter_context(hooked(anatomy.blocks[anatomy.frozen], stop))
        run(anatomy, ids)
    return outputs


def is_transposed(module: Any) -> bool:
    """GPT-2's Conv1D stores [inputs, outputs], and so do some mixtures. peft wraps either."""
    module = getattr(module, "base_layer", module)
    return type(module).__name__ == "Conv1D" or getattr(module, "is_transposed", False)
