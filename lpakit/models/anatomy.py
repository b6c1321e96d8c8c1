"""Finds the blocks, the head and the measured parameters of a Hugging Face causal model."""

from collections import Counter
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, replace
from typing import Any

import torch
from torch import Tensor, nn

from lpakit.errors import InputError
from lpakit.models import streaming
from lpakit.options import Options

# The tests hold these to autograd. Any other model is checked before it is trusted.
TESTED = {"gemma2", "gpt2", "gpt_neox", "llama", "mistral", "olmo2", "olmo3"}
TESTED |= {"qwen2", "qwen3", "qwen3_moe"}
FINAL_NORMS = ("norm", "ln_f", "final_layer_norm", "final_layernorm", "norm_f")


@dataclass(frozen=True)
class Weight:
    """A measured parameter. A shared head has two holders: the head and the input embedding."""

    layer: int | None  # None outside the blocks
    module: str
    attribute: str
    holders: tuple[nn.Module, ...]

    @property
    def value(self) -> nn.Parameter:
        """What the model holds. For a streamed weight, that is a placeholder with its shape."""
        return getattr(self.holders[0], self.attribute)

    def read(self) -> Tensor:
        """The values, also of a streamed weight."""
        return streaming.read(self.holders[0], self.attribute)

    @property
    def device(self) -> torch.device:
        return streaming.device_of(self.holders[0], self.attribute)

    @property
    def transposed(self) -> bool:
        """GPT-2 stores its matrices as [inputs, outputs]."""
        return type(self.holders[0]).__name__ == "Conv1D" and self.attribute == "weight"

    @property
    def inputs(self) -> int:
        """How many inputs a matrix has."""
        return self.value.shape[0 if self.transposed else -1]


@dataclass(frozen=True)
class Anatomy:
    """A model, with the parts of it that the options choose."""

    model: Any
    options: Options
    config: Any  # of the model's language part
    blocks: nn.ModuleList
    head: Any
    weights: tuple[Weight, ...]
    frozen: int  # how many of the lowest blocks no gradient passes through
    shared: bool  # whether the head's gradient also passes through the input embedding
    unbatched_reason: str = ""  # why each query needs a forward pass of its own, if it does

    @property
    def plain(self) -> str:
        """Why each query takes a plain pass of its own, or "" on the fast path."""
        return self.unbatched_reason

    @property
    def device(self) -> torch.device:
        """Where the last of the measured weights computes."""
        return self.weights[-1].device

    @property
    def streamed(self) -> bool:
        """Whether some of the model's weights wait on the host or on disk."""
        return any(value.is_meta for value in self.model.parameters())

    @property
    def matrices(self) -> tuple[Weight, ...]:
        """The measured weights, less the biases and the norms' weights."""
        return tuple(weight for weight in self.weights if weight.value.ndim > 1)

    @property
    def tested(self) -> bool:
        kinds = {type(block).__module__.rpartition(".modeling_")[2] for block in self.blocks}
        return kinds <= TESTED


def find_blocks(model: Any) -> tuple[str, nn.ModuleList]:
    """The name and the list of the transformer blocks of the model's language part."""
    depth = getattr(model.config.get_text_config(), "num_hidden_layers", None)
    stacks = [
        (name, module)
        for name, module in model.named_modules()
        if isinstance(module, nn.ModuleList) and len(module) == depth
    ]
    if len(stacks) > 1:  # a vision tower, or a list of experts, may be as long
        embedding = model.get_input_embeddings()
        stacks = [each for each in stacks if embedding in _parent(model, each[0]).modules()]
    if len(stacks) != 1:
        kind = type(model).__name__
        raise InputError(f"{kind} has no single stack of blocks. Use a decoder-only model.")
    return stacks[0]


def _parent(model: Any, path: str) -> nn.Module:
    return model.get_submodule(path.rpartition(".")[0])


def trunk_of(model: Any) -> Any:
    """The module that holds the blocks: token ids in, the head's inputs out."""
    return _parent(model, find_blocks(model)[0])


def final_norms(model: Any) -> list[nn.Module]:
    """The norm between the last block and the head, if the model has one."""
    return [part for name, part in trunk_of(model).named_children() if name in FINAL_NORMS]


def _head(model: Any) -> nn.Module:
    head = model.get_output_embeddings() if hasattr(model, "get_output_embeddings") else None
    if head is None or model.config.is_encoder_decoder:
        raise InputError(
            f"{type(model).__name__} is no causal language model with a head. "
            "Use AutoModelForCausalLM."
        )
    if not hasattr(head, "weight"):
        raise InputError(
            f"The head is a {type(head).__name__}, with no weight of its own. "
            "Put its linear layer back, and add the rest as a hook."
        )
    return head


