"""Whether a device gives right numbers, and how fast: python -m benchmarks.device

It needs no network and no cached model, since it makes random weights and a tokenizer on the spot.
So its cosines mean nothing. It uses the first visible GPU, and up to 40 GB of the temporary folder,
which TMPDIR moves. `--device cpu --small` takes the same steps on tiny shapes.
"""

import argparse
import copy
import gc
import io
import json
import logging
import multiprocessing
import os
import shutil
import subprocess
import sys
import tempfile
import textwrap
import time
import warnings
from collections.abc import Callable
from concurrent.futures import ProcessPoolExecutor
from contextlib import redirect_stderr, redirect_stdout
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
import peft
import psutil
import torch
import torch.nn.functional as F
import transformers
from safetensors.torch import load_file, save_file
from transformers import AutoModelForCausalLM

from benchmarks.common import seconds
from benchmarks.large import pretend_gpu
from benchmarks.speed import needed_operations
from lpakit import GradientProbe, cli, editors, load_pairs, load_run, ripples_of
from lpakit.models import devices, loading, memory
from lpakit.options import Options
from tests import tiny
from tools.shapes import config_of

QWEN = "Qwen/Qwen3-4B-Instruct-2507"
MIXTURE = "Qwen/Qwen3-30B-A3B-Instruct-2507"
OLMO = "allenai/Olmo-3-7B-Instruct"
KINDS = {QWEN: "qwen3", MIXTURE: "qwen3_moe", OLMO: "olmo3"}
TIME = 480  # seconds for the whole check, of which the last step takes what is left
T4 = 15_000_000_000
EXACT = 1e-4
WORDS = 2200  # in the tokenizer that is made for the paper's shapes
FEW = "--per-relation", "2", "--shard-size", "1"  # 82 pairs, each saved by itself
FACT = "Plato wrote in", "Latin"
QUERIES = {"fact": FACT, "negation": ("Plato did not write in", "Latin"), "other": ("A", "star")}
# Each takes another path through the probe. Beside it is the same choice as the oracle takes it.
OPTIONS: list[tuple[dict, dict]] = [
    ({}, {}),
    ({"batch_tokens": 8}, {}),
    ({"method": "autograd"}, {}),
    ({"tied_head": "shared"}, {"shared": True}),
    ({"layers": "all", "final_norm": True}, {"layers": range(4), "final_norm": True}),
    ({"layers": 1, "modules": "mlp", "head": False}, {"names": r"\.1\.mlp\."}),
]


@dataclass(frozen=True)
class Bench:
    """What every step is given."""

    device: str
    small: bool
    folder: Path
    deadline: float

    def probe(self, model: Any, **options: Any) -> GradientProbe:
        """A probe on the device, of a folder or of a copy of a model."""
        if isinstance(model, str):
            return GradientProbe(model, device=self.device, progress=False, **options)
        return on(self.device, model, **options)

    def seconds(self, work: Callable[[], Any], repeats: int = 1) -> float:
        """The median time of some calls, each of which waits for the device to finish."""
        return seconds(lambda: (work(), getattr(torch, self.device).synchronize()), repeats)


def on(device: str, model: Any, **options: Any) -> GradientProbe:
    twin = copy.deepcopy(model).to(device)
    return GradientProbe(twin, tiny.tiny_tokenizer(), progress=False, **options)


def small_model(name: str, **changes: Any) -> Any:
    """A model of the same class, whose heads have the real width, as attention's kernels need."""
    return tiny.tiny_model(KINDS[name], tied=name == QWEN, head_dim=128, **changes)


def require(holds: Any, failure: str) -> None:
    if not holds:
        raise AssertionError(failure)


def gap(what: str, got: Any, want: Any, limit: float = EXACT) -> float:
    """The largest difference, which must be within the limit. NaN is not."""
    require(np.shape(got) == np.shape(want), f"{what}: {np.shape(got)} for {np.shape(want)}")
    found = float(np.abs(np.asarray(got) - np.asarray(want)).max())
    require(found <= limit, f"{what} differs by {found:.1e}, and {limit:.0e} is allowed")
    return found


