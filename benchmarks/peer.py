"""The same cosines from kronfluence, which covers linear layers only."""

import copy
import tempfile
from typing import Any

import numpy as np
import pandas as pd
import torch
import torch.nn.functional as F
from kronfluence import Analyzer, FactorArguments, Task, prepare_model
from kronfluence.utils.dataset import DataLoaderKwargs

from lpakit import GradientProbe
from lpakit.gradients.scoring import padded


class Score(Task):
    def __init__(self, modules: list[str]) -> None:
        self.modules = modules

    def get_influence_tracked_modules(self) -> list[str]:
        return self.modules

    def compute_train_loss(self, batch: Any, model: Any, sample: bool = False) -> torch.Tensor:
        ids, labels = batch
        return F.cross_entropy(model(ids, use_cache=False).logits.mT, labels, reduction="sum")

    def compute_measurement(self, batch: Any, model: Any) -> torch.Tensor:
        return self.compute_train_loss(batch, model)


def _collate(spans: list) -> tuple[torch.Tensor, torch.Tensor]:
    labels = [[-100] * (span.start - 1) + list(span.target) for span in spans]
    return padded([span.inputs for span in spans]), padded(labels, -100)


def kronfluence_cosines(probe: GradientProbe, pairs: pd.DataFrame) -> np.ndarray:
    """It multiplies every query by every other, so it is given one pair at a time."""
    model = copy.deepcopy(probe.model)
    last = f"model.layers.{len(probe.anatomy.blocks) - 1}."
    task = Score([name for name, _ in model.named_modules() if last in name and "proj" in name] + ["lm_head"])
    cosines = []
    with tempfile.TemporaryDirectory() as folder:
        analyzer = Analyzer(
            "peer", prepare_model(model, task), task, True, output_dir=folder, disable_tqdm=True
        )
        analyzer.set_dataloader_kwargs(DataLoaderKwargs(collate_fn=_collate))
        groups = probe.encoder.pairs(pairs)
        analyzer.fit_all_factors("plain", groups[0], 2, factor_args=FactorArguments(strategy="identity"))
        for number, pair in enumerate(groups):
            analyzer.compute_pairwise_scores(str(number), "plain", pair, pair, 2, 2)
            gram = analyzer.load_pairwise_scores(str(number))["all_modules"].double()
            cosines.append(float(gram[0, 1] / gram.diagonal().prod().sqrt()))
    return np.array(cosines)
