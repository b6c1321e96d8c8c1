"""Checks that run inside a lesson's kernel, after its last cell. See conftest.py at the root.

What they try on a lesson stands in tests/lessons/, in a file of the lesson's name.
"""

import ast
import gc
import json
import linecache
import re
from contextlib import contextmanager
from itertools import product
from pathlib import Path
from unittest.mock import patch
from weakref import WeakKeyDictionary

import ipywidgets as widgets
import nbformat
import numpy as np

from lpakit.errors import InputError
from lpakit.plot.layout import title_of
from lpakit.views import TrackExercise, claims, remembering
from lpakit.views.explorer import Explorer
from lpakit.views.touch import touched


def prepare():
    """Before the first cell. A cell that is run again, unchanged, keeps what it had remembered."""
    claims.strict = True
    shared = WeakKeyDictionary()
    remembering.WeakKeyDictionary = lambda: shared


def alive(kind):
    return [thing for thing in gc.get_objects() if type(thing) is kind]


def explorers():
    return alive(Explorer)


def choices(menu):
    return [option[1] if isinstance(option, tuple) else option for option in menu.options]


def extremes(control):
    """The values that a control is moved through. An upload has none."""
    if hasattr(control, "options"):
        values = choices(control)
        return values if len(values) <= 6 else [*values[:3], *values[-2:]]
    if isinstance(control, widgets.Checkbox):
        return [False, True]
    if isinstance(control, widgets.Text | widgets.Textarea):
        return [control.value + " <b>now</b>"]
    if isinstance(control, widgets.FloatLogSlider):
        return [control.base**control.min, control.base**control.max]
    return [control.min, control.max] if hasattr(control, "min") else []


def shown(explorer):
    return explorer.canvas.figure + explorer.caption.value + explorer.status.value


def words(explorer):
    return title_of(explorer.figure), explorer.caption.value


def move(explorer, **values):
    """Set controls as a reader would, but with one redraw, and return all that is then shown."""
    explorer.set(**values)
    typed = any(isinstance(value, str) and "<b>now" in value for value in values.values())
    if explorer.error and not (typed and isinstance(explorer.error, InputError)):
        raise AssertionError(f"{explorer.settings} failed at {values}") from explorer.error
    drawn = json.loads(explorer.canvas.figure)
    drawn["layout"].pop("meta", None)  # it carries the caption, and is never drawn
    html = json.dumps(drawn) + explorer.caption.value + explorer.status.value
    assert "<b>now" not in html, "typed text became markup"
    return shown(explorer)


def across(figure, axis, count):
    """The middles of `count` equal stretches of the first panel's "x" or "y" axis, rising."""
    first = [trace for trace in figure.data if trace.xaxis in (None, "x")]
    values = [value for trace in first if trace[axis] is not None for value in trace[axis]]
    layout = figure.layout[f"{axis}axis"]
    if layout.range:
        ends = np.sort(10.0 ** np.array(layout.range) if layout.type == "log" else layout.range)
    else:
        ends = np.nanpercentile(np.array(values, float), [0, 100])
    return np.linspace(*ends, 2 * count + 1)[1::2].tolist()


