"""The probe against autograd and against the arithmetic: python -m benchmarks.speed [--data D] [--kronfluence]"""

import argparse
import time
from contextlib import nullcontext
from functools import partial

import numpy as np
import pandas as pd
import torch
import torch.nn.functional as F

from benchmarks.common import seconds
from lpakit import GradientProbe, load_pairs
from lpakit.catalogue import SMALL
from lpakit.gradients.onednn import QuickLinears
from lpakit.gradients.prefixes import count_prefixes


def baseline(probe: GradientProbe, pairs: pd.DataFrame) -> np.ndarray:
    """Autograd for each query, with the lower layers frozen and logits at the target only."""
    model = probe.model.requires_grad_(False)
    head = model.get_output_embeddings().weight.detach().requires_grad_()
    weights = [*probe.anatomy.blocks[-1].requires_grad_().parameters(), head]

    def gradient(ids: tuple[int, ...], start: int) -> tuple[torch.Tensor, ...]:
        tokens = torch.tensor(ids)
        states = model.base_model(tokens[None, :-1], use_cache=False).last_hidden_state[0, start - 1 :]
        return torch.autograd.grad(F.cross_entropy(states @ head.T, tokens[start:], reduction="sum"), weights)

    def dot(u: tuple, v: tuple) -> float:
        return sum(torch.einsum("...i,...i", a, b).double().sum().item() for a, b in zip(u, v, strict=True))

    cosines = []
    for pair in probe.encoder.pairs(pairs):
        u, v = (gradient(span.ids, span.start) for span in pair)
        cosines.append(dot(u, v) / (dot(u, u) * dot(v, v)) ** 0.5)
    return np.array(cosines)


def needed_operations(probe: GradientProbe, pairs: pd.DataFrame) -> int:
    """Each distinct prefix once through the frozen blocks, and each target token up and down the rest."""
    spans = [span for pair in probe.encoder.pairs(pairs) for span in pair]
    *frozen, last = (sum(value.numel() for value in block.parameters()) for block in probe.anatomy.blocks)
    top = last + probe.model.get_output_embeddings().weight.numel()
    targets = sum(len(span.target) for span in spans)
    return 2 * (count_prefixes([span.inputs for span in spans]) * sum(frozen) + 2 * targets * top)


def main(data: str, kronfluence: bool) -> None:
    pairs, probe = load_pairs(data), GradientProbe(SMALL, device="cpu", progress=False)
    exact = probe.measure(pairs).cosine
    fast = seconds(lambda: probe.measure(pairs), 3)
    print(
        f"{len(pairs)} pairs, {torch.get_num_threads()} threads: {fast:.1f} s, mean cosine {exact.mean():.3f}"
    )
    print(f"one pair: {seconds(lambda: probe.measure(pairs[:1]), 9):.3f} s")

    product = partial(F.linear, torch.randn(2048, 2048), torch.randn(2048, 2048))
    for name, library in [("torch's default", nullcontext()), ("oneDNN", QuickLinears())]:
        with library:
            rate = 2 * 2048**3 / seconds(product, 15)
        floor = needed_operations(probe, pairs) / rate
        print(
            f"floor at {rate / 1e9:.0f} GFLOP/s ({name}): {floor:.1f} s, and we take {fast / floor:.2f} of it"
        )

    peers = {"baseline": (baseline, 1)}
    if kronfluence:
        from benchmarks.peer import kronfluence_cosines

        peers["kronfluence"] = kronfluence_cosines, 10
    for name, (method, step) in peers.items():
        start = time.perf_counter()
        error = np.abs(method(probe, pairs[::step]) - exact[::step]).max()
        slow = (time.perf_counter() - start) * len(pairs) / len(pairs[::step])
        timed = f"timed on {len(pairs[::step])} pairs"
        print(f"{name}: {slow:.0f} s ({timed}), {slow / fast:.1f} times ours, cosines within {error:.1e}")


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--data", default="builtin")
    parser.add_argument("--kronfluence", action="store_true", help="needs: pip install kronfluence")
    main(**vars(parser.parse_args()))
