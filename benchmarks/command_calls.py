"""The commands' jobs for benchmarks.calls, each beside a bare script in a process of its own."""

import subprocess
import sys
import tempfile

from lpakit import SMALL, load_run

BARE_RUN = """
import sys, lpakit
pairs = lpakit.load_pairs(per_relation=int(sys.argv[2]))
print(lpakit.GradientProbe(sys.argv[1]).measure(pairs).cosine.mean())
"""
BARE_PLAN = """
import sys, transformers
print(transformers.AutoConfig.from_pretrained(sys.argv[1]).num_hidden_layers)
"""


def printed(*words: str) -> str:
    command = [sys.executable, *words]
    return subprocess.run(command, check=True, capture_output=True, text=True).stdout


def run(large: bool) -> tuple:
    """The command also starts papermill, saves its shards and writes a report."""
    count = "10" if large else "1"

    def ours() -> float:
        with tempfile.TemporaryDirectory() as folder:
            printed("-m", "lpakit", "run", "--per-relation", count, "--out", folder)
            return load_run(folder).results.cosine.mean()

    return ours, lambda: float(printed("-c", BARE_RUN, SMALL, count))


def dry_run(large: bool) -> tuple:
    """The script only reads the model's configuration, so there is no result to compare."""
    model = "HuggingFaceTB/SmolLM2-360M-Instruct" if large else SMALL
    return (
        lambda: bool(printed("-m", "lpakit", "run", "--model", model, "--dry-run")),
        lambda: bool(printed("-c", BARE_PLAN, model)),
    )


JOBS = [
    ("`lpakit run`, 41 and 410 pairs", run),
    ("`lpakit run --dry-run`, 135M and 360M", dry_run),
]
