"""The whitened metric compares a matrix's inputs by aᵀC⁻¹a′. C is their second moment on text."""

from collections.abc import Callable
from contextlib import ExitStack, suppress
from dataclasses import replace
from typing import Any
from weakref import WeakKeyDictionary

import torch
from torch import Tensor, nn

from lpakit.errors import InputError, notice
from lpakit.gradients.batches import batches, default_budget
from lpakit.gradients.onednn import OneDNNLinears
from lpakit.gradients.products import Factored, Features, Gradients, wide
from lpakit.gradients.recorder import Recorder
from lpakit.gradients.scoring import Done, above_frozen, run, stop
from lpakit.gradients.vetting import added_code
from lpakit.models import memory, state
from lpakit.models.anatomy import Anatomy, Weight
from lpakit.models.spans import Span, context_of
from lpakit.models.temporary import detached, float32_eval, hooked
from lpakit.options import builtin_corpus

WINDOW = 256  # a longer text is cut into pieces of this many tokens
FEW = 100  # tokens, below which a corpus says next to nothing of the inputs' scales
Form = Callable[[Tensor, float], Tensor]  # what is kept of a second moment, given the damping
# For each model and matrix: the state in which its moment was measured, and what is kept of it.
_KEPT: WeakKeyDictionary[nn.Module, dict[Any, Any]] = WeakKeyDictionary()


def damped(moment: Tensor, damping: float) -> Tensor:
    """C + damping · diag(C). An input that is always zero gets the mean of the diagonal."""
    diagonal = moment.diagonal()
    diagonal.copy_(torch.where(diagonal > 0, diagonal, diagonal.mean()) * (1 + damping))
    return moment


def inverse(moment: Tensor, damping: float) -> Tensor:
    return torch.cholesky_inverse(_cholesky(moment, damping))


def whitener(moment: Tensor, damping: float) -> Tensor:
    """W such that Wa · Wa′ = aᵀC⁻¹a′. It leaves out inputs that are always zero."""
    live = moment.diagonal() > 0
    factor = _cholesky(moment, damping)
    matrix = torch.linalg.solve_triangular(factor, torch.diag(live.to(factor)), upper=False)
    return matrix.float().contiguous()


def _cholesky(moment: Tensor, damping: float) -> Tensor:
    factor, failed = torch.linalg.cholesky_ex(damped(moment, damping))
    if failed:
        raise InputError(
            "A second moment is singular or not finite. Raise damping, or check the weights."
        )
    return factor


def whitened(features: Features, whiteners: dict[Weight, Tensor]) -> Features:
    """Features whose plain inner products are the whitened ones.

    Biases and norm weights are left out: they have no input whose coordinates could be undone.
    """
    result = {}
    for weight, gradients in features.items():
        if weight in whiteners:
            result[weight] = _whitened(weight, gradients, whiteners[weight])
        elif weight.value.ndim > 1 and (
            isinstance(gradients, Factored) or any(g.any() for g in gradients)
        ):
            raise InputError(
                f"{weight.module}.{weight.attribute} is no matrix of a linear layer that the "
                "corpus reaches, so it cannot be whitened. Choose others with modules=, or use "
                "metric='euclidean'."
            )
    if not result:
        raise InputError(
            "The whitened metric counts only matrices, and none is measured. Choose other modules."
        )
    return result


def _whitened(weight: Weight, gradients: Gradients, matrix: Tensor) -> Gradients:
    def times(x: Tensor) -> Tensor:
        return OneDNNLinears().linear(x, matrix.to(x.device))

    if isinstance(gradients, Factored):
        return replace(gradients, a=times(gradients.a))
    return [times(g.T).T.contiguous() if weight.transposed else times(g) for g in gradients]


