"""ROME, Rank-One Model Editing, as Meng et al. (2022) describe it."""

from collections.abc import Sequence
from typing import Any

import torch
from torch import Tensor

from lpakit.arguments import flags
from lpakit.editing.mlp import is_transposed, mlp_output, outputs_of
from lpakit.editing.passes import repeated_passes
from lpakit.editing.search import minimize
from lpakit.editing.updates import Update, anatomy_of, copies, require_copies
from lpakit.errors import InputError, notice
from lpakit.gradients.probe import GradientProbe
from lpakit.gradients.scoring import padded
from lpakit.models.anatomy import Anatomy
from lpakit.models.spans import Span
from lpakit.models.temporary import float32_eval, hooked, replaced_weights

KL_WEIGHT, DECAY, CLIP = 0.0625, 0.5, 4  # the settings of ROME's authors


def rome(
    probe: GradientProbe,
    prompt: str,
    target: str,
    subject: str,
    layer: int | None = None,
    whiten: bool = True,
    prefixes: Sequence[str] = (),
    *,
    steps: int = 20,
    rate: float | None = None,
    lower: bool = False,
) -> Update:
    """ROME: a change of rank one in the MLP of block `layer`, which brings out the target.

    It finds a change δ in the output of the MLP's last matrix W at the subject's last token, and
    ties δ to W's input there, the key. `whiten` makes the change spare the inputs of ordinary text.
    The prompt is used alone, and after each of `prefixes`. `lower` makes the target less likely.
    """
    flags(whiten=whiten)
    if isinstance(prompt, list):
        raise InputError("ROME makes one edit at a time. Use the mode 'fresh' or 'sequential'.")
    name, module = mlp_output(probe, layer)
    anatomy = anatomy_of(probe, [name])
    spans, places = _sentences(probe, prompt, target, subject, prefixes)
    if anatomy.frozen == len(anatomy.blocks) - 1 and places[0] < spans[0].start - 1:
        raise InputError(
            "What the last block adds at the subject reaches no later token. Give a lower layer."
        )
    require_copies(anatomy.weights, 4, "ROME")
    with float32_eval(anatomy):
        keys, value = _keys_and_value(anatomy, module, spans, places)
        direction = keys.mean(0)  # [input], or in a mixture [expert, input]
        if whiten and direction.ndim == 2:
            notice("A mixture's experts are edited without whitening. Give whiten=False.")
        elif whiten:
            inverse = probe.second_moment(module, inverse=True)
            direction = (inverse @ direction.to(inverse)).cpu()
        if rate is None:
            is_gpt2 = probe.model.config.model_type == "gpt2"
            rate = 0.5 if is_gpt2 else 0.3 * value.norm().item() / len(value) ** 0.5
        delta = _find_delta(anatomy, module, spans, places, value, steps, rate, lower)
    # Scaled so that the prompt's own key receives exactly δ.
    direction = (direction / (direction * keys[0]).sum()).to(delta)
    change = delta[:, None] * direction[..., None, :]  # [output, input], for each expert
    return {name: change.mT.contiguous() if is_transposed(module) else change}


def _sentences(
    probe: GradientProbe, prompt: str, target: str, subject: str, prefixes: Sequence[str]
) -> tuple[list[Span], list[int]]:
    """The prompt alone and after each prefix, then the subject; and where each subject ends."""
    if isinstance(prefixes, str):
        raise InputError(
            f"prefixes={prefixes!r:.60} must be a list of texts, such as ['It was late.'], or []."
        )
    longer = [(f"{prefix.strip()} {prompt}", target) for prefix in prefixes]
    spans = probe.encoder.queries([(prompt, target), *longer])
    last = probe.encoder.subject(prompt, target, subject)[-1]
    if last == 0:
        notice(
            f"{subject!r} is the prompt's first token, which attention uses as a sink, so the "
            "edit may fail. Begin the prompt, and your queries, with a few words."
        )
    # The authors use "SUBJECT is a". At the subject the model has read no further, so it is cut.
    [alone] = probe.encoder.queries([(f"{subject} is", "a")])
    end = probe.encoder.subject(f"{subject} is", "a", subject)[-1]
    places = [last + span.start - spans[0].start for span in spans]
    return [*spans, Span(alone.ids[: end + 2], end + 1)], [*places, end]


def _at_subjects(output: Tensor, spans: list[Span], places: list[int]) -> tuple[Tensor, tuple]:
    """W's output as [sentence, token, width], and the index of the subjects' last tokens in it."""
    tokens = max(len(span.inputs) for span in spans)
    # Counted from the end, since a tuned prompt puts tokens of its own in front.
    index = range(len(spans)), [place - tokens for place in places]
    return output.view(len(spans), -1, output.shape[-1]), index


def _keys_and_value(
    anatomy: Anatomy, module: Any, spans: list[Span], places: list[int]
) -> tuple[Tensor, Tensor]:
    """The subject's key in each prompt, [prompt, input], and its value in the first, [output].

    A value is W·key, so the gradient of its first entry holds the key in W's first row. In a
    mixture that gives a key for each expert, weighted by the router: zero if the expert is unused.
    """
    stand_ins = copies(anatomy.weights)
    [matrix] = stand_ins.values()
    keys = []
    with replaced_weights(stand_ins), torch.enable_grad():
        matrix.requires_grad_()
        outputs = outputs_of(anatomy, [module], padded([span.inputs for span in spans]))
        output, index = _at_subjects(outputs[module], spans, places)
        values = output[index]
        for value in values[:-1]:
            [gradient] = torch.autograd.grad(value[0], matrix, retain_graph=True)
            rows = gradient.mT if is_transposed(module) else gradient
            if rows[..., 1:, :].any() or not rows.any():
                raise InputError("This MLP's output is not W·key at the subject. Use finetune.")
            keys.append(rows[..., 0, :].cpu().double())
    return torch.stack(keys), values[0].detach()


def _find_delta(
    anatomy: Anatomy,
    module: Any,
    spans: list[Span],
    places: list[int],
    value: Tensor,
    steps: int,
    rate: float,
    lower: bool,
) -> Tensor:
    """The change in the subject's value that moves the target, and little else: [output]."""
    delta, length = torch.zeros_like(value), value.norm()
    targets = [token for span in spans[:-1] for token in span.target]
    first: dict[str, Tensor] = {}

    def add_delta(_: object, __: object, output: Tensor) -> Tensor:
        changed, index = _at_subjects(output.clone(), spans, places)
        changed[index] += delta
        return changed.view_as(output)

    def evaluate() -> tuple[Tensor, Tensor]:
        logprobs = run_sentences()
        own = logprobs[range(len(targets)), targets].view(len(spans) - 1, -1)
        now = logprobs[-1]  # what follows the subject alone
        drift = now.exp() @ (now - first.setdefault("before", now.detach()))  # KL(now ‖ before)
        return own, KL_WEIGHT * drift + DECAY * (delta.norm() / length**2).to(drift)

    def clip() -> None:
        delta.mul_((CLIP * length / delta.norm()).clamp(max=1))

    with repeated_passes(anatomy, spans) as run_sentences, hooked(module, add_delta):
        minimize(evaluate, [delta], steps, rate, lower, clip)
    return delta.detach()
