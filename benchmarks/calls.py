"""Each public call and command beside a plain script: python -m benchmarks.calls [WORD...]

A job gives two functions that do the same work, lpakit's and the plain one. The table has the
CPU time of the first over that of the second, and the largest gap between their results, as a
share of the largest result. WORD chooses the jobs whose names hold it.
"""

import os
import sys
from collections.abc import Callable
from typing import Any

import numpy as np

from benchmarks import command_calls, edit_calls, probe_calls

ENOUGH = 3  # CPU seconds, after which a job is not tried again


def cpu_seconds(work: Callable[[], Any]) -> tuple[float, Any]:
    """The time of this process and of those that it waits for, and the result."""
    start = sum(os.times()[:4])
    result = work()
    return sum(os.times()[:4]) - start, result


def side_by_side(ours: Callable[[], Any], plain: Callable[[], Any]) -> tuple[float, float, float]:
    """Both mean times, taken in turns so that the machine's drift cancels, and the gap."""
    rounds: list[tuple[float, float]] = []
    while len(rounds) < 2 or np.sum(rounds) < ENOUGH:
        (first, got), (second, wanted) = cpu_seconds(ours), cpu_seconds(plain)
        rounds.append((first, second))
        if np.sum(rounds) > 10 * ENOUGH:
            break
    got, wanted = np.asarray(got, float), np.asarray(wanted, float)
    # The first round pays for imports, unless it is the only one.
    quick, slow = np.mean(rounds[1:] or rounds, 0)
    return quick, slow, np.abs(got - wanted).max() / np.abs(wanted).max()


def main(words: list[str]) -> None:
    print("| call | size | lpakit, s | plain, s | ratio | gap |\n|---|---|---|---|---|---|")
    for name, make in [*probe_calls.JOBS, *edit_calls.JOBS, *command_calls.JOBS]:
        if words and not any(word in name for word in words):
            continue
        for size in ("small", "large"):
            ours, plain, gap = side_by_side(*make(size == "large"))
            cells = [name, size, f"{ours:.2f}", f"{plain:.2f}", f"{ours / plain:.2f}", f"{gap:.0e}"]
            print(f"| {' | '.join(cells)} |", flush=True)


if __name__ == "__main__":
    main(sys.argv[1:])