def select_weights(model: Any, options: Options) -> Anatomy:
    """List the parameters that the options choose."""
    head, config = _head(model), model.config.get_text_config()
    _, blocks = find_blocks(model)
    everything = options.modules == "trainable" and options.layers == "all"
    norms = final_norms(model) if options.final_norm or everything else []
    if options.final_norm and not norms:
        kind = type(model).__name__
        raise InputError(f"{kind} has no final norm that I know. Set final_norm=False.")

    weights: list[Weight] = []
    for layer in options.layer_numbers(len(blocks)):
        weights += _weights_of(blocks[layer], layer)
    if norms:
        weights += _weights_of(norms[0], None, "final_norm")
    for weight in _weights_of(head, None, "head") if options.head else []:
        weights.append(_with_embedding(model, weight) if options.tied_head == "shared" else weight)

    below: list[Weight] = []  # the embedding, a tuned prompt and the like
    if everything:
        placed = {value for part in (blocks, head, *norms[:1]) for value in part.parameters()}
        below = _trainable(model, [w for w in _weights_of(model, None) if w.value not in placed])
    if options.modules == "trainable":
        weights = below + _trainable(model, weights)
    elif options.modules:
        weights = _named(weights, options.modules)
    _require_gradients(weights, blocks)

    shared = any(len(weight.holders) > 1 for weight in weights)
    layers = [weight.layer for weight in weights if weight.layer is not None]
    frozen = 0 if shared or below else min(layers, default=len(blocks) - 1)
    reason = f"{below[0].module} lies outside the blocks" if below else ""
    return Anatomy(model, options, config, blocks, head, tuple(weights), frozen, shared, reason)


def around(anatomy: Anatomy, module: str | nn.Module) -> Anatomy:
    """The anatomy that measures one module's matrix alone. A name may be cut short on the left."""
    found = [
        (name, part)
        for name, part in anatomy.model.named_modules()
        if part is module or (isinstance(module, str) and f".{name}".endswith(f".{module}"))
    ]
    if len(found) != 1:
        raise InputError(
            f"{module!r:.60} names {len(found)} modules. Give one name of model.named_modules()."
        )
    [(name, part)] = found
    part = getattr(part, "base_layer", part)
    if not isinstance(getattr(part, "weight", None), Tensor):
        raise InputError(f"{name} has no matrix. Name a linear layer.")
    if part is anatomy.head:
        name = "head"
    layer = next((n for n, block in enumerate(anatomy.blocks) if part in block.modules()), None)
    frozen = len(anatomy.blocks) - 1 if layer is None else layer
    return replace(anatomy, weights=(Weight(layer, name, "weight", (part,)),), frozen=frozen)


def _weights_of(part: nn.Module, layer: int | None, prefix: str = "") -> Iterator[Weight]:
    for name, module in part.named_modules(prefix=prefix):
        for attribute, _ in module.named_parameters(recurse=False):
            yield Weight(layer, name, attribute, (module,))


def _with_embedding(model: Any, weight: Weight) -> Weight:
    """A weight of the head, held by the input embedding too if the two are tied."""
    holders = weight.holders
    for other in _weights_of(model.get_input_embeddings(), None):
        # An offloaded embedding is a placeholder, so only the configuration says that it is tied.
        alike = other.value.is_meta and other.value.shape == weight.value.shape
        if other.value is weight.value or (alike and model.config.tie_word_embeddings):
            holders += other.holders
    return replace(weight, holders=holders)


def is_trainable(value: Tensor) -> bool:
    """Whether the owner trains this parameter, or the one that it stands in for."""
    return getattr(value, "stands_for_trainable", value.requires_grad)


def _trainable(model: Any, weights: list[Weight]) -> list[Weight]:
    """Those that require a gradient. peft loads adapters frozen, so if none does, the adapters."""
    if any(map(is_trainable, model.parameters())):
        return [weight for weight in weights if is_trainable(weight.value)]
    adapters = getattr(model, "peft_config", ())
    return [weight for weight in weights if any(_holds(weight, name) for name in adapters)]


def _holds(weight: Weight, name: str) -> bool:
    """Whether a name is a whole part of the weight's path, as peft matches its target modules."""
    return f".{name}." in f".{weight.module}.{weight.attribute}."


def _named(weights: list[Weight], names: Iterable[str]) -> list[Weight]:
    """Within the blocks, only the weights whose path holds one of the names."""
    for name in names:
        if not any(_holds(weight, name) for weight in weights):
            known = ", ".join(dict.fromkeys(weight.module for weight in weights))
            raise InputError(
                f"modules names {name!r}, which is not among the measured parts: {known}. "
                "Choose blocks with layers."
            )
    return [w for w in weights if w.layer is None or any(_holds(w, name) for name in names)]


def _require_gradients(weights: list[Weight], blocks: nn.ModuleList) -> None:
    if not weights:
        raise InputError(
            "No chosen parameter is trainable. Choose other layers, or name the modules."
        )
    uses = Counter(value for _, value in blocks.named_parameters(remove_duplicate=False))
    for weight in weights:
        if not weight.value.is_floating_point() or weight.value.element_size() < 2:
            raise InputError(
                f"{weight.module} is quantized, so it has no gradient. Use the unquantized model."
            )
        if uses[weight.value] > 1:
            raise InputError(
                f"{weight.module} is shared between blocks. Use a model with separate blocks."
            )
