"""The ways to install agree with each other, and imports run one way."""

import ast
import re
import subprocess
import sys
import tomllib
from pathlib import Path

import pytest
import yaml
from packaging.requirements import Requirement

ROOT = Path(__file__).parent.parent
PROJECT = tomllib.loads((ROOT / "pyproject.toml").read_text("utf-8"))["project"]
PIP_NAMES = {"pytorch": "torch", "pytorch-cpu": "torch", "nbconvert-core": "nbconvert"}
MAY_IMPORT = {
    "algebra": set(),
    "facts": set(),
    "gradients": {"algebra"},
    "editing": {"facts", "gradients"},
    "studies": {"algebra", "facts", "gradients", "editing"},
    "runs": {"facts", "gradients", "editing", "studies"},
    "plot": set(),
    "views": {"algebra", "facts", "gradients", "editing", "studies", "runs", "plot", "exercises"},
    "exercises": {"algebra", "facts", "gradients", "editing", "studies", "plot", "views"},
}


def ranges(lines):
    return {PIP_NAMES.get(each.name, each.name): each.specifier for each in map(Requirement, lines)}


@pytest.mark.parametrize("path", ["environment.yml", "binder/environment.yml"])
def test_conda_gets_the_projects_ranges_from_conda_forge(path):
    environment = yaml.safe_load((ROOT / path).read_text("utf-8"))
    python, *listed = (
        line for line in environment["dependencies"] if isinstance(line, str) and line != "pip"
    )
    assert re.fullmatch(r"python=3\.\d+", python) and environment["channels"] == ["conda-forge", "nodefaults"]
    assert ranges(listed) == ranges(PROJECT["dependencies"])


def test_every_dependency_has_a_tested_version_in_its_range():
    lines = (ROOT / "constraints.txt").read_text("utf-8").splitlines()
    pins = dict(line.split("==") for line in lines if not line.startswith("#"))
    for group in [PROJECT["dependencies"], *PROJECT["optional-dependencies"].values()]:
        for name, allowed in ranges(group).items():
            assert pins[name] in allowed, name


@pytest.mark.parametrize("part", MAY_IMPORT)
def test_imports_run_one_way(part):
    imported = set()
    for path in (ROOT / "lpakit" / part).rglob("*.py"):
        if (
            path == ROOT / "lpakit" / "gradients" / "edits.py"
        ):  # only a released path to names that have moved
            continue
        for node in ast.walk(ast.parse(path.read_text("utf-8"))):
            if isinstance(node, ast.Import | ast.ImportFrom):
                names = [f"{getattr(node, 'module', '')}.{alias.name}".lstrip(".") for alias in node.names]
                imported |= {name.split(".")[1] for name in names if name.startswith("lpakit.")}
    assert imported and imported & {*MAY_IMPORT, "cli"} <= {part, *MAY_IMPORT[part]}


def test_the_package_the_algebra_and_the_facts_load_no_torch():
    program = (
        "import sys, lpakit.cli; lpakit.check_slp; lpakit.load_pairs(); sys.exit('torch' in sys.modules)"
    )
    assert subprocess.run([sys.executable, "-c", program]).returncode == 0