def moments(anatomy: Anatomy, tokenizer: Any, form: Form) -> dict[Weight, Tensor]:
    """`form` of the second moment of each measured matrix's inputs, kept until those change."""
    options, model = anatomy.options, anatomy.model
    step = min(WINDOW, context_of(anatomy.config))
    texts = tokenizer(list(options.corpus or builtin_corpus()), verbose=False)["input_ids"]
    pieces = [
        tuple(ids[start : start + step]) for ids in texts for start in range(0, len(ids), step)
    ]
    if not pieces or max(map(max, pieces)) >= len(model.get_input_embeddings().weight):
        raise InputError(
            "The corpus gives no tokens, or one that the model lacks. "
            "Use the model's own tokenizer."
        )
    tokens = sum(map(len, pieces))
    if tokens < FEW:
        notice(f"The corpus is too short to whiten by ({tokens} tokens). Give some pages of text.")
    kept = _KEPT.setdefault(model, {})
    rounded_blocks = 0 if options.precision == "float32" else anatomy.frozen
    keys = {w: (w.holders[0], w.attribute, form, rounded_blocks) for w in anatomy.matrices}
    with float32_eval(anatomy):
        states = _states(anatomy, (pieces, options.damping))
        stale = [w for w, key in keys.items() if key not in kept or kept[key][0] != states[w]]
        for weight in stale:
            kept.pop(keys[weight], None)
        if stale:
            found = _measure(replace(anatomy, weights=tuple(stale), shared=False), pieces)
        for weight in stale:
            matrix = form(found.pop(weight), options.damping) if weight in found else None
            kept[keys[weight]] = states[weight], matrix
    return {weight: kept[key][1] for weight, key in keys.items() if kept[key][1] is not None}


def _states(anatomy: Anatomy, corpus: object) -> dict[Weight, object]:
    """For each matrix, a value that changes whenever its inputs may have changed.

    Its inputs depend neither on the matrix itself, nor on the blocks above it, nor on the head.
    """
    model, depth = anatomy.model, len(anatomy.blocks)
    if any(added_code(model)):  # such code may act differently at any call
        return {weight: object() for weight in anatomy.matrices}
    layers = {part: n for n, block in enumerate(anatomy.blocks) for part in block.modules()}
    layers[anatomy.head] = depth
    digests = state.digests(model)
    common = state.settings(model), corpus
    states: dict[Weight, object] = {}
    for weight in anatomy.matrices:
        top = depth if weight.layer is None else weight.layer
        own = weight.holders[0], weight.attribute
        below = [d for key, d in digests.items() if key != own and layers.get(key[0], 0) <= top]
        states[weight] = common, below
    return states


class _Inputs(Recorder):
    """Collects what each matrix reads, [token, inputs], and ends the pass at the head."""

    def __init__(self, weights: tuple[Weight, ...]) -> None:
        super().__init__(weights, 1, guarded=True)
        self.last = weights[-1] if weights[-1].module == "head" else None
        self.inputs: dict[Weight, list[Tensor]] = {}

    def linear(self, input: Tensor, *others: Any, **named: Any) -> Tensor:
        # An input that autograd has not recorded is not made from the text, like DoRA's identity.
        linear = super().linear if input.requires_grad else OneDNNLinears().linear
        return linear(input, *others, **named)

    def reads(self, matrix: Weight, input: Tensor) -> None:
        self.inputs.setdefault(matrix, []).append(input.detach().flatten(0, -2).clone())
        if matrix is self.last:
            raise Done


def _measure(anatomy: Anatomy, pieces: list[tuple[int, ...]]) -> dict[Weight, Tensor]:
    """The mean of aaᵀ over every token of the corpus, in float64: [inputs, inputs]."""
    weights = anatomy.weights
    needed = memory.for_moments([weight.inputs for weight in weights])
    memory.require(needed, anatomy.device, "Whitening", "Measure fewer layers.")

    def read(_: Anatomy, spans: list[Span], hidden: Tensor | None) -> dict[Weight, list[Tensor]]:
        with (
            _Inputs(weights) as recorder,
            recorder.other_layers(),
            above_frozen(anatomy, hidden, True),
            suppress(Done),
        ):
            run(anatomy, torch.tensor([spans[0].inputs]))
        recorder.seen.clear()
        return recorder.inputs

    sums = {w: wide(torch.zeros(w.inputs, w.inputs, device=w.device)) for w in weights}
    counts = dict.fromkeys(weights, 0)
    groups = [(Span((*piece, 0), len(piece)),) for piece in pieces]  # the last token is not read
    with detached(anatomy.model), ExitStack() as stack:
        if weights[-1].layer is not None:
            stack.enter_context(hooked(anatomy.blocks[weights[-1].layer], stop))
        for _, inputs in batches(anatomy, groups, read, default_budget(anatomy), alone=True):
            for weight, uses in inputs.items():
                a = wide(torch.cat(uses))
                sums[weight].addmm_(a.T, a)
                counts[weight] += len(a)
    return {weight: total.div_(counts[weight]) for weight, total in sums.items() if total.any()}