# ---- Tiny models against plain autograd, in float64 on the CPU ----


def against_oracle(what: str, probe: Any, model: Any, limit: float = EXACT, **choice: Any) -> float:
    queries = tiny.queries_of(tiny.PAIRS)
    scores, gram = tiny.oracle(model, probe.tokenizer, queries, **choice)
    cosines = gram / np.sqrt(np.outer(gram.diagonal(), gram.diagonal()))
    return max(
        gap(
            f"measure with {what}",
            probe.measure(tiny.PAIRS).cosine,
            cosines.diagonal(1)[::2],
            limit,
        ),
        gap(f"cosines with {what}", probe.cosines(queries, queries[:3]), cosines[:, :3], limit),
        gap(f"scores with {what}", probe.scores(queries) / scores, np.ones(len(scores)), limit),
    )


def probe_is_exact(bench: Bench, name: str) -> str:
    model = small_model(name)
    require(not bench.probe(model).anatomy.plain, "the fast path is not taken")
    gaps = [
        against_oracle(str(options), bench.probe(model, **options), model, **choice)
        for options, choice in OPTIONS
    ]
    hooked = bench.probe(model)
    hooked.model.lm_head.register_forward_hook(lambda *_: None)
    gaps.append(against_oracle("a hook", hooked, model))
    rounded = copy.deepcopy(model).bfloat16()
    gaps.append(against_oracle("16-bit weights", bench.probe(rounded), rounded))
    folder = tiny.saved(model, bench.folder / KINDS[name])
    streamed = bench.probe(folder, memory_limit=tight_limit(folder))
    require(streamed.anatomy.streamed, "no block is streamed")
    gaps.append(against_oracle("streaming", streamed, model))
    gaps.append(against_oracle("all streamed", streamed.with_options(layers=0), model, layers=[0]))
    lora = peft.LoraConfig(r=2, target_modules=["q_proj", "o_proj"], init_lora_weights=False)
    adapted = peft.get_peft_model(copy.deepcopy(model), lora).eval()
    trainable = bench.probe(adapted, modules="trainable")
    gaps.append(against_oracle("a LoRA", trainable, adapted, names="lora_"))

    # The oracle has neither of these, so they are held to the probe's plain path on the CPU.
    whitened = {"metric": "whitened", "corpus": list(load_pairs().prompt[::10])}
    foiled = tiny.PAIRS.assign(target="the", foil="of")
    for what, pairs, options in [("whitening", tiny.PAIRS, whitened), ("a foil", foiled, {})]:
        want = on("cpu", model, method="autograd", **options).measure(pairs).cosine
        gaps.append(gap(what, bench.probe(model, **options).measure(pairs).cosine, want))
    rough = against_oracle("bfloat16", bench.probe(rounded, precision="bfloat16"), rounded, 0.2)
    return f"{len(gaps)} ways within {max(gaps):.0e}; precision=bfloat16 within {rough:.0e}"


def tight_limit(folder: str) -> int:
    """A memory limit under which a tiny model streams a block."""
    return loading.plan(folder, Options(), "cpu").memory - 25_000


def true_ripples(model: Any, update: dict, queries: list) -> np.ndarray:
    """[2, query]: the first-order prediction and the real change, by the oracle."""
    tokenizer, names = tiny.tiny_tokenizer(), "|".join(f"^{name}$" for name in update)
    _, before, slopes = tiny.oracle_gradients(model, tokenizer, queries, names=names)
    _, after, _ = tiny.oracle_gradients(with_update(model, update), tokenizer, queries, names=names)
    predicted = sum((slopes[name] * update[name]).flatten(1).sum(1) for name in update)
    return np.array([predicted.numpy(), after - before])


def with_update(model: Any, update: dict) -> Any:
    edited = copy.deepcopy(model)
    for name, change in update.items():
        edited.get_parameter(name).data += change
    return edited


