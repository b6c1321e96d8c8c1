"""The first promise: a program that follows the released manual keeps working."""

import doctest
import json
import re
import shutil
import subprocess
from importlib import import_module
from pathlib import Path

import pytest

from lpakit import cli

RELEASE = "053ca84"
ROOT = Path(__file__).parents[2]
STORED = ROOT / "tests" / "stored_runs"


def git(*words):
    try:
        done = subprocess.run(["git", *words], cwd=ROOT, capture_output=True, check=True)
    except (OSError, subprocess.CalledProcessError):
        return ""
    return done.stdout.decode()


FILES = git("ls-tree", "-r", "--name-only", RELEASE, "docs").split()
PAGES = {name: git("show", f"{RELEASE}:{name}") for name in FILES if name.endswith(".md")}
needs_history = pytest.mark.skipif(not PAGES, reason="needs git, and the released commit")


@needs_history
@pytest.mark.parametrize("page", [name for name, text in PAGES.items() if ">>>" in text])
def test_a_released_page_of_the_manual_gives_what_it_shows(page, tmp_path, monkeypatch):
    shutil.copytree(STORED / "format_1", tmp_path / "results")
    monkeypatch.chdir(tmp_path)
    scope = {"__name__": "__main__"}
    examples = doctest.DocTestParser().get_doctest(PAGES[page], scope, page, page, 0)
    report = []
    outcome = doctest.DocTestRunner(optionflags=doctest.ELLIPSIS).run(examples, out=report.append)
    assert outcome.attempted and not outcome.failed, "".join(report)


@needs_history
def test_each_released_name_is_there_or_has_its_upgrade_step():
    steps = " ".join(re.findall(r"`[^`]*`", (ROOT / "CHANGELOG.md").read_text("utf-8")))
    listed = []
    for section in PAGES["docs/api.md"].split("\n## ")[1:]:
        held = " ".join(re.findall(r"^It holds .*|^- `\w+`", section, re.MULTILINE))
        listed += [(section.split()[0], name) for name in re.findall(r"`(\w+)`", held)]
    gone = [
        f"{package}.{name}"
        for package, name in listed
        if not hasattr(import_module(package), name) and not re.search(rf"\b{name}\b", steps)
    ]
    assert len(listed) > 200 and not gone


@pytest.mark.parametrize("command", ["run", "compare", "export", "mark"])
def test_every_released_flag_is_still_known(command, capsys):
    with pytest.raises(SystemExit):
        cli.main([command, "--help"])
    known = set(re.findall(r"--[a-z-]+", capsys.readouterr().out))
    flags = json.loads((STORED / "flags.json").read_text("utf-8"))[command]
    assert flags and set(flags) <= known


def test_a_typo_names_only_the_package_that_lacks_it():
    with pytest.raises(AttributeError, match=r"^module 'lpakit.views' has no attribute 'slidr'$"):
        import_module("lpakit.views").slidr  # noqa: B018
