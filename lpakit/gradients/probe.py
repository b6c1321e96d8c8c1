"""The paper's measurement: inner products and cosines of the gradients of queries."""

import os
import warnings
from collections.abc import Callable, Iterable
from dataclasses import replace
from itertools import combinations_with_replacement
from typing import Any

import numpy as np
import pandas as pd
from torch import Tensor
from tqdm import tqdm

from lpakit.errors import InputError, Notice
from lpakit.gradients import loading, memory
from lpakit.gradients.anatomy import Weight, dissect
from lpakit.gradients.batches import Group, default_budget, in_batches
from lpakit.gradients.borrow import borrowed
from lpakit.gradients.products import Gradients, inner, size
from lpakit.gradients.reference import autograd_features
from lpakit.gradients.scoring import score
from lpakit.gradients.spans import Encoder, Query
from lpakit.gradients.taps import factored_features, without_shortcut
from lpakit.gradients.vetting import fast_path_agrees
from lpakit.options import Options, whole_number

Features = dict[Weight, Gradients]


class GradientProbe:
    """Measures gradient features of a causal language model: a hub name, a folder, or a model and tokenizer.

    Other keywords are the fields of `lpakit.options.Options`. `device` and `memory_limit` say where a model
    given by name or folder is loaded. A model given as an object stays where and as it is.
    """

    def __init__(
        self,
        model: Any,
        tokenizer: Any = None,
        *,
        device: str = "auto",
        memory_limit: str | int | None = None,
        batch_tokens: int | None = None,
        progress: bool = True,
        **options: Any,
    ) -> None:
        if unknown := set(options) - set(Options.__dataclass_fields__):
            raise InputError(f"{min(unknown)} is no option. Use {', '.join(Options.__dataclass_fields__)}.")
        chosen = Options(**options)
        if chosen.metric != "euclidean":
            raise InputError("metric='whitened' is not implemented yet.")
        if batch_tokens is not None:
            whole_number("batch_tokens", batch_tokens, 1)
        if isinstance(model, str | os.PathLike):
            plan = loading.plan(os.fspath(model), chosen, device, memory_limit)
            tokenizer = tokenizer or loading.load_tokenizer(plan.name)
            Encoder(tokenizer, plan.config, chosen)  # refuses an unfit tokenizer before the long load
            model = loading.load(plan, progress)
        elif device != "auto" or memory_limit:
            raise InputError("device and memory_limit apply to a name or a folder. A loaded model stays put.")
        self.model, self.tokenizer, self.progress = model, tokenizer, progress
        self.anatomy = dissect(model, chosen)
        self.encoder = Encoder(tokenizer, model.config, chosen)
        if any(weight.value.is_meta for weight in self.anatomy.weights):
            raise InputError(
                "A measured layer is offloaded. Pass the model's name, so that it stays in memory."
            )
        if not self.anatomy.tested and not fast_path_agrees(self.anatomy) and chosen.method == "fast":
            message = (
                f"Token products are not exact for {type(model).__name__}. Using autograd, which is slower."
            )
            warnings.warn(message, Notice, stacklevel=2)
            self.anatomy = dissect(model, replace(chosen, method="autograd"))
        self.batch_tokens = batch_tokens or default_budget(self.anatomy)

    @property
    def options(self) -> Options:
        return self.anatomy.options

    def __repr__(self) -> str:
        return f"GradientProbe({self.model.name_or_path or type(self.model).__name__!r}, {self.options})"

    def with_options(self, **options: Any) -> "GradientProbe":
        """A probe of the same loaded model, with some options changed."""
        return GradientProbe(
            self.model, self.tokenizer, progress=self.progress, **vars(self.options) | options
        )

    def measure(self, pairs: pd.DataFrame) -> pd.DataFrame:
        """The pairs, with the cosine of each, and the norm and score of both its queries.

        It needs the columns prompt, negated_prompt and target, and heeds negated_target and foil.
        """
        grams, scores = self._pair_grams(pairs)
        in_block = np.array([weight.layer is not None for weight in self.anatomy.weights])
        total = grams.sum(1)
        results = pairs.assign(
            cosine=_cosine(total),
            cosine_block=_cosine(grams[:, in_block].sum(1)),
            cosine_head=_cosine(grams[:, ~in_block].sum(1)),
            **_norms(total),
            logprob=scores[:, 0],
            negated_logprob=scores[:, 1],
        )
        if len(undefined := results.index[results.cosine.isna()]):
            message = f"Rows {list(undefined[:10])} have a gradient that is zero or not finite, so no cosine."
            warnings.warn(message, Notice, stacklevel=2)
        return results

    def measure_by_module(self, pairs: pd.DataFrame) -> pd.DataFrame:
        """One row for each pair and module: row, layer (empty for the head), module, cosine, dot and norms."""
        grams, _ = self._pair_grams(pairs)
        modules: dict[tuple[int | None, str], np.ndarray] = {}
        for weight, gram in zip(self.anatomy.weights, grams.swapaxes(0, 1), strict=True):
            modules[weight.layer, weight.module] = modules.get((weight.layer, weight.module), 0) + gram
        tables = [
            pd.DataFrame({"row": pairs.index, "layer": layer, "module": module}).assign(
                cosine=_cosine(gram), dot=gram[:, 0, 1], **_norms(gram)
            )
            for (layer, module), gram in modules.items()
        ]
        return pd.concat([table.astype({"layer": "Int64"}) for table in tables], ignore_index=True)

    def gram(self, queries: Iterable[Query]) -> np.ndarray:
        """All inner products of the queries' features: [query, query]."""
        spans = self.encoder.queries(queries)
        batches: list[tuple[list[int], Features]] = []
        free = memory.available(self.anatomy.weights[-1].value.device)

        def keep(numbers: list[int], _: Tensor, features: Features) -> None:
            if (needed := sum(map(size, features.values())) / len(numbers) * len(spans)) > free:
                raise InputError(
                    f"The features of {len(spans)} queries need {memory.gb(needed)}. Give fewer."
                )
            batches.append((numbers, features))

        self._each_batch([(span,) for span in spans], keep, "query")
        kernel = np.zeros((len(spans), len(spans)))
        with borrowed(self.anatomy):
            for (rows, left), (columns, right) in combinations_with_replacement(batches, 2):
                block = sum(inner(left[weight], right[weight])[0].numpy() for weight in left)
                kernel[np.ix_(rows, columns)] = block
                kernel[np.ix_(columns, rows)] = np.transpose(block)
        return (kernel + kernel.T) / 2

    def scores(self, queries: Iterable[Query]) -> np.ndarray:
        """The score of each query, without any gradient: [query]."""
        spans = self.encoder.queries(queries)
        scores = np.zeros(len(spans))

        def work(numbers: list[int], hidden: Tensor | None) -> None:
            scores[numbers] = score(self.anatomy, [spans[n] for n in numbers], hidden, grad=False).tolist()

        with borrowed(self.anatomy):
            in_batches(self.anatomy, [(span,) for span in spans], work, self.batch_tokens, self._alone)
        return scores

    def tokens(self, prompt: str, target: str) -> tuple[list[str], list[str]]:
        """The tokens that the model is given, and the tokens that are scored."""
        [span] = self.encoder.queries([(prompt, target)])
        pieces = [self.tokenizer.decode([token]) for token in span.ids]
        return pieces[: span.start], pieces[span.start :]

    @property
    def _alone(self) -> bool:
        """Whole gradients are large, so queries that need them are not batched."""
        return self.options.method == "autograd" or bool(without_shortcut(self.anatomy))

    def _pair_grams(self, pairs: pd.DataFrame) -> tuple[np.ndarray, np.ndarray]:
        """Inner products, [pair, weight, 2, 2], and scores, [pair, 2]."""
        groups = self.encoder.pairs(pairs)
        grams = np.zeros((len(groups), len(self.anatomy.weights), 2, 2))
        scores = np.zeros((len(groups), 2))

        def multiply(numbers: list[int], batch_scores: Tensor, features: Features) -> None:
            scores[numbers] = batch_scores.view(-1, 2).tolist()
            for index, weight in enumerate(self.anatomy.weights):
                grams[numbers, index] = inner(features[weight], features[weight], len(numbers)).numpy()

        self._each_batch(groups, multiply, "pair")
        return grams, scores

    def _each_batch(
        self, groups: list[Group], use: Callable[[list[int], Tensor, Features], None], unit: str
    ) -> None:
        def work(numbers: list[int], hidden: Tensor | None) -> None:
            spans = [span for number in numbers for span in groups[number]]
            if self.options.method == "autograd":
                use(numbers, *autograd_features(self.anatomy, spans, self.anatomy.weights))
            else:
                use(numbers, *factored_features(self.anatomy, spans, hidden))
            bar.update(len(numbers))

        with (
            borrowed(self.anatomy),
            tqdm(total=len(groups), unit=unit, delay=1, disable=not self.progress) as bar,
        ):
            self.batch_tokens = in_batches(self.anatomy, groups, work, self.batch_tokens, self._alone)


def _cosine(gram: np.ndarray) -> np.ndarray:
    """No epsilon, which would distort small gradients: a zero norm gives NaN."""
    lengths = np.prod(list(_norms(gram).values()), axis=0)
    return np.divide(gram[:, 0, 1], lengths, out=np.full(len(gram), np.nan), where=lengths > 0).clip(-1, 1)


def _norms(gram: np.ndarray) -> dict[str, np.ndarray]:
    return {"norm": np.sqrt(gram[:, 0, 0].clip(0)), "negated_norm": np.sqrt(gram[:, 1, 1].clip(0))}