def try_touching(explorer, first):
    """Its function answers all over the panel, and what it asks for changes the figure."""
    figure, start, useful = explorer.figure, explorer.values, []
    for point in product(across(figure, "x", 9), across(figure, "y", 9)):
        asked = touched(explorer.on_touch, figure, *point, explorer.controls)
        for name, value in asked.items():
            if isinstance(explorer.controls[name], widgets.Dropdown):
                assert value in choices(explorer.controls[name]), f"{name} has no {value!r}"
        useful += [point] * (start | asked != start)
    assert useful, f"no click or drag changes a control at {start}"
    for point in (useful[len(useful) // 3], useful[-1], useful[0]):
        explorer.touch(*point)
        if explorer.error:
            raise AssertionError(f"touching {point} fails") from explorer.error
        if shown(explorer) != first:
            return
    raise AssertionError(f"touching changes nothing in the figure at {start}")


def sweep(explorer, dear):
    start, explorer.opening = explorer.values, words(explorer)
    first = move(explorer)
    assert explorer.wait or explorer.caption.value == explorer.opening[1], (
        f"a later cell changed {start}: {explorer.opening}"
    )
    if explorer.on_touch:
        try_touching(explorer, first)
    ends = {name: dear.get(name, extremes(control)) for name, control in explorer.controls.items()}
    for name, values in ends.items():
        seen = {
            move(explorer, **{**start, name: value}) for value in values if value != start[name]
        }
        assert seen - {first} or not values, f"{name} changes nothing at {start}"
    for end in () if explorer.needs_model or len(ends) < 2 else (0, -1):
        move(explorer, **{name: values[end] for name, values in ends.items() if values})


def sweep_controls(path, namespace):
    found, tried = explorers(), trials(path, namespace)
    dear = tried.get("SWEEP", {})
    assert all(dear.values()), "SWEEP gives a control no value to try"
    unknown = set(dear).difference(*(explorer.controls for explorer in found))
    assert not unknown, f"SWEEP names controls that no explorer has: {unknown}"
    for explorer in found:
        sweep(explorer, dear)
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
        solution = re.search(
            r"<summary>Solution</summary>.*?```python\n(.*?)```", folded, re.DOTALL
        )[1]
        scope = dict(namespace)
        for status, source in [("right", solution), ("unsolved", "")]:
            run("\n".join([*stub, source]), scope)
            verdict = eval(check, scope)
            assert verdict.status == status, f"{check} should be {status}: {verdict.message}"
        answers = [key for key in wrong if key.startswith(f"{name}__")]
        assert answers, f"no wrong answer shows that {check} can fail"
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


def explorers_of(source, namespace):
    """Run a cell, and return the explorers that it makes."""
    made, start = [], Explorer.__init__

    def noted(self, *given, **named):
        made.append(self)
        start(self, *given, **named)

    with patch.object(Explorer, "__init__", noted):
        run(source, namespace)
    return made


def careless(exercise):
    """The least usable right answer that the check accepts, as `use()` would hand it out.

    It spoils its arguments and returns lists. If it can, it also leaves torch, as `.item()` does.
    """
    right = exercise.wrapped(exercise.expected)

    def spoil(value):
        for each in value if isinstance(value, list | tuple) else ():
            spoil(each)
        if isinstance(value, np.ndarray):
            value.fill(0)
        elif hasattr(value, "detach"):
            value.detach().zero_()

    def listed(value):
        if isinstance(value, tuple | list):
            return [listed(each) for each in value]
        kept = keeps_gradient and getattr(value, "requires_grad", False)
        return value.tolist() if hasattr(value, "tolist") and not kept else value

    def answer(*arguments):
        result = listed(right(*arguments))
        spoil(arguments)
        return result

    for keeps_gradient in (False, True):  # noqa: B007, since `listed` reads it
        if super(TrackExercise, exercise).check(answer).status == "right":
            return exercise.wrapped(answer)
    raise AssertionError(f"the check of {exercise.name} refuses a right answer that is a list")


def run_again(path, namespace):
    """Any cell can be run again after the last, and on careless answers it says what it did."""
    cells = [source for source in code_cells(path) if "ModelChooser(" not in source]
    used = any(".use()" in source for source in cells)
    exercises = {id(each.expected): each for each in alive(TrackExercise) if used}
    theirs = {
        name: careless(exercises[id(value)])
        for name, value in namespace.items()
        if id(value) in exercises
    }
    openings = [getattr(explorer, "opening", None) for explorer in explorers()]

    for source in cells:
        with restored(namespace), patch.object(TrackExercise, "use", careless):
            namespace.update(theirs)
            said = [words(explorer) for explorer in explorers_of(source, namespace)]
        if used and any(each not in openings for each in said):  # chance may have changed it
            with restored(namespace):
                usual = [words(explorer) for explorer in explorers_of(source, namespace)]
            assert said == usual, f"an accepted answer turns {usual} into {said}"


def changed_cells(path, old, new, later=None):
    """The cell of the first `old`, changed, and those after it, or `later` of them."""
    cells = code_cells(path)
    index = next((index for index, source in enumerate(cells) if old in source), None)
    if index is None:
        raise LookupError(f"no cell has {old!r}")
    return [cells[index].replace(old, new, 1), *cells[index + 1 :][:later]]


def affected(cells):
    """The first cell, and the later ones that read what it defines, directly or through others."""
    changed = set()
    for source in cells:
        nodes = list(ast.walk(tree := ast.parse(source)))
        if source is cells[0] or changed & {node.id for node in nodes if type(node) is ast.Name}:
            yield source
            for statement in tree.body:
                if hasattr(statement, "name"):  # a function or a class
                    changed.add(statement.name)
                    continue
                names = (node for node in ast.walk(statement) if type(node) is ast.Name)
                changed |= {node.id for node in names if type(node.ctx) is ast.Store}


def break_formulas(path, namespace):
    """A wrong central formula fails one of the lesson's own claims."""
    breaks = trials(path, namespace).get("BREAKS", [])
    assert breaks or not is_lesson(path), "no formula is broken"
    for change in breaks:
        try:
            with restored(namespace):
                for source in changed_cells(path, *change):
                    run(source, namespace)
        except claims.FalseClaim:
            continue
        raise AssertionError(f"no claim notices {change}")


def tinker(path, namespace):
    """Each change that the lesson invites gives its figures, whichever claims it breaks."""
    for change in trials(path, namespace).get("INVITED", []):
        with restored(namespace), patch.object(claims, "strict", False):
            for source in affected(changed_cells(path, *change)):
                for explorer in explorers_of(source, namespace):
                    assert not explorer.error, f"{change} gives {explorer.error}"