def edits_agree(bench: Bench, name: str) -> str:
    """Adam magnifies rounding where a gradient is near zero, so edits are compared by effect."""
    model, queries = small_model(name), list(QUERIES.values())
    probes = bench.probe(model), on("cpu", model)
    gaps = []
    for editor, arguments in [("rome", [*FACT, "Plato"]), ("finetune", FACT), ("lora", FACT)]:
        effects = []
        for probe in probes:
            update = getattr(editors, editor)(probe, *arguments, layer=1, steps=3)
            update = {key: change.cpu() for key, change in update.items()}
            effects.append(true_ripples(model, update, queries))
        require(effects[0][1, 0] > 0, f"{editor} does not raise its target")
        gaps.append(gap(editor, *np.array(effects) / np.abs(effects[1]).max(), 0.02))
    want = effects[1]  # of the last update
    table = ripples_of(probes[0], update, QUERIES)
    rippled = gap("ripples_of", table[["predicted", "actual"]].T, want, 1e-3)
    return f"editors within {max(gaps):.0e} of their effect; ripples_of within {rippled:.0e} nats"


def compare_agrees(bench: Bench, name: str) -> str:
    model, folder = small_model(name), bench.folder / f"compare-{KINDS[name]}"
    names = [key for key, _ in model.named_parameters() if ".1.mlp." in key or ".2.self" in key]
    update = {key: 0.02 * torch.randn_like(model.get_parameter(key)) for key in names}
    base = tiny.saved(model, folder / "base")
    edited = tiny.saved(with_update(model, update), folder / "edited")
    tiny.PAIRS[:4].to_csv(folder / "facts.csv", index=False)
    flags = ["--data", folder / "facts.csv", "--out", folder / "out", "--device", bench.device]
    with redirect_stdout(io.StringIO()), redirect_stderr(io.StringIO()) as errors:
        failed = cli.main(["compare", base, edited, *map(str, flags)])
    require(not failed, errors.getvalue()[-300:])
    rows = pd.read_parquet(folder / "out" / "ripples.parquet")
    want = true_ripples(model, update, list(zip(rows.prompt, rows.target, strict=True)))
    found = gap("compare", rows[["predicted", "actual"]].T, want, 1e-3)
    return f"{len(rows)} queries within {found:.0e} nats"


# ---- The command, with its notebook and workers ----


def started(bench: Bench, model: str, out: Path, *flags: str) -> subprocess.Popen:
    command = [sys.executable, "-m", "lpakit", "run", "--model", model, "--out", str(out)]
    with out.with_suffix(".log").open("a") as log:
        return subprocess.Popen(
            [*command, "--device", bench.device, *flags], stdout=log, stderr=log
        )


def finished(bench: Bench, model: str, out: Path, *flags: str) -> Any:
    """The run, which must have taken place on the device."""
    failed = started(bench, model, out, *flags).wait()
    require(not failed, out.with_suffix(".log").read_text("utf-8", "replace")[-400:])
    run = load_run(out)
    used = {name for worker in run.record["hardware"] for name in worker["devices"]}
    require(device_name(bench.device) in used, f"it ran on {used}")
    require((out / "report.html").exists(), "there is no report")
    return run


def device_name(device: str) -> str:
    return torch.cuda.get_device_name() if device == "cuda" else device


def two_workers(bench: Bench) -> str:
    model, out = tiny.saved(small_model(QWEN), bench.folder / "shared"), bench.folder / "two"
    run = finished(bench, model, out, *FEW, "--workers", "2")
    require(len(list(out.glob("notebooks/experiment-*"))) == 2, "there were not two workers")
    want = bench.probe(model).measure(load_pairs(per_relation=2)).cosine
    return f"within {gap('a cosine', run.results.cosine, want):.0e} of one process"


