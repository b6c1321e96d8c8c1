"""The editors. Each takes a probe and a fact, returns an update, and leaves the model alone."""

from collections.abc import Callable
from typing import Any

import torch
from torch import Tensor, nn
from transformers.pytorch_utils import Conv1D

from lpakit.arguments import whole_number
from lpakit.editing.mlp import is_transposed, mlp_output
from lpakit.editing.passes import repeated_passes
from lpakit.editing.rank_one import rome
from lpakit.editing.search import minimize
from lpakit.editing.updates import (
    Changes,
    Update,
    anatomy_of,
    copies,
    name_of,
    read_parameter,
    require_copies,
    require_probe,
)
from lpakit.errors import InputError
from lpakit.gradients.probe import GradientProbe
from lpakit.models.anatomy import Anatomy, Weight
from lpakit.models.temporary import float32_eval, replaced_weights

__all__ = ["finetune", "lora", "rome"]
Texts = str | list[str]


@torch.inference_mode(False)
def finetune(
    probe: GradientProbe,
    prompt: Texts,
    target: Texts,
    layer: int | None = None,
    *,
    subject: Texts = "",
    steps: int = 50,
    rate: float | None = None,
    lower: bool = False,
) -> Update:
    """Adam on the weights that the probe measures or, given a `layer`, on the matrix ROME edits.

    `prompt` and `target` may be lists, which are learnt together. `lower` makes the target less
    likely. `subject` is not used: every editor takes it, so that `evaluate` can call them alike.
    """
    anatomy = anatomy_of(probe, _trained_names(probe, layer))
    # The weights before and after, the change, its gradient, Adam's two moments and its step.
    require_copies(anatomy.weights, 7, "Fine-tuning")
    changes = {w: torch.zeros(w.value.shape, device=w.device).float() for w in anatomy.weights}
    values = list(changes.values())
    return _train(probe, anatomy, prompt, target, lambda: changes, values, steps, rate, 0.01, lower)


@torch.inference_mode(False)
def lora(
    probe: GradientProbe,
    prompt: Texts,
    target: Texts,
    layer: int | None = None,
    *,
    subject: Texts = "",
    rank: int = 8,
    steps: int = 50,
    rate: float | None = None,
    seed: int = 0,
    lower: bool = False,
) -> Update:
    """LoRA: trains a product B·A of low rank for each matrix that `finetune` would train.

    Each expert of a mixture has a product of its own. The other arguments are `finetune`'s.
    """
    whole_number("rank", rank)
    names = [name for name in _trained_names(probe, layer) if _is_matrix(probe.model, name)]
    if not names:
        raise InputError("The probe measures no linear layer. Choose other modules, or a layer.")
    anatomy = anatomy_of(probe, names)
    require_copies(anatomy.weights, 4, "LoRA")
    with torch.random.fork_rng(devices=[]):
        torch.default_generator.manual_seed(seed)
        factors = {weight: _first_factors(weight, rank) for weight in anatomy.weights}

    def products() -> Changes:
        return {
            w: (b @ a).mT if is_transposed(w.holders[0]) else b @ a for w, (b, a) in factors.items()
        }

    values = [factor for pair in factors.values() for factor in pair]
    return _train(probe, anatomy, prompt, target, products, values, steps, rate, 0.1, lower)


def _is_matrix(model: nn.Module, name: str) -> bool:
    """Whether this is a linear layer's matrix, or the stacked matrices of a mixture's experts."""
    module = model.get_submodule(name.rpartition(".")[0])
    if name.endswith(".weight"):
        return isinstance(module, nn.Linear | Conv1D)
    return model.get_parameter(name).ndim == 3


def _first_factors(weight: Weight, rank: int) -> tuple[Tensor, Tensor]:
    """B, [output, rank], is zero and A, [rank, input], is random."""
    matrix = weight.value.mT if is_transposed(weight.holders[0]) else weight.value
    *experts, outputs, inputs = matrix.shape
    torch.rand(rank * (inputs + outputs))  # peft skips as many, so a seed gives the same A as there
    a = nn.init.kaiming_uniform_(torch.empty(rank, inputs).float(), a=5**0.5)
    a = a.repeat(*experts, 1, 1).to(weight.device)
    return a.new_zeros(*experts, outputs, rank), a


def _trained_names(probe: GradientProbe, layer: int | None) -> list[str]:
    """A tied head can't change without the embedding, so it is trained only if it is "shared"."""
    require_probe(probe)
    if layer is not None:
        return [mlp_output(probe, layer)[0]]
    anatomy = probe.anatomy
    measured = {weight.value for weight in anatomy.weights}
    if not anatomy.shared:
        measured.discard(probe.model.get_input_embeddings().weight)
    if not measured:
        raise InputError(
            "The probe measures only a tied head. Set tied_head='shared', or give a layer."
        )
    return [name for name, value in probe.model.named_parameters() if value in measured]


def _typical_weight(anatomy: Anatomy) -> float:
    """The root mean square of the lowest edited block's largest matrix. Models differ tenfold."""
    block = anatomy.blocks[anatomy.frozen]
    name, _ = max(block.named_parameters(), key=lambda named: named[1].numel())
    return read_parameter(block, name).float().square().mean().sqrt().item()


def _train(
    probe: GradientProbe,
    anatomy: Anatomy,
    prompt: Any,
    target: Any,
    changes: Callable[[], Changes],
    values: list[Tensor],
    steps: int,
    rate: float | None,
    share: float,
    lower: bool,
) -> Update:
    """Fits `values` to the fact. `changes` makes of them a change for each weight of `anatomy`.

    The default rate is a `share` of a typical weight.
    """
    if rate is None:
        rate = share * _typical_weight(anatomy)
    if not isinstance(prompt, list):
        prompt, target = [prompt], [target]
    elif lower or len(prompt) != len(target):
        raise InputError("A batch needs a list of as many targets, and can't be lowered.")
    spans = probe.encoder.queries(zip(prompt, target, strict=True))
    targets = [token for span in spans for token in span.target]
    originals = copies(anatomy.weights)

    def evaluate() -> tuple[Tensor, float]:
        with replaced_weights({w: originals[w] + change for w, change in changes().items()}):
            logprobs = run_fact()
        return logprobs[None, range(len(targets)), targets], 0.0

    with float32_eval(anatomy), repeated_passes(anatomy, spans) as run_fact:
        minimize(evaluate, values, steps, rate, lower)
    return {name_of(weight): change.detach().contiguous() for weight, change in changes().items()}
