"""Adds cells to each notebook that nbval runs: a move to an empty folder first, its audit last."""

import shutil
import signal
from pathlib import Path

import nbformat
import pytest
from hypothesis import settings
from nbval.plugin import IPyNbCell, IPyNbFile

settings.register_profile("seeded", derandomize=True, max_examples=25, deadline=None, database=None)
settings.load_profile("seeded")
# A process that was started in the background ignores Ctrl-C, which some tests send.
signal.signal(signal.SIGINT, signal.default_int_handler)

TESTS = Path(__file__).parent / "tests"
MOVE = "import os, tempfile\n_folder = tempfile.TemporaryDirectory()\nos.chdir(_folder.name)\n"
STRICT = f"import runpy\nrunpy.run_path({str(TESTS / 'lesson_audit.py')!r})['prepare']()\n"
COPY_RUN = f"import shutil\nshutil.copytree({str(TESTS / 'stored_runs' / 'format_1')!r}, 'results')"
# A first download would add its progress bars to a lesson's outputs.
FETCH = "import lpakit, lpakit.catalogue\nlpakit.GradientProbe(lpakit.catalogue.SMALL)"


@pytest.hookimpl(wrapper=True)
def pytest_make_collect_report(collector):
    report = yield
    if not isinstance(collector, IPyNbFile):
        return report

    def added(name, source):
        cell = nbformat.v4.new_code_cell(source)
        options = {"check": False, "check_exception": False, "skip": False}
        return IPyNbCell.from_parent(
            collector, name=name, cell_num=len(report.result), cell=cell, options=options
        )

    collector.skip_compare += ("text/html", "application/vnd.plotly.v1+json", "stderr")
    live = "ModelChooser(" in collector.path.read_text(encoding="utf-8")
    report.result.insert(
        0,
        added("move", MOVE + STRICT + COPY_RUN * (collector.path.stem == "report") + FETCH * live),
    )
    if collector.path.stem not in ("experiment", "report"):
        for name in (
            "sweep_controls",
            "run_again",
            "break_formulas",
            "tinker",
            "try_exercises",
        ):
            audit = f"runpy.run_path({str(TESTS / 'lesson_audit.py')!r})[{name!r}]"
            report.result.append(
                added(name, f"import runpy\n{audit}({str(collector.path)!r}, globals())")
            )
    return report


@pytest.fixture(autouse=True)
def _examples_write_to_a_folder_of_their_own(request):
    """The manual's examples find a finished run in `results`."""
    if isinstance(request.node, pytest.DoctestItem):
        folder = request.getfixturevalue("tmp_path")
        request.getfixturevalue("monkeypatch").chdir(folder)
        shutil.copytree(TESTS / "stored_runs" / "format_1", folder / "results")
