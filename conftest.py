"""Adds two cells to the end of each lesson that nbval runs: the sweep of its controls, and its exercises."""

from pathlib import Path

import nbformat
import pytest
from hypothesis import settings
from nbval.plugin import IPyNbCell, IPyNbFile

settings.register_profile("seeded", derandomize=True, max_examples=25, deadline=None, database=None)
settings.load_profile("seeded")

AUDIT = Path(__file__).parent / "tests" / "lesson_audit.py"


@pytest.hookimpl(wrapper=True)
def pytest_make_collect_report(collector):
    report = yield
    if isinstance(collector, IPyNbFile):
        collector.skip_compare += ("text/html", "application/vnd.plotly.v1+json")
        if collector.path.name[0].isdigit():
            for name in ("sweep_controls", "try_exercises"):
                audit = f"runpy.run_path({str(AUDIT)!r})[{name!r}]"
                source = f"import runpy\n{audit}({str(collector.path)!r}, globals())"
                cell = nbformat.v4.new_code_cell(source)
                options = {"check": False, "check_exception": False, "skip": False}
                report.result.append(
                    IPyNbCell.from_parent(
                        collector, name=name, cell_num=len(report.result), cell=cell, options=options
                    )
                )
    return report
