"""Checks that run inside a lesson's kernel, after its last cell. See conftest.py at the root.

What they try on a lesson stands in tests/lessons/, in a file of the lesson's name.
"""

import ast
import gc
import linecache
import re
from contextlib import contextmanager
from pathlib import Path
from unittest.mock import patch

import ipywidgets as widgets
import nbformat

from lpakit.views import claims
from lpakit.views.explorer import Explorer


def explorers():
    return [thing for thing in gc.get_objects() if type(thing) is Explorer]


def extremes(control):
    """The values that a control is moved through. An upload has none."""
    if hasattr(control, "options"):
        values = [option[1] if isinstance(option, tuple) else option for option in control.options]
        return values if len(values) <= 6 else [*values[:3], *values[-2:]]
    if isinstance(control, widgets.Checkbox):
        return [False, True]
    if isinstance(control, widgets.Text | widgets.Textarea):
        return [control.value + " <b>now</b>"]
    if isinstance(control, widgets.FloatLogSlider):
        return [control.base**control.min, control.base**control.max]
    return [control.min, control.max] if hasattr(control, "min") else []


def move(explorer, **values):
    """Set controls as a reader would, but with one redraw, and return all that is then shown."""
    explorer.set(**values)
    typed = any(isinstance(value, str) and "<b>now" in value for value in values.values())
    if explorer.error and not (typed and type(explorer.error).__name__ == "InputError"):
        raise AssertionError(f"{explorer.settings} failed at {values}") from explorer.error
    return explorer.canvas.figure + explorer.caption.value + explorer.status.value


def sweep(explorer, dear):
    start = {name: control.value for name, control in explorer.controls.items()}
    before = explorer.caption.value
    first = move(explorer)
    assert explorer.wait or explorer.caption.value == before, (
        f"a later cell changed {start}: {before}"
    )
    assert all(dear.values()), "SWEEP gives a control no value to try"
    ends = {name: dear.get(name, extremes(control)) for name, control in explorer.controls.items()}
    for name, values in ends.items():
        assert explorer.controls[name].description, f"{name} has no label"
        shown = {
            move(explorer, **{**start, name: value}) for value in values if value != start[name]
        }
        assert shown - {first} or not values, f"{name} changes nothing at {start}"
    for end in () if explorer.needs_model or len(ends) < 2 else (0, -1):
        move(explorer, **{name: values[end] for name, values in ends.items() if values})


def sweep_controls(path, namespace):
    found = explorers()
    tried = trials(path, namespace)
    for explorer in found:
        sweep(explorer, tried.get("SWEEP", {}))
    if "try_as_a_reader" in tried:
        tried["try_as_a_reader"](found)


def trials(path, namespace):
    """The lesson's file in tests/lessons, run beside the notebook's own names."""
    scope = dict(namespace)
    file = Path(__file__).parent / "lessons" / f"{Path(path).stem}.py"
    exec(compile(file.read_text("utf-8"), file, "exec"), scope)
    return scope


def run(source, scope):
    """As a kernel would, so that `inspect` finds the source."""
    name = f"<cell {hash(source)}>"
    linecache.cache[name] = (len(source), None, source.splitlines(keepends=True), name)
    exec(compile(source, name, "exec"), scope)


def code_cells(path):
    return [
        cell.source for cell in nbformat.read(path, as_version=4).cells if cell.cell_type == "code"
    ]


def try_exercises(path, namespace):
    """The stub is unsolved, the folded solution is right, and the likely answers are refused."""
    cells, wrong = nbformat.read(path, as_version=4).cells, trials(path, namespace)
    tagged = [
        index for index, cell in enumerate(cells) if "exercise" in cell.metadata.get("tags", [])
    ]
    for index in tagged:
        *stub, check = map(ast.unparse, ast.parse(cells[index].source).body)
        name, folded = re.search(r"\.check\((\w+)\)", check)[1], cells[index + 1].source
        assert "<summary>Hint</summary>" in folded, f"{check} has no hint"
        solution = re.search(
            r"<summary>Solution</summary>.*?```python\n(.*?)```", folded, re.DOTALL
        )[1]
        scope = dict(namespace)
        for status, source in [("right", solution), ("unsolved", "")]:
            run("\n".join([*stub, source]), scope)
            verdict = eval(check, scope)
            assert verdict.status == status, f"{check} should be {status}: {verdict.message}"
        answers = [key for key in wrong if key.startswith(f"{name}__")]
        assert len(answers) >= 3, f"{name} needs three wrong answers"
        for key in answers:
            verdict = eval(check, scope | {name: wrong[key]})
            assert verdict.status == "wrong", f"{key} is accepted"
            assert "raised" not in verdict.message, (
                f"a plausible wrong answer runs: {verdict.message}"
            )


def is_lesson(path):
    return "01" <= Path(path).name[:2] <= "99"


@contextmanager
def restored(namespace):
    before = dict(namespace)
    try:
        yield
    finally:
        namespace.clear()
        namespace.update(before)


def run_again(path, namespace):
    """Any cell can be run again after the last. Loading the model again would only cost time."""
    for source in code_cells(path):
        if "ModelChooser(" not in source:
            with restored(namespace):
                run(source, namespace)


def run_changed(path, namespace, old, new, later=None):
    """Change the first `old`, and run its cell and those after it, or `later` of them."""
    cells = code_cells(path)
    index = next((index for index, source in enumerate(cells) if old in source), None)
    if index is None:
        raise LookupError(f"no cell has {old!r}")
    with restored(namespace):
        for source in [cells[index].replace(old, new, 1), *cells[index + 1 :][:later]]:
            run(source, namespace)


def break_formulas(path, namespace):
    """A wrong central formula fails one of the lesson's own claims."""
    breaks = trials(path, namespace).get("BREAKS", [])
    assert breaks or not is_lesson(path), "no formula is broken"
    for change in breaks:
        try:
            run_changed(path, namespace, *change)
        except claims.FalseClaim:
            continue
        raise AssertionError(f"no claim notices {change}")


def tinker(path, namespace):
    """Each change that the lesson invites gives its figures, whichever claims it breaks."""
    invited = trials(path, namespace).get("INVITED", [])
    if Path(path).name[0].isdigit():
        left = unedited(path, invited)
        assert not left, f"INVITED has no harmless edit of {left}"
    with patch.object(claims, "strict", False):
        for change in invited:
            known = explorers()
            run_changed(path, namespace, *change)
            for explorer in explorers():
                assert explorer in known or not explorer.error, f"{change} gives {explorer.error}"


def unedited(path, invited):
    """The functions that a lesson defines and hands to an explorer, and that no change edits."""
    cells = code_cells(path)
    edited, defined, explored = set(), set(), set()
    for old, *_ in invited:
        source = next(source for source in cells if old in source)
        line = source[: source.index(old)].count("\n") + 1
        last = line + old.count("\n")
        for node in ast.parse(source).body:
            if (
                isinstance(node, ast.FunctionDef)
                and node.lineno <= last
                and line <= node.end_lineno
            ):
                edited.add(node.name)
    for node in (node for source in cells for node in ast.walk(ast.parse(source))):
        if isinstance(node, ast.FunctionDef):
            defined.add(node.name)
        if isinstance(node, ast.Call) and re.search(r"\b(explore|live)$", ast.unparse(node.func)):
            explored.add(ast.unparse(node.args[0]))
    return sorted(explored & defined - edited)
