"""Write the course's times into its notebooks, without running them: python -m tools.minutes

Lesson 0 states the rule. This also fills in that lesson's tables of paths, lessons and extras.
"""

import math
import re
from pathlib import Path
from typing import Any

import nbformat

from lpakit.course.teaching import COURSE, SOLUTION

WORDS, CODE_LINES, FIGURE, EXERCISE, SOLUTION_LINE = 100, 10, 4, 5, 1
RULE = (
    f"Every time is an estimate by one rule: a minute for {WORDS} words or {CODE_LINES} lines of "
    f"unfolded code, {FIGURE} minutes for a figure, and for an exercise {EXERCISE} minutes plus "
    f"{SOLUTION_LINE} for each line of its solution. No class has been timed."
)
NEEDS = re.compile(r"\*\*Needs:\*\* (.*?)\. \*\*Time:\*\* about (\d+) minutes")
TIMED = [path for path in COURSE if path.name[0].isdigit() or path.parent.name == "extras"]
LESSONS = {int(path.name[:2]): path for path in TIMED if path.name[0].isdigit()}

# A path's words, and for each of its lessons the last section that it takes, or None for all.
PATHS: dict[str, tuple[str, dict[int, int | None]]] = {
    "One hour": ("The puzzle, the paper's answer, and what one step does", {0: 2, 2: 2}),
    "One day": ("The paper", {**dict.fromkeys(range(8)), 8: 5}),
    "Everything": ("The paper, and the kit's own experiments", dict.fromkeys(LESSONS)),
}


def cells_of(path: Path, last_section: int | None = None) -> list[Any]:
    """A notebook's cells, up to the end of one of its numbered sections."""
    cells = []
    for cell in nbformat.read(path, as_version=4).cells:
        cells.append(cell)
        if last_section and cell.cell_type == "markdown":
            following = re.search(rf"^## {last_section + 1}\. ", cell.source, re.MULTILINE)
            if following:
                cell.source = cell.source[: following.start()]
                return cells
    assert not last_section, f"{path.name} has no section after {last_section}"
    return cells


def cells_on(path_name: str) -> list[Any]:
    parts = PATHS[path_name][1].items()
    return [cell for number, last in parts for cell in cells_of(LESSONS[number], last)]


def minutes(cells: list[Any], exercises: bool = True) -> int:
    """By the rule, and rounded up to five minutes."""
    total = 0.0
    for cell in cells:
        tags = cell.metadata.get("tags", [])
        if cell.cell_type == "markdown":
            for solution in SOLUTION.findall(cell.source) if exercises else []:
                code = solution.partition("```python\n")[2].partition("```")[0]
                total += EXERCISE + SOLUTION_LINE * count_lines(code)
            prose = re.sub(r"<[^>]*>|\]\([^)]*\)", " ", SOLUTION.sub("", cell.source))
            total += sum(bool(re.search(r"\w", word)) for word in prose.split()) / WORDS
        else:
            if not {"hide-input", "exercise"} & set(tags):
                total += count_lines(cell.source) / CODE_LINES
            total += FIGURE * sum("image/png" in each.get("data", {}) for each in cell.outputs)
    return 5 * math.ceil(total / 5)


def count_lines(code: str) -> int:
    return sum(bool(line.strip()) for line in code.splitlines())


def needs(path: Path) -> set[int]:
    """The lessons that a notebook's first cell names, as in "lessons 2 and 7" or "3 to 6"."""
    stated = NEEDS.search(cells_of(path)[0].source)
    assert stated, f"{path.name} does not say what it needs"
    words = re.sub(r"\]\([^)]*\)", "", stated[1])
    spans = re.findall(r"(\d+)(?: to (\d+))?", words)
    return {each for first, last in spans for each in range(int(first), int(last or first) + 1)}


def in_hours(count: int) -> str:
    return f"{count} minutes" if count < 120 else f"{math.ceil(count / 30) / 2:g} hours"


def table_of_paths() -> str:
    rows = ["| path | what it covers | lessons | without the exercises | with them |"]
    rows.append("|---|---|---|---|---|")
    for name, (covers, parts) in PATHS.items():
        whole = [number for number, section in parts.items() if not section]
        listed = [f"{whole[0]} to {whole[-1]}"] if whole else []
        listed += [f"{number} up to the end of §{last}" for number, last in parts.items() if last]
        times = [minutes(cells_on(name), exercises) for exercises in (False, True)]
        row = [f"**{name}**", covers, ", and ".join(listed), *map(in_hours, times)]
        rows.append(f"| {' | '.join(row)} |")
    return "\n".join([*rows, "", RULE])


def needs_and_minutes(path: Path) -> str:
    """The last two columns of a notebook's row."""
    needed = ", ".join(map(str, sorted(needs(path))))
    return f"{needed} | {minutes(cells_of(path))} |"


def table_of_extras() -> str:
    rows = ["| extra | needs lessons | minutes |", "|---|---|---|"]
    for path in sorted({*TIMED} - {*LESSONS.values()}, key=lambda path: (max(needs(path)), path)):
        title = cells_of(path)[0].source.partition("\n")[0].lstrip("# ").removeprefix("Extra: ")
        rows.append(f"| [{title}](extras/{path.name}) | {needs_and_minutes(path)}")
    return "\n".join(rows)


def updated(path: Path) -> Any:
    """The notebook, with the times that the rule gives."""
    notebook = nbformat.read(path, as_version=4)
    first = notebook.cells[0]
    time = rf"**Needs:** \1. **Time:** about {minutes(notebook.cells)} minutes"
    first.source = NEEDS.sub(time, first.source)
    for cell in notebook.cells:
        tags = cell.metadata.get("tags", [])
        if "paths" in tags:
            cell.source = table_of_paths()
        if "extras" in tags:
            cell.source = table_of_extras()
        for lesson in LESSONS.values() if "lessons" in tags else []:
            row = rf"(\({lesson.name}\) \|[^|]*\|).*"  # its link and its question stay
            cell.source = re.sub(row, rf"\1 {needs_and_minutes(lesson)}", cell.source)
    return notebook


if __name__ == "__main__":
    for each in [*TIMED, LESSONS[0]]:  # lesson 0 again, since its tables count among its words
        nbformat.write(updated(each), each)
