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

from tools import api

ROOT = Path(__file__).parent.parent
PROJECT = tomllib.loads((ROOT / "pyproject.toml").read_text("utf-8"))["project"]
PIP_NAMES = {"pytorch": "torch", "pytorch-cpu": "torch", "nbconvert-core": "nbconvert"}
# A folder may import only those before it.
LAYERS = [
    "algebra",
    "facts",
    "models",
    "gradients",
    "toys",
    "editing",
    "signed",
    "evaluation",
    "studies",
    "runs",
    "plot",
    "reports",
    "views",
    "exercises",
    "course",
]


def ranges(lines):
    return {PIP_NAMES.get(each.name, each.name): each.specifier for each in map(Requirement, lines)}


@pytest.mark.parametrize("path", ["environment.yml", "binder/environment.yml"])
def test_conda_gets_the_projects_ranges_from_conda_forge(path):
    environment = yaml.safe_load((ROOT / path).read_text("utf-8"))
    python, *listed = (
        line for line in environment["dependencies"] if isinstance(line, str) and line != "pip"
    )
    assert re.fullmatch(r"python=3\.\d+", python) and environment["channels"] == [
        "conda-forge",
        "nodefaults",
    ]
    assert ranges(listed) == ranges(
        PROJECT["dependencies"] + PROJECT["optional-dependencies"]["lab"]
    )


def test_installing_on_colab_would_replace_only_peft_and_bring_no_jupyterlab():
    lines = (ROOT / "tests" / "colab.txt").read_text("utf-8").splitlines()
    colab = dict(line.split("==") for line in lines if not line.startswith("#"))
    wanted = ranges(PROJECT["dependencies"])
    assert wanted.keys() - colab.keys() == {"papermill", "submitit"}
    replaced = [name for name in wanted.keys() & colab.keys() if colab[name] not in wanted[name]]
    assert replaced == ["peft"]


def test_every_dependency_has_a_tested_version_in_its_range():
    lines = (ROOT / "constraints.txt").read_text("utf-8").splitlines()
    pins = dict(line.split("==") for line in lines if not line.startswith("#"))
    for group in [PROJECT["dependencies"], *PROJECT["optional-dependencies"].values()]:
        for name, allowed in ranges(group).items():
            assert pins[name] in allowed, name


def test_the_api_page_is_what_the_docstrings_say():
    assert api.PAGE.read_text("utf-8") == api.page(), "run python -m tools.api"


def test_every_folder_has_a_place_among_the_layers():
    assert {path.parent.name for path in ROOT.glob("lpakit/*/__init__.py")} == set(LAYERS)


@pytest.mark.parametrize("part", LAYERS)
def test_imports_run_one_way(part):
    imported = set()
    for path in (ROOT / "lpakit" / part).rglob("*.py"):
        for node in ast.walk(ast.parse(path.read_text("utf-8"))):
            if isinstance(node, ast.Import | ast.ImportFrom):
                names = [
                    f"{getattr(node, 'module', '')}.{alias.name}".lstrip(".")
                    for alias in node.names
                ]
                imported |= {name.split(".")[1] for name in names if name.startswith("lpakit.")}
    assert imported and not imported & {*LAYERS[LAYERS.index(part) + 1 :], "cli"}
    assert part not in ("algebra", "facts", "plot") or imported & set(LAYERS) <= {part}


def test_importing_the_package_reaches_every_folder():
    program = "import lpakit; lpakit.facts.sentence; lpakit.editing.applied; lpakit.views.slider"
    subprocess.run([sys.executable, "-c", program], check=True)


def test_the_package_the_algebra_and_the_facts_load_no_torch():
    program = "import sys, lpakit.cli; lpakit.check_slp; lpakit.load_pairs()"
    program += "; sys.exit('torch' in sys.modules)"
    assert subprocess.run([sys.executable, "-c", program]).returncode == 0