def resumes(bench: Bench) -> str:
    def shards() -> dict[Path, int]:
        return {path: path.stat().st_mtime_ns for path in out.glob("shards/*.parquet")}

    model, out = tiny.saved(small_model(QWEN), bench.folder / "stopped"), bench.folder / "resumed"
    process = started(bench, model, out, *FEW)
    while process.poll() is None and len(shards()) < 3:
        time.sleep(0.01)
    process.terminate()
    process.wait()
    kept = shards()
    require(0 < len(kept) < 82, f"it was stopped after {len(kept)} of 82 shards")
    run = finished(bench, model, out, *FEW)
    require(kept.items() < shards().items(), "a finished shard was measured again")
    want = bench.probe(model).measure(load_pairs(per_relation=2)).cosine
    return f"{len(kept)} of 82 shards kept; within {gap('a cosine', run.results.cosine, want):.0e}"


# ---- The paper's shapes ----


def config_at(bench: Bench, name: str, depth: int | None) -> Any:
    """A model's shape, with all its blocks or with `depth` of them."""
    if not bench.small:
        return config_of(name, **{"num_hidden_layers": depth} if depth else {})
    changes = {"num_hidden_layers": min(4, depth or 4), "vocab_size": WORDS, "dtype": "bfloat16"}
    return small_model(name, **changes).config


def random_checkpoint(bench: Bench, name: str, depth: int | None = None) -> str:
    """Random weights in bfloat16, laid out as on the hub. Only one block is in memory at a time."""
    folder = bench.folder / f"random-{KINDS[name]}"
    if not (folder / "tokenizer.json").exists():
        write_random(config_at(bench, name, 1), config_at(bench, name, depth), folder, bench.device)
        tokenizer().save_pretrained(folder)
    return str(folder)


def write_random(one_block: Any, config: Any, folder: Path, device: str) -> None:
    def drawn(like: torch.Tensor) -> torch.Tensor:
        value = torch.empty_like(like, device=device)
        return (value.uniform_(-0.03, 0.03) if like.ndim > 1 else value.fill_(1)).cpu()

    # transformers saves a model of one block, so the names and shapes are those that it would use.
    with torch.device("meta"):
        model = AutoModelForCausalLM.from_config(one_block)
    model.to_empty(device="cpu").tie_weights()
    model.save_pretrained(folder / "sample")
    sample = load_file(folder / "sample" / "model.safetensors")
    files = {}
    for number in range(config.num_hidden_layers):
        part = {
            key.replace(".layers.0.", f".layers.{number}."): drawn(value)
            for key, value in sample.items()
            if number == 0 or ".layers.0." in key
        }
        save_file(part, folder / f"model-{number}.safetensors", {"format": "pt"})
        files |= dict.fromkeys(part, f"model-{number}.safetensors")
    index = {"metadata": {}, "weight_map": files}
    (folder / "model.safetensors.index.json").write_text(json.dumps(index))
    config.save_pretrained(folder)
    shutil.rmtree(folder / "sample", ignore_errors=True)


def tokenizer() -> Any:
    """One that cuts the built-in pairs into about as many tokens as a real one does."""
    pairs = load_pairs()
    texts = [*pairs.prompt, *pairs.negated_prompt] + 3 * list(" " + pairs.target)
    return tiny.tiny_tokenizer().train_new_from_iterator(texts, WORDS, show_progress=False)


def runs_at_full_shape(bench: Bench, name: str, depth: int | None = None) -> str:
    model, out = random_checkpoint(bench, name, depth), bench.folder / f"run-{KINDS[name]}"
    start = time.perf_counter()
    cosines = finished(bench, model, out).results.cosine
    took = time.perf_counter() - start
    require(len(cosines) == 410 and cosines.notna().all(), "some cosines are missing")
    probe = bench.probe(model, method="autograd")
    errors = np.sort(np.abs(probe.measure(load_pairs()[::70]).cosine - cosines[::70]))
    # Where two experts tie, rounding decides between them. So one pair of a mixture may differ.
    found = gap("a cosine", errors[-2 if name == MIXTURE else -1], 0)
    blocks = len(probe.anatomy.blocks)
    return f"410 pairs, {blocks} blocks, in {took:.0f} s with loading; autograd within {found:.0e}"


