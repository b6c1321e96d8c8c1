"""The live lessons on a large model, within a learner's memory.

python -m benchmarks.large MODEL NOTEBOOK [--gpu 15GB] [--host 12GB] [--sweep]

MODEL is a name or a folder. `python -m benchmarks.shapes NAME --save FOLDER` makes one with random
weights. Every cell runs, and every button is pressed. The last line is the lesson's row.
"""

import argparse
import os
import sys
import time
from pathlib import Path

from benchmarks.common import watch
from lpakit.arguments import parse_size
from lpakit.errors import TooLarge
from lpakit.models.memory import HOST_SHARE


def pretend_gpu(size: int) -> None:
    """This process can take only `size` bytes of the GPU, and is told so when it asks."""
    import torch

    usable = size - 400_000_000  # less CUDA's own context
    torch.cuda.set_per_process_memory_fraction(usable / torch.cuda.mem_get_info()[1])
    torch.cuda.mem_get_info = lambda *_: (usable - torch.cuda.memory_reserved(), size)


def run_lesson(model: str, notebook: Path, sweep: bool) -> None:
    """Prints a line for each step that is slow, is refused or fails."""
    import torch

    from tests.lesson_audit import code_cells, explorers, extremes, run

    def report(step: str, start: float, error: object = None) -> None:
        took = time.perf_counter() - start
        outcome = "refused" if isinstance(error, TooLarge) else "FAILED" if error else "ok"
        if error or took > 3:
            print(f"  {step}: {took:.0f} s, {outcome} {error or ''!s:.300}", flush=True)

    scope, began = {"__name__": "__main__"}, time.perf_counter()
    for number, source in enumerate(code_cells(notebook)):
        start, known = time.perf_counter(), explorers()
        try:
            run(source.replace("ModelChooser()", f"ModelChooser({model!r})"), scope)
        except Exception as error:
            report(f"cell {number}", start, repr(error))
            continue
        made = [each for each in explorers() if each not in known]
        for explorer in made:
            if explorer.wait and explorer.needs_model:
                explorer.redraw()
        report(f"cell {number}", start, next((each.error for each in made if each.error), None))
    if not scope["chooser"].probe:
        raise SystemExit(scope["chooser"].status.value)
    print(f"  every cell and button: {time.perf_counter() - began:.0f} s", flush=True)

    for explorer in (each for each in explorers() if each.needs_model and sweep):
        for name, control in explorer.controls.items():
            usual = control.value
            for value in [each for each in extremes(control) if each != usual][-1:]:
                start = time.perf_counter()
                explorer.set(**{name: value})
                report(f"{name}={value!r:.40}", start, explorer.error)
                control.value = usual
    if torch.cuda.is_available():
        print(f"  peak on the GPU: {torch.cuda.max_memory_allocated() / 1e9:.1f} GB", flush=True)


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("model")
    parser.add_argument("notebook", type=Path)
    parser.add_argument("--gpu", help="the GPU's memory, such as 15GB")
    parser.add_argument("--host", default="12GB", help="the host's free memory")
    parser.add_argument("--sweep", action="store_true", help="also move each control to its end")
    given = parser.parse_args()
    if HOST_SHARE in os.environ:  # this is the lesson's own process
        if given.gpu:
            pretend_gpu(parse_size(given.gpu))
        run_lesson(given.model, given.notebook, given.sweep)
    else:
        os.environ[HOST_SHARE] = str(parse_size(given.host))
        took, peak = watch([sys.executable, "-m", "benchmarks.large", *sys.argv[1:]])
        print(f"{given.notebook.stem}: {took:.0f} s in all, {peak:.1f} GB of the host's memory")
