"""Write docs/api.md from the declared names and their docstrings: python -m tools.api"""

import importlib
import inspect
import re
from collections.abc import Iterator
from typing import Any

from lpakit.paths import NOTEBOOKS

ROOT = NOTEBOOKS.parent
PAGE = ROOT / "docs" / "api.md"
OPENING = """# API

This page lists every public name with its arguments. `import lpakit` reaches all of them, and
`help(name)` says more about each.
"""
COLOURS = ["BLUE", "FAINT", "GREEN", "GREY", "ORANGE", "PINK", "SKY", "VERMILION"]
# A constant has no docstring.
CONSTANTS = dict.fromkeys(COLOURS, "A colour of the kit's figures.") | {
    "CAST": "The names of the people in the lessons' examples.",
    "CONTROLS": "The controls that `add_controls` builds, by name.",
    "DATA": "The folder of the built-in facts and the stored tables.",
    "EDITORS": "The three editors that lesson 11 compares, by name.",
    "HYPOTHESES": "The names of the hypotheses of Theorem 3.",
    "MODELS": "The models that the lessons offer, with their sizes.",
    "PAPER_MEANS": "The mean cosine that the paper reports for each of its models.",
    "SHOULD": "What logic asks of each kind of query when a fact is taught.",
    "SMALL": "The name of the default model, SmolLM2-135M-Instruct.",
}


def summary(thing: Any) -> str:
    """The first sentence of a docstring."""
    paragraph = (inspect.getdoc(thing) or "").partition("\n\n")[0].partition(">>>")[0]
    sentence = re.split(r"(?<=[a-z`)]\.) (?=[A-Z`])", " ".join(paragraph.split()))[0]
    assert sentence, f"{thing} has no docstring"
    return sentence


def signature(thing: Any) -> str:
    """The arguments without their types. A default that has no short spelling is shown as …"""
    if inspect.ismodule(thing) or (inspect.isclass(thing) and issubclass(thing, BaseException)):
        return ""
    shown = []
    for each in inspect.signature(thing).parameters.values():
        if each.name != "self" and not each.name.startswith("_"):
            plain = isinstance(each.default, str | int | float | tuple | None)
            short = each.default is each.empty or (plain and len(repr(each.default)) < 30)
            shown.append(
                each.replace(annotation=each.empty, default=each.default if short else ...)
            )
    return str(inspect.Signature(shown)).replace("=Ellipsis", "=…")


def lines(package: str, homes: dict[int, str]) -> Iterator[str]:
    """A line for each name. `homes` says where each thing has been described already."""
    module = importlib.import_module(package)
    for name in module.__all__:
        thing = getattr(module, name)
        if not (callable(thing) or inspect.ismodule(thing)):
            yield f"- `{name}`: {CONSTANTS[name]}"
        elif id(thing) in homes:
            yield f"- `{name}`: The same as `{homes[id(thing)]}`."
        else:
            homes[id(thing)] = f"{package}.{name}"
            yield f"- `{name}{signature(thing)}`: {summary(thing)}"
            for method, function in vars(thing).items() if inspect.isclass(thing) else []:
                if inspect.isfunction(function) and function.__doc__ and method[0] != "_":
                    yield f"  - `.{method}{signature(function)}`: {summary(function)}"


def page() -> str:
    folders = [path.parent.name for path in ROOT.glob("lpakit/[a-z]*/__init__.py")]
    homes: dict[int, str] = {}
    parts = [OPENING]
    packages = ["lpakit", *(f"lpakit.{name}" for name in sorted([*folders, "editors"]))]
    # All are imported first, since importing lpakit.editors changes what that name stands for.
    for package, module in {name: importlib.import_module(name) for name in packages}.items():
        if hasattr(module, "__all__"):
            listed = "\n".join(lines(package, homes))
            parts.append(f"## {package}\n\n{summary(module)}\n\n{listed}\n")
    return "\n".join(parts)


if __name__ == "__main__":
    PAGE.write_text(page(), encoding="utf-8")