def next_shape(bench: Bench, name: str) -> str:
    """The earlier checkpoints make room. The mixture gets as many blocks as time and room allow."""
    for earlier in bench.folder.glob("random-*"):
        shutil.rmtree(earlier)
    if name != MIXTURE:
        return runs_at_full_shape(bench, name)
    block = 1.25e9  # bytes in bfloat16
    depth = min(
        (bench.deadline - time.time() - 60) / 6,  # a guess at the seconds that a block takes
        (min(shutil.disk_usage(bench.folder).free, 40e9) - 6e9) / block,
        (memory.available(bench.device) - 25e9) / (2 * block),
    )
    return runs_at_full_shape(bench, name, max(2, int(depth)))


def capped(bench: Bench) -> str:
    model, whole = random_checkpoint(bench, QWEN), bench.folder / "run-qwen3"
    want = (load_run(whole) if whole.exists() else finished(bench, model, whole)).results.cosine
    on_a_card = bench.device == "cuda" and not bench.small
    limit = None
    if on_a_card:
        pretend_gpu(min(T4, torch.cuda.mem_get_info()[1]))  # any more then fails, as on a T4
        torch.cuda.reset_peak_memory_stats()
    else:
        limit = tight_limit(model) if bench.small else T4
    plan = loading.plan(model, Options(), bench.device, limit)
    probe = bench.probe(model, memory_limit=limit)
    require(probe.anatomy.streamed, "no block is streamed")
    found = gap("a cosine", probe.measure(load_pairs()).cosine, want)
    if bench.device == "cuda":
        use = f"peak {memory.gb(torch.cuda.max_memory_reserved())}"
    else:  # torch keeps no peak here
        use = f"the process ends with {memory.gb(psutil.Process().memory_info().rss)}"
    return f"planned {memory.gb(plan.memory)}, {use}; within {found:.0e} of the whole model"


def careful_autograd(probe: GradientProbe, pairs: pd.DataFrame) -> np.ndarray:
    """A pass for each query, with the lower blocks frozen and logits at the target only."""
    model = probe.model.requires_grad_(False)
    head = model.get_output_embeddings().weight.detach().requires_grad_()
    weights = [*probe.anatomy.blocks[-1].requires_grad_().parameters(), head]

    def gradient(span: Any) -> tuple[torch.Tensor, ...]:
        ids = torch.tensor(span.ids, device=head.device)
        states = model.base_model(ids[None, :-1], use_cache=False).last_hidden_state
        logits = F.linear(states[0, span.start - 1 :], head)
        return torch.autograd.grad(
            F.cross_entropy(logits, ids[span.start :], reduction="sum"), weights
        )

    def dot(u: tuple, v: tuple) -> float:
        """Row by row, since one long sum in float32 loses digits."""
        rows = [torch.linalg.vecdot(a, b).flatten() for a, b in zip(u, v, strict=True)]
        return torch.cat(rows).cpu().double().sum().item()

    cosines = []
    for pair in probe.encoder.pairs(pairs):
        u, v = map(gradient, pair)
        cosines.append(dot(u, v) / (dot(u, u) * dot(v, v)) ** 0.5)
    return np.array(cosines)


def speed(bench: Bench) -> str:
    probe, pairs = bench.probe(random_checkpoint(bench, QWEN)), load_pairs()
    cosines = probe.measure(pairs).cosine
    fast = bench.seconds(lambda: probe.measure(pairs), 3)
    side = 256 if bench.small else 4096
    square = torch.randn(2, side, side, device=bench.device)
    rate = 2 * side**3 / bench.seconds(lambda: F.linear(*square), 9)
    floor = needed_operations(probe, pairs) / rate
    sample = pairs[::20]
    gap("a cosine", careful_autograd(probe, sample), cosines[::20])
    slow = bench.seconds(lambda: careful_autograd(probe, sample)) * len(pairs) / len(sample)
    return (
        f"410 pairs in {fast:.1f} s; autograd takes {slow / fast:.1f} times as long; "
        f"the probe takes {fast / floor:.1f} times its floor at {rate / 1e12:.2g} TFLOP/s"
    )


