"""The paper's measurement: inner products and cosines of the gradients of queries."""

import os
from collections.abc import Iterable, Iterator, Sequence
from functools import partial
from typing import Any

import numpy as np
import pandas as pd
import torch
from torch import Tensor, nn

from lpakit.arguments import one_of, whole_number
from lpakit.errors import InputError, notice
from lpakit.gradients import metric, tables, training
from lpakit.gradients.batches import Group, T, Work, batches, default_budget
from lpakit.gradients.features import features_of
from lpakit.gradients.onednn import OneDNNLinears
from lpakit.gradients.products import Features, inner
from lpakit.gradients.scoring import score
from lpakit.gradients.vetting import notice_unless_causal, unwrapped, vetted
from lpakit.models import devices, loading
from lpakit.models.anatomy import Anatomy, Weight, around, select_weights
from lpakit.models.spans import Completion, Encoder, Span
from lpakit.models.temporary import float32_eval, model_lock
from lpakit.options import CHOICES, Options


class GradientProbe:
    """Measures the gradient features of a causal language model, and their cosines.

    The model is a hub name, a folder, or a loaded model with its tokenizer, which stays where and
    as it is. `device`, `memory_limit` and `revision` say how a name or a folder is loaded. Other
    keywords are the fields of `lpakit.options.Options`.
    """

    def __init__(
        self,
        model: Any,
        tokenizer: Any = None,
        *,
        device: str = "auto",
        memory_limit: str | int | None = None,
        revision: str | None = None,
        batch_tokens: int | None = None,
        progress: bool = True,
        **options: Any,
    ) -> None:
        for name in options:
            one_of("option", name, Options.__dataclass_fields__)
        self.options = Options(**options)
        if batch_tokens is not None:
            whole_number("batch_tokens", batch_tokens)
        if isinstance(model, str | os.PathLike):
            plan = loading.plan(
                os.fspath(model), self.options, device, memory_limit, revision=revision
            )
            tokenizer = tokenizer or loading.load_tokenizer(plan.name, revision=revision)
            # This refuses an unfit tokenizer before the long load.
            Encoder(tokenizer, plan.config, self.options)
            model = loading.load(plan, progress)
        elif device != "auto" or memory_limit or revision:
            raise InputError(
                "device, memory_limit and revision apply to a name or a folder. "
                "A loaded model stays put."
            )
        self.model = unwrapped(model)
        self.tokenizer = tokenizer
        self.progress = progress
        self._wrapper = model
        self._layers = None if options.get("layers") is None else self.options.layers  # as given
        self._trials: dict[Any, str] = {}
        anatomy = self.anatomy
        for place in {weight.device for weight in anatomy.weights}:
            fault = place.type != "cpu" and devices.fault(str(place))
            if fault:
                raise InputError(f"{fault} Move the model to the CPU.")
        self.encoder = Encoder(tokenizer, self.model.config, self.options)
        self.batch_tokens = batch_tokens or default_budget(anatomy)

    @property
    def anatomy(self) -> Anatomy:
        """The measured parts of the model as it is now, since its owner may have changed it."""
        with model_lock():
            unwrapped(self._wrapper)
            return vetted(select_weights(self.model, self.options), self._trials)

    def __repr__(self) -> str:
        name = self.model.name_or_path or type(self.model).__name__
        return f"GradientProbe({name!r}, {self.options})"

    def with_options(self, **options: Any) -> "GradientProbe":
        """A probe of the same loaded model, with some options changed."""
        own = {"layers": self._layers, "progress": self.progress, "batch_tokens": self.batch_tokens}
        options = vars(self.options) | own | options
        return GradientProbe(self._wrapper, self.tokenizer, **options)

    def measure(self, pairs: pd.DataFrame, both_metrics: bool = False) -> pd.DataFrame:
        """The pairs, with the cosine of each, and the norm and score of both its queries.

        It needs the columns prompt, negated_prompt and target, and heeds negated_target and foil.
        `both_metrics` adds cosine_euclidean and cosine_whitened, from the same pass.
        """
        names = CHOICES["metric"] if both_metrics else [self.options.metric]
        grams, scores = self._pair_grams(pairs, names)
        results = tables.by_pair(pairs, grams[self.options.metric], scores)
        _mention_undefined("Rows", results.index[results.cosine.isna()])
        for name in names if both_metrics else []:
            results[f"cosine_{name}"] = tables.cosine(sum(grams[name].values()))
        return results

    def measure_by_module(self, pairs: pd.DataFrame) -> pd.DataFrame:
        """A row for each pair and module, with its layer, cosine, dot product and norms."""
        grams, _ = self._pair_grams(pairs, [self.options.metric])
        return tables.by_module(pairs, grams[self.options.metric])

    def differentiable_cosine(self, pairs: pd.DataFrame) -> Tensor:
        """The cosines of `measure`, as a tensor that autograd can differentiate: [pair].

        Its gradient reaches every weight that asks for one, whether that weight is measured or
        not. The second moments of the whitened metric count as constants.
        """
        groups = self.encoder.pairs(pairs)
        if not groups:
            raise InputError("There are no pairs, so a loss would be empty. Give at least one.")
        measured = self.anatomy
        anatomy = training.for_training(measured)
        work = partial(training.live_cosines, self._metric(measured, self.options.metric))
        with float32_eval(anatomy):
            numbers, found = zip(*self.batches(anatomy, groups, work), strict=True)
        cosines = torch.cat(found)[np.argsort(np.concatenate(numbers))].float()
        _mention_undefined("Rows", pairs.index[cosines.isnan().numpy()])
        return cosines.to(anatomy.device)

    def gram(
        self, queries: Iterable[Completion], against: Iterable[Completion] | None = None
    ) -> np.ndarray:
        """The inner product of each query's feature with each of `against`, or else with each."""
        return self._products(queries, against)[0]

    def cosines(
        self, queries: Iterable[Completion], against: Iterable[Completion] | None = None
    ) -> np.ndarray:
        """The cosine of each query with each of `against`, or else with each query."""
        dots, first, second = self._products(queries, against)
        _mention_undefined("Queries", np.flatnonzero(~(first > 0)))
        if against is not None:
            _mention_undefined("Of the others, queries", np.flatnonzero(~(second > 0)))
        return tables.divided(dots, np.sqrt(np.outer(first, second).clip(0)))

    def token_products(self, first: Completion, second: Completion) -> pd.DataFrame:
        """An inner product, split by the token of `first` (rows) and of `second` (columns)."""
        spans = self.encoder.queries([first, second])
        anatomy = self.anatomy
        with float32_eval(anatomy):
            terms = tables.by_token(anatomy, spans, self._metric(anatomy, self.options.metric))
        rows, columns = (self._decoded(span.inputs) for span in spans)
        return pd.DataFrame(terms, index=rows, columns=columns)

    def second_moment(self, module: str | nn.Module, inverse: bool = False) -> Tensor:
        """The damped second moment C of a linear layer's inputs on the corpus, or C⁻¹, in float64.

        The layer is given by its name or as itself, and need not be one that the probe measures.
        """
        anatomy = around(self.anatomy, module)
        [weight] = anatomy.weights
        form = metric.inverse if inverse else metric.damped
        found = metric.moments(anatomy, self.tokenizer, form)
        if not found:
            raise InputError(f"{weight.module} is no linear layer that the corpus reaches.")
        return found[weight].clone()

    def scores(self, queries: Iterable[Completion]) -> np.ndarray:
        """The score of each query, without any gradient: [query]."""
        anatomy = self.anatomy
        groups = [(span,) for span in self.encoder.queries(queries)]
        scores = np.zeros(len(groups))
        with float32_eval(anatomy), OneDNNLinears():
            for numbers, found in self.batches(anatomy, groups, partial(score, grad=False)):
                scores[numbers] = found.tolist()
        return scores

    def tokens(self, prompt: str, target: str) -> tuple[list[str], list[str]]:
        """The tokens that the model is given, and the tokens that are scored."""
        [span] = self.encoder.queries([(prompt, target)])
        return self._decoded(span.ids[: span.start]), self._decoded(span.target)

    def batches(
        self, anatomy: Anatomy, groups: Sequence[Group], work: Work[T]
    ) -> Iterator[tuple[list[int], T]]:
        # For the kit's own modules: `batches`, with this probe's budget and progress bar.
        notice_unless_causal(anatomy, [span for group in groups for span in group])
        alone = self.options.method == "autograd"  # whole gradients are large
        self.batch_tokens = yield from batches(
            anatomy, groups, work, self.batch_tokens, alone, self.progress
        )

    def _decoded(self, ids: Iterable[int]) -> list[str]:
        return [self.tokenizer.decode([token]) for token in ids]

    def _metric(self, anatomy: Anatomy, name: str) -> tables.Metric:
        if name == "euclidean":
            return lambda features: features
        whiteners = metric.moments(anatomy, self.tokenizer, metric.whitener)
        return partial(metric.whitened, whiteners=whiteners)

    def _products(
        self, queries: Iterable[Completion], against: Iterable[Completion] | None
    ) -> tuple[np.ndarray, ...]:
        rows = self.encoder.queries(queries)
        columns = rows if against is None else self.encoder.queries(against)
        anatomy = self.anatomy
        in_metric = self._metric(anatomy, self.options.metric)

        def work(*batch: Any) -> Features:
            return in_metric(features_of(*batch)[1])

        def features(spans: list[Span]) -> Iterator[tuple[list[int], Features]]:
            return self.batches(anatomy, [(span,) for span in spans], work)

        with float32_eval(anatomy):
            return tables.all_products(anatomy, features, rows, columns)

    def _pair_grams(
        self, pairs: pd.DataFrame, names: Iterable[str]
    ) -> tuple[dict[str, tables.Grams], np.ndarray]:
        """For each metric the inner products within each pair, and the scores: [pair, 2]."""
        groups = self.encoder.pairs(pairs)
        anatomy = self.anatomy
        metrics = {name: self._metric(anatomy, name) for name in names}
        counted = {"euclidean": anatomy.weights, "whitened": anatomy.matrices}
        grams = {name: {w: np.zeros((len(groups), 2, 2)) for w in counted[name]} for name in names}
        scores = np.zeros((len(groups), 2))

        def work(*batch: Any) -> tuple[Tensor, dict[tuple[str, Weight], Tensor]]:
            found, features = features_of(*batch)
            return found, {
                (name, weight): inner(gradients, gradients, len(found) // 2)
                for name, in_metric in metrics.items()
                for weight, gradients in in_metric(features).items()
            }

        with float32_eval(anatomy):
            for numbers, (found, products) in self.batches(anatomy, groups, work):
                scores[numbers] = found.view(-1, 2).tolist()
                for (name, weight), product in products.items():
                    grams[name][weight][numbers] = product.numpy()
        return grams, scores


def _mention_undefined(kind: str, labels: Any) -> None:
    if len(labels):
        some = labels[:10].tolist()
        notice(f"{kind} {some} have a gradient that is zero or not finite, so no cosine.")
