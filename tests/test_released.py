"""The released notebooks and the released manual's examples, taken from git, on today's package.

All the notebooks share one kernel, which is reset between them. `-k 04` chooses one.
"""

import doctest
import re
import shutil
import subprocess
from pathlib import Path

import nbformat
import pytest
from jupyter_client.manager import start_new_kernel

from lpakit import load_run
from tests.tiny import saved, tiny_model

RELEASE = "7eb1448"
ROOT = Path(__file__).parent.parent
STORED = ROOT / "tests" / "stored_runs" / "format_1"
# Each explorer that the notebook made has drawn, and draws again with each control moved.
MOVE_CONTROLS = """
import runpy
_audit = runpy.run_path({audit!r})
for _explorer in _audit["explorers"]():
    if _explorer not in get_ipython().explored:
        get_ipython().explored.add(_explorer)
        assert not _explorer.error, _explorer.error
        for _name, _control in _explorer.controls.items() if not _explorer.button else ():
            _start = _control.value
            for _value in [v for v in _audit["extremes"](_control) if v != _start][:1]:
                _audit["move"](_explorer, **{{_name: _value}})
                with _audit["silenced"](_explorer):
                    _control.value = _start
"""


def git(*words):
    try:
        return subprocess.run(["git", *words], cwd=ROOT, capture_output=True, check=True).stdout.decode()
    except (OSError, subprocess.CalledProcessError):
        return ""


def released(path):
    return git("show", f"{RELEASE}:{path}")


FILES = git("ls-tree", "-r", "--name-only", RELEASE, "notebooks", "docs").split()
pytestmark = pytest.mark.skipif(not FILES, reason=f"needs git, and the history back to {RELEASE}")


@pytest.fixture(scope="module")
def execute():
    manager, client = start_new_kernel(startup_timeout=300, cwd=ROOT)

    def run(source):
        """What the cell prints."""
        messages = []
        reply = client.execute_interactive(source, output_hook=messages.append, timeout=900)["content"]
        assert reply["status"] == "ok", f"{source}\n" + "\n".join(reply["traceback"])
        return "".join(m["content"]["text"] for m in messages if m["content"].get("name") == "stdout")

    run("import weakref; get_ipython().explored = weakref.WeakSet()")
    yield run
    client.stop_channels()
    manager.shutdown_kernel(now=True)


def begin(execute, name, folder):
    execute(f"get_ipython().reset(new_session=False); __import__('os').chdir({str(folder)!r})")
    return nbformat.reads(released(f"notebooks/{name}.ipynb"), 4).cells


@pytest.mark.parametrize(
    "name", [Path(file).stem for file in FILES if re.match(r"notebooks/\d", file)] or [""]
)
def test_a_released_lesson_runs_and_prints_what_it_did(name, execute, tmp_path):
    cells = begin(execute, name, tmp_path)
    for cell, following in zip(cells, [*cells[1:], None], strict=True):
        if cell.cell_type != "code":
            continue
        printed = execute(cell.source)
        if "exercise" in cell.metadata.get("tags", []):
            solution = re.search(r"Solution</summary>.*?```python\n(.*?)```", following.source, re.DOTALL)[1]
            execute(f"{solution}\nassert {cell.source.splitlines()[-1]}.status == 'right'")
        else:
            assert printed == "".join(out.text for out in cell.outputs if out.get("name") == "stdout"), (
                cell.source
            )
    execute(MOVE_CONTROLS.format(audit=str(ROOT / "tests" / "lesson_audit.py")))


def test_the_released_experiment_and_report_notebooks_run(execute, tmp_path):
    model = saved(tiny_model(), tmp_path / "model")
    for name, parameters in [("experiment", f"model, data = {model!r}, 'converse'"), ("report", "")]:
        for cell in begin(execute, name, tmp_path):
            if cell.cell_type == "code":
                execute(cell.source + f"\n{parameters}" * ("parameters" in cell.metadata.get("tags", [])))
    assert (
        len(load_run(tmp_path / "results").results) == 60 and (tmp_path / "results" / "report.html").exists()
    )


@pytest.mark.parametrize(
    "page", [file for file in FILES if file.endswith(".md") and ">>>" in released(file)] or [""]
)
def test_a_released_page_of_the_manual_gives_what_it_shows(page, tmp_path, monkeypatch):
    shutil.copytree(STORED, tmp_path / "results")
    monkeypatch.chdir(tmp_path)
    examples = doctest.DocTestParser().get_doctest(released(page), {"__name__": "__main__"}, page, page, 0)
    report = []
    outcome = doctest.DocTestRunner(optionflags=doctest.ELLIPSIS).run(examples, out=report.append)
    assert outcome.attempted and not outcome.failed, "".join(report)
