"""Finds the blocks, the head and the measured parameters of a Hugging Face causal model."""

from dataclasses import dataclass
from typing import Any

from torch import nn

from lpakit.errors import InputError
from lpakit.options import Options

# The tests hold these to autograd. They may share prefixes; any other model is checked before it is trusted.
TESTED = {"gemma2", "gpt2", "gpt_neox", "llama", "mistral", "olmo2", "olmo3", "qwen2", "qwen3", "qwen3_moe"}
FINAL_NORMS = ("norm", "ln_f", "final_layer_norm", "final_layernorm", "norm_f")


@dataclass(frozen=True)
class Weight:
    """A measured parameter. A shared head has two holders: the head and the input embedding."""

    layer: int | None  # None for the head and the final norm
    module: str
    attribute: str
    holders: tuple[nn.Module, ...]

    @property
    def value(self) -> nn.Parameter:
        return getattr(self.holders[0], self.attribute)


@dataclass(frozen=True)
class Anatomy:
    """A model, with the parts of it that the options choose."""

    model: Any
    options: Options
    blocks: nn.ModuleList
    weights: tuple[Weight, ...]
    frozen: int  # how many of the lowest blocks no gradient passes through
    shared: bool  # whether the head's gradient also passes through the input embedding

    @property
    def tested(self) -> bool:
        return type(self.model).__module__.split(".")[-1].removeprefix("modeling_") in TESTED


def find_blocks(model: Any) -> tuple[str, nn.ModuleList]:
    """The name and the list of the model's transformer blocks."""
    depth = getattr(model.config.get_text_config(), "num_hidden_layers", None)
    lists = [
        (name, module)
        for name, module in model.named_modules()
        if isinstance(module, nn.ModuleList) and len(module) == depth
    ]
    outer = [(name, blocks) for name, blocks in lists if not any(name.startswith(f"{n}.") for n, _ in lists)]
    if len(outer) != 1:
        raise InputError(f"{type(model).__name__} has no single stack of blocks. Use a decoder-only model.")
    return outer[0]


def dissect(model: Any, options: Options) -> Anatomy:
    """List every parameter of the chosen blocks and of the head."""
    head = model.get_output_embeddings() if hasattr(model, "get_output_embeddings") else None
    if head is None or model.config.is_encoder_decoder:
        raise InputError(
            f"{type(model).__name__} is no causal language model with a head. Use AutoModelForCausalLM."
        )
    path, blocks = find_blocks(model)
    layers = options.layer_numbers(len(blocks))
    embedding = model.get_input_embeddings()
    # An offloaded embedding is a placeholder, so then only the configuration can say that it is tied.
    tied = head.weight is embedding.weight or (embedding.weight.is_meta and model.config.tie_word_embeddings)
    shared = tied and options.head and options.tied_head == "shared"

    parts: list[tuple[int | None, str, nn.Module]] = [
        (layer, name, module) for layer in layers for name, module in blocks[layer].named_modules()
    ]
    if options.final_norm:
        trunk = model.get_submodule(path.rpartition(".")[0])
        norms = [module for name, module in trunk.named_children() if name in FINAL_NORMS]
        if not norms:
            raise InputError(f"{type(model).__name__} has no final norm that I know. Set final_norm=False.")
        parts.append((None, "final_norm", norms[0]))
    if options.head:
        parts += [(None, f"head.{name}".rstrip("."), module) for name, module in head.named_modules()]
    weights = tuple(
        Weight(layer, name, attribute, (module, embedding) if shared and value is head.weight else (module,))
        for layer, name, module in parts
        for attribute, value in module.named_parameters(recurse=False)
    )
    weights = _named(weights, options.modules) if options.modules else weights

    uses = [id(value) for _, value in blocks.named_parameters(remove_duplicate=False)]
    for weight in weights:
        if not weight.value.is_floating_point() or weight.value.element_size() < 2:
            raise InputError(
                f"{weight.module} is quantized, so it has no gradient. Use the unquantized model."
            )
        if uses.count(id(weight.value)) > 1:
            raise InputError(f"{weight.module} is shared between blocks. Use a model with separate blocks.")
    return Anatomy(model, options, blocks, weights, 0 if shared else layers[0], shared)


def _named(weights: tuple[Weight, ...], names: Any) -> tuple[Weight, ...]:
    """Within the blocks, only the weights whose path holds one of the names."""

    def fits(weight: Weight, name: str) -> bool:
        return f".{name}." in f".{weight.module}.{weight.attribute}."

    for name in names:
        if not any(fits(weight, name) for weight in weights):
            known = ", ".join(dict.fromkeys(weight.module for weight in weights))
            raise InputError(f"modules names {name!r}, which the measured blocks lack. They have {known}.")
    return tuple(w for w in weights if w.layer is None or any(fits(w, name) for name in names))
