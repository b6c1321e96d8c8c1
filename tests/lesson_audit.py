"""Checks that run inside a lesson's kernel, after its last cell. See conftest.py at the root."""

import ast
import gc
import re
from pathlib import Path

import ipywidgets as widgets
import nbformat

from lpakit.views.explorer import Explorer


def explorers():
    return [thing for thing in gc.get_objects() if type(thing) is Explorer]


def extremes(control):
    """The values that a control is moved through."""
    if hasattr(control, "options"):
        return [option[1] if isinstance(option, tuple) else option for option in control.options]
    if isinstance(control, widgets.Checkbox):
        return [False, True]
    if isinstance(control, widgets.Text | widgets.Textarea):
        return [control.value + " <b>now</b>"]
    if isinstance(control, widgets.FloatLogSlider):
        return [control.base**control.min, control.base**control.max]
    return [control.min, control.max]


def move(explorer, **values):
    """Set controls as a reader would, and return the figure that is then drawn."""
    changed = any(explorer.controls[name].value != value for name, value in values.items())
    for name, value in values.items():
        explorer.controls[name].value = value
    if explorer.button and changed:
        explorer.button.click()
    if explorer.error:
        raise AssertionError(f"{explorer.draw} failed at {values}") from explorer.error
    return explorer.canvas.figure


def sweep(explorer):
    start = {name: control.value for name, control in explorer.controls.items()}
    first = move(explorer)
    for name, control in explorer.controls.items():
        assert control.description, f"{name} of {explorer.draw} has no label"
        values = [value for value in extremes(control) if value != start[name]]
        figures = {move(explorer, **{**start, name: value}) for value in values}
        assert figures - {first}, f"{name} changes nothing in {explorer.draw}"
    for end in (0, -1):
        move(explorer, **{name: extremes(control)[end] for name, control in explorer.controls.items()})


def sweep_controls(path, namespace):
    found = explorers()
    assert len(found) >= (1 if Path(path).name.startswith("00") else 2), "too few explorers"
    for explorer in found:
        sweep(explorer)


def try_exercises(path, namespace):
    """The stub is unsolved, the folded solution is right, and the answer in wrong_answers/ is wrong."""
    cells = nbformat.read(path, as_version=4).cells
    tagged = [index for index, cell in enumerate(cells) if "exercise" in cell.metadata.get("tags", [])]
    assert len(tagged) >= (0 if Path(path).name.startswith("00") else 2), "too few exercises"
    for index in tagged:
        *stub, check = map(ast.unparse, ast.parse(cells[index].source).body)
        folded = cells[index + 1].source
        assert "<summary>Hint</summary>" in folded, f"{check} has no hint"
        solution = re.search(r"<summary>Solution</summary>.*?```python\n(.*?)```", folded, re.DOTALL)[1]
        wrong = (Path(__file__).parent / "wrong_answers" / f"{Path(path).stem}.py").read_text(
            encoding="utf-8"
        )
        for status, source in [("unsolved", ""), ("right", solution), ("wrong", wrong)]:
            scope = dict(namespace)
            exec("\n".join([*stub, source]), scope)
            verdict = eval(check, scope)
            assert verdict.status == status, f"{check} should be {status}: {verdict.message}"
            assert "raised" not in verdict.message, f"a plausible wrong answer runs: {verdict.message}"