STEPS: dict[str, tuple] = {
    **{f"probe, {kind}": (probe_is_exact, name) for name, kind in KINDS.items()},
    **{f"edits, {KINDS[name]}": (edits_agree, name) for name in (QWEN, MIXTURE)},
    **{f"compare, {KINDS[name]}": (compare_agrees, name) for name in (QWEN, MIXTURE)},
    "two workers": (two_workers,),
    "stop and resume": (resumes,),
    "run, Qwen3-4B's shape": (runs_at_full_shape, QWEN),
    "speed, Qwen3-4B's shape": (speed,),
    "capped as a T4": (capped,),
    "run, Olmo-3-7B's shape": (next_shape, OLMO),
    "run, Qwen3-30B's shape": (next_shape, MIXTURE),
}


def take(bench: Bench, step: Callable[..., str], *arguments: Any) -> str:
    """A step, in the process that takes the steps. It gives the device's memory back."""
    transformers.logging.disable_progress_bar()
    logging.getLogger("accelerate").setLevel(logging.ERROR)  # it would report the streaming
    warnings.simplefilter("ignore")
    found = step(bench, *arguments)
    gc.collect()
    torch.cuda.empty_cache()
    return found


def heading(bench: Bench) -> str:
    devices.choose(bench.device)  # which refuses a device that fails its trial
    sizes = "tiny shapes" if bench.small else "full shapes"
    return f"{device_name(bench.device)}, torch {torch.__version__}, random weights, {sizes}"


def check(bench: Bench, steps: dict[str, tuple]) -> bool:
    """Print a row as each step ends, and return whether all passed.

    The steps run in another process, which is replaced after a failure, since that may leave the
    GPU unusable, and after the cap.
    """
    passed, pool = True, None
    for title, step in steps.items():
        pool = pool or ProcessPoolExecutor(1, multiprocessing.get_context("spawn"))
        start = time.perf_counter()
        job = pool.submit(take, bench, *step)
        error = job.exception()
        found = f"{type(error).__name__}: {error}" if error else job.result()
        cells = (
            f"{title:24}",
            "FAILED" if error else "ok    ",
            f"{time.perf_counter() - start:4.0f} s",
        )
        print("", *cells, textwrap.shorten(found, 600) + " |", sep=" | ", flush=True)
        passed = passed and not error
        if error or (step[0] is capped and bench.device == "cuda"):
            pool.shutdown()
            pool = None
    if pool:
        pool.shutdown()
    return passed


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--device", choices=("cuda", "mps", "cpu"), default="cuda")
    parser.add_argument("--small", action="store_true", help="tiny shapes in place of the paper's")
    parser.add_argument("--only", default="", help="take the steps whose title holds this text")
    given = parser.parse_args()
    if given.device != "cpu" and not getattr(torch, given.device).is_available():
        parser.error(f"torch sees no {given.device} device. Try --device mps, or cpu with --small.")
    with tempfile.TemporaryDirectory(ignore_cleanup_errors=True) as folder:
        os.environ.update(
            HF_HUB_OFFLINE="1",
            HF_HUB_CACHE=f"{folder}/hub",
            LPAKIT_CACHE=f"{folder}/cache",
            TOKENIZERS_PARALLELISM="false",
            CUDA_VISIBLE_DEVICES=os.environ.get("CUDA_VISIBLE_DEVICES", "0").partition(",")[0],
        )
        if given.small:
            os.environ["OMP_NUM_THREADS"] = "1"  # on tiny shapes, threads only wait for each other
        bench = Bench(given.device, given.small, Path(folder), time.time() + TIME)
        steps = {title: step for title, step in STEPS.items() if given.only in title}
        print(f" | {'step':24} | result |   time | found |\n | --- | --- | --- | --- |")
        return 0 if check(bench, {"device": (heading,)} | steps) else 1


if __name__ == "__main__":
    raise SystemExit(main())
