"""The paper's measurement: inner products and cosines of the gradients of queries."""

import os
import warnings
from collections.abc import Callable, Iterable
from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np
import pandas as pd
from torch import Tensor, nn
from tqdm import tqdm

from lpakit.errors import InputError, Notice
from lpakit.gradients import loading, metric, tables
from lpakit.gradients.anatomy import Anatomy, Weight, dissect
from lpakit.gradients.batches import Group, default_budget, in_batches
from lpakit.gradients.borrow import borrowed, in_turn
from lpakit.gradients.features import features_of
from lpakit.gradients.onednn import QuickLinears
from lpakit.gradients.products import Features, inner
from lpakit.gradients.scoring import score
from lpakit.gradients.spans import Completion, Encoder, Span
from lpakit.gradients.vetting import is_causal, unwrapped, vetted
from lpakit.options import CHOICES, Options, whole_number


class GradientProbe:
    """Measures gradient features of a causal language model: a hub name, a folder, or a model and tokenizer.

    Other keywords are the fields of `lpakit.options.Options`. `device`, `memory_limit` and `revision` say how a
    model given by name or folder is loaded. A model given as an object stays where and as it is.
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
        if unknown := set(options) - set(Options.__dataclass_fields__):
            raise InputError(f"{min(unknown)} is no option. Use {', '.join(Options.__dataclass_fields__)}.")
        self.options = Options(**options)
        if batch_tokens is not None:
            whole_number("batch_tokens", batch_tokens, 1)
        if isinstance(model, str | os.PathLike):
            pinned: dict[str, Any] = {"revision": revision} if revision else {}
            plan = loading.plan(os.fspath(model), self.options, device, memory_limit, **pinned)
            tokenizer = tokenizer or loading.load_tokenizer(plan.name, **pinned)
            Encoder(tokenizer, plan.config, self.options)  # refuses an unfit tokenizer before the long load
            model = loading.load(plan, progress)
        elif device != "auto" or memory_limit or revision:
            raise InputError(
                "device, memory_limit and revision apply to a name or a folder. A loaded model stays put."
            )
        self.model, self.tokenizer, self.progress = unwrapped(model), tokenizer, progress
        self._wrapper = model
        self._layers = None if options.get("layers") is None else self.options.layers  # as they were given
        self._trials: dict[Any, str] = {}
        anatomy = self.anatomy
        self.encoder = Encoder(tokenizer, self.model.config, self.options)
        self.batch_tokens = batch_tokens or default_budget(anatomy)

    @property
    def anatomy(self) -> Anatomy:
        """The measured parts of the model as it is now. Its owner may have changed it since the last call."""
        with in_turn():
            unwrapped(self._wrapper)
            return vetted(dissect(self.model, self.options), self._trials)

    def __repr__(self) -> str:
        return f"GradientProbe({self.model.name_or_path or type(self.model).__name__!r}, {self.options})"

    def with_options(self, **options: Any) -> "GradientProbe":
        """A probe of the same loaded model, with some options changed."""
        options = vars(self.options) | {"layers": self._layers} | options
        return GradientProbe(self._wrapper, self.tokenizer, progress=self.progress, **options)

    def measure(self, pairs: pd.DataFrame, both_metrics: bool = False) -> pd.DataFrame:
        """The pairs, with the cosine of each, and the norm and score of both its queries.

        It needs the columns prompt, negated_prompt and target, and heeds negated_target and foil.
        `both_metrics` adds cosine_euclidean and cosine_whitened, from the same pass.
        """
        grams, scores = self._pair_grams(pairs, CHOICES["metric"] if both_metrics else [self.options.metric])

        def total(name: str, in_block: bool | None = None) -> np.ndarray:
            parts = [gram for w, gram in grams[name].items() if in_block in (None, w.layer is not None)]
            return sum(parts, np.zeros((len(pairs), 2, 2)))

        own = partial(total, self.options.metric)
        results = pairs.assign(
            cosine=_cosine(own()),
            cosine_block=_cosine(own(True)),
            cosine_head=_cosine(own(False)),
            **_norms(own()),
            logprob=scores[:, 0],
            negated_logprob=scores[:, 1],
            **{f"cosine_{name}": _cosine(total(name)) for name in grams if both_metrics},
        )
        _flag("Rows", results.index[results.cosine.isna()])
        return results

    def measure_by_module(self, pairs: pd.DataFrame) -> pd.DataFrame:
        """One row for each pair and module: row, layer (empty for the head), module, cosine, dot and norms."""
        modules: dict[tuple[int | None, str], np.ndarray] = {}
        for weight, gram in self._pair_grams(pairs, [self.options.metric])[0][self.options.metric].items():
            modules[weight.layer, weight.module] = modules.get((weight.layer, weight.module), 0) + gram
        parts = [
            pd.DataFrame({"row": pairs.index, "layer": layer, "module": module}).assign(
                cosine=_cosine(gram), dot=gram[:, 0, 1], **_norms(gram)
            )
            for (layer, module), gram in modules.items()
        ]
        return pd.concat([part.astype({"layer": "Int64"}) for part in parts], ignore_index=True)

    def gram(self, queries: Iterable[Completion]) -> np.ndarray:
        """All inner products of the queries' features, in the probe's metric: [query, query]."""
        return self._products(self.encoder.queries(queries), None)[0]

    def cosines(
        self, queries: Iterable[Completion], against: Iterable[Completion] | None = None
    ) -> np.ndarray:
        """The cosine of each query with each of `against`, or else with each query: [query, other]."""
        others = None if against is None else self.encoder.queries(against)
        dots, *squares = self._products(self.encoder.queries(queries), others)
        for kind, own in zip(["Queries", "Other queries"][: 1 + bool(others)], squares, strict=False):
            _flag(kind, np.flatnonzero(~(np.isfinite(own) & (own > 0))))
        return _divided(dots, np.sqrt(np.outer(*squares).clip(0)))

    def token_products(self, first: Completion, second: Completion) -> pd.DataFrame:
        """The inner product of two features, split by the token of `first` (rows) and of `second` (columns)."""
        spans = self.encoder.queries([first, second])
        with in_turn(), borrowed(anatomy := self.anatomy):
            terms = tables.by_token(anatomy, spans, self._view(anatomy, self.options.metric))
        rows, columns = ([self.tokenizer.decode([token]) for token in span.inputs] for span in spans)
        return pd.DataFrame(terms, index=rows, columns=columns)

    def second_moment(self, module: str | nn.Module, inverse: bool = False) -> Tensor:
        """The damped second moment C of a linear layer's inputs on the corpus, or C⁻¹: [input, input], float64.

        The layer is given by its name in the model, or as itself, and need not be one that the probe measures.
        """
        with in_turn():
            anatomy = _around(self.anatomy, module)
            found = metric.moments(anatomy, self.tokenizer, metric.inverse if inverse else metric.damped)
        if not found:
            raise InputError(f"{anatomy.weights[0].module} is no linear layer that the corpus reaches.")
        return found[anatomy.weights[0]].clone()

    def scores(self, queries: Iterable[Completion]) -> np.ndarray:
        """The score of each query, without any gradient: [query]."""
        spans = self.encoder.queries(queries)
        scores = np.zeros(len(spans))

        def work(anatomy: Anatomy, numbers: list[int], hidden: Tensor | None) -> None:
            with QuickLinears():
                scores[numbers] = score(anatomy, [spans[n] for n in numbers], hidden, grad=False).tolist()

        self._feed([(span,) for span in spans], work, "query")
        return scores

    def tokens(self, prompt: str, target: str) -> tuple[list[str], list[str]]:
        """The tokens that the model is given, and the tokens that are scored."""
        [span] = self.encoder.queries([(prompt, target)])
        pieces = [self.tokenizer.decode([token]) for token in span.ids]
        return pieces[: span.start], pieces[span.start :]

    def _view(self, anatomy: Anatomy, name: str) -> tables.View:
        """Turns gradients into features whose plain inner products are those of the named metric."""
        if name == "euclidean":
            return lambda features: features
        return partial(metric.whitened, whiteners=metric.moments(anatomy, self.tokenizer, metric.whitener))

    def _products(self, rows: list[Span], columns: list[Span] | None) -> tuple[np.ndarray, ...]:
        def each(spans: list[Span], use: Callable[[list[int], Features], None]) -> None:
            self._each_batch(
                [(span,) for span in spans], lambda numbers, _, f: use(numbers, view(f)), "query"
            )

        with in_turn():
            anatomy = self.anatomy
            view = self._view(anatomy, self.options.metric)
            return tables.all_products(anatomy, each, rows, columns)

    def _pair_grams(
        self, pairs: pd.DataFrame, metrics: Iterable[str]
    ) -> tuple[dict[str, dict[Weight, np.ndarray]], np.ndarray]:
        """For each metric and weight the inner products, [pair, 2, 2], and the scores, [pair, 2]."""
        groups = self.encoder.pairs(pairs)
        scores = np.zeros((len(groups), 2))

        def multiply(numbers: list[int], batch_scores: Tensor, features: Features) -> None:
            scores[numbers] = batch_scores.view(-1, 2).tolist()
            for name, view in views.items():
                for weight, gradients in view(features).items():
                    grams[name][weight][numbers] = inner(gradients, gradients, len(numbers)).numpy()

        with in_turn():
            anatomy = self.anatomy
            views = {name: self._view(anatomy, name) for name in metrics}
            grams = {
                name: {
                    weight: np.zeros((len(groups), 2, 2))
                    for weight in anatomy.weights
                    if name == "euclidean" or weight.value.ndim > 1
                }
                for name in views
            }
            self._each_batch(groups, multiply, "pair")
        return grams, scores

    def _each_batch(
        self, groups: list[Group], use: Callable[[list[int], Tensor, Features], None], unit: str
    ) -> None:
        """Calls `use(numbers of some groups, their queries' scores, their gradients)` for all groups."""

        def work(anatomy: Anatomy, numbers: list[int], hidden: Tensor | None) -> None:
            use(numbers, *features_of(anatomy, [span for n in numbers for span in groups[n]], hidden))

        self._feed(groups, work, unit)

    def _feed(
        self, groups: list[Group], work: Callable[[Anatomy, list[int], Tensor | None], None], unit: str
    ) -> None:
        def step(numbers: list[int], hidden: Tensor | None) -> None:
            work(anatomy, numbers, hidden)
            bar.update(len(numbers))

        with in_turn(), borrowed(anatomy := self.anatomy):
            if anatomy.plain and groups and not is_causal(anatomy, min(groups[0], key=lambda s: len(s.ids))):
                message = (
                    "This model's logits at a token are random or depend on what follows it, as with a hook on "
                    "the last position. Scores come from one pass over prompt and target, unlike generated text."
                )
                warnings.warn(message, Notice, stacklevel=3)
            why = anatomy.plain and f"One at a time, since {anatomy.plain}"
            alone = self.options.method == "autograd"  # whole gradients are large
            with tqdm(desc=why, total=len(groups), unit=unit, delay=1, disable=not self.progress) as bar:
                self.batch_tokens = in_batches(anatomy, groups, step, self.batch_tokens, alone)


def _around(anatomy: Anatomy, module: str | nn.Module) -> Anatomy:
    """The anatomy that measures one module's matrix alone."""
    modules = dict(anatomy.model.named_modules())
    ending = f".{module}" if isinstance(module, str) else None
    names = [
        name for name, part in modules.items() if part is module or (ending and f".{name}".endswith(ending))
    ]
    if len(names) != 1:
        raise InputError(
            f"{module!r:.60} names {len(names)} modules. Give one name of model.named_modules()."
        )
    part = getattr(modules[names[0]], "base_layer", modules[names[0]])
    if not isinstance(getattr(part, "weight", None), Tensor) or part.weight.is_meta:
        raise InputError(
            f"{names[0]} has no matrix in memory. Name a linear layer, and load with layers='all'."
        )
    layer = next((number for number, block in enumerate(anatomy.blocks) if part in block.modules()), None)
    weight = Weight(
        layer, "head" if part is anatomy.model.get_output_embeddings() else names[0], "weight", (part,)
    )
    return replace(anatomy, weights=(weight,), frozen=len(anatomy.blocks) - 1 if layer is None else layer)


def _flag(kind: str, undefined: Any) -> None:
    if len(undefined):
        message = (
            f"{kind} {undefined[:10].tolist()} have a gradient that is zero or not finite, so no cosine."
        )
        warnings.warn(message, Notice, stacklevel=3)


def _divided(dots: np.ndarray, lengths: np.ndarray) -> np.ndarray:
    """No epsilon, which would distort small gradients: a zero norm gives NaN."""
    return np.divide(dots, lengths, out=np.full(dots.shape, np.nan), where=lengths > 0).clip(-1, 1)


def _cosine(gram: np.ndarray) -> np.ndarray:
    return _divided(gram[:, 0, 1], np.prod(list(_norms(gram).values()), axis=0))


def _norms(gram: np.ndarray) -> dict[str, np.ndarray]:
    return {"norm": np.sqrt(gram[:, 0, 0].clip(0)), "negated_norm": np.sqrt(gram[:, 1, 1].clip(0))}
