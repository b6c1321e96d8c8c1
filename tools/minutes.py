"""Write the course's times into its notebooks, without running them.

python -m tools.minutes NOTEBOOK...   updates only these, and prints where their minutes go.
python -m tools.minutes               updates all, with the tables of paths, lessons and extras.
"""

import math
import re
import sys
from collections import Counter
from pathlib import Path
from typing import Any

import nbformat

from lpakit.course.handout import COURSE, SOLUTION
from lpakit.paths import NOTEBOOKS

WORDS, CODE_LINES, FIGURE, EXERCISE, SOLUTION_LINE = 100, 10, 4, 5, 1
RULE = (
    f"Every time is an estimate by one rule: a minute for {WORDS} words or {CODE_LINES} lines of "
    f"unfolded code, {FIGURE} minutes for a figure, and for an exercise {EXERCISE} minutes plus "
    f"{SOLUTION_LINE} for each line of its solution. No class has been timed."
)
DEEPER = "## Going deeper"
NEEDS = re.compile(r"\*\*Needs:\*\* (.*?)\.\s\*\*Time:\*\* about \d+ minutes[^.\n]*")
MARK = re.compile(r"\*(Essential|Optional), about \d+ minutes\.\*")
TIMED = [path for path in COURSE if path.name[0].isdigit() or path.parent.name == "extras"]
LESSONS = {int(path.name[:2]): path for path in TIMED if path.name[0].isdigit()}
CLOSING, REFERENCE = NOTEBOOKS / "summary.md", NOTEBOOKS / "reference.md"

# A path's words, its lessons, and whether it goes past their cores. Each ends on the closing page.
PATHS: dict[str, tuple[str, list[int], bool]] = {
    "One hour": ("The puzzle, and what one step does", [0, 2], False),
    "One day": ("The three theorems, and a real model", [*range(11), 12], False),
    "Everything": ("Proofs, fine print and more experiments", list(LESSONS), True),
}


def cells_of(path: Path) -> list[Any]:
    """A notebook's cells. A Markdown page is one cell."""
    if path.suffix == ".md":
        return [nbformat.v4.new_markdown_cell(path.read_text("utf-8"))]
    return list(nbformat.read(path, as_version=4).cells)


def core(cells: list[Any]) -> list[Any]:
    """The cells before "Going deeper", or all of them if there is no such part."""
    deeper = [at for at, cell in enumerate(cells) if cell.source.startswith(DEEPER)]
    return cells[: min(deeper, default=len(cells))]


def exercise_minutes(cells: list[Any]) -> list[int]:
    """The time of each exercise, from the length of its solution."""
    solutions = [each for cell in cells for each in SOLUTION.findall(cell.source)]
    codes = [each.partition("```python\n")[2].partition("```")[0] for each in solutions]
    return [EXERCISE + SOLUTION_LINE * count_lines(code) for code in codes]


def spent(cells: list[Any]) -> Counter[str]:
    """The minutes that go on words, code, figures and exercises."""
    parts: Any = Counter(words=0, code=0, figures=0, exercises=sum(exercise_minutes(cells)))
    for cell in cells:
        if cell.cell_type == "markdown":
            prose = re.sub(r"<[^>]*>|\]\([^)]*\)", " ", SOLUTION.sub("", cell.source))
            parts["words"] += sum(bool(re.search(r"\w", word)) for word in prose.split()) / WORDS
        else:
            if not {"hide-input", "exercise"} & set(cell.metadata.get("tags", [])):
                parts["code"] += count_lines(cell.source) / CODE_LINES
            pictures = sum("image/png" in each.get("data", {}) for each in cell.outputs)
            parts["figures"] += FIGURE * pictures
    return Counter(parts)


def minutes(cells: list[Any]) -> int:
    """By the rule, and rounded up to five minutes."""
    return 5 * math.ceil(round(spent(cells).total(), 6) / 5)


def minutes_on(path_name: str) -> int:
    """The sum of the times that the path's pages state."""
    _, numbers, whole = PATHS[path_name]
    pages = [cells_of(path) for path in [*(LESSONS[number] for number in numbers), CLOSING]]
    return sum(minutes(cells if whole else core(cells)) for cells in pages)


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


def in_words(numbers: list[int]) -> str:
    """For example, "0 to 10 and 12"."""
    firsts = [number for number in numbers if number - 1 not in numbers]
    lasts = [number for number in numbers if number + 1 not in numbers]
    runs = zip(firsts, lasts, strict=True)
    return " and ".join(
        f"{first} to {last}" if last > first else f"{first}" for first, last in runs
    )


def table_of_paths() -> str:
    rows = ["| path | what you get | lessons | time, with exercises |", "|---|---|---|---|"]
    for name, (covers, numbers, whole) in PATHS.items():
        lessons = f"{'all' if whole else 'the cores'} of {in_words(numbers)}"
        rows.append(f"| **{name}** | {covers} | {lessons} | {in_hours(minutes_on(name))} |")
    return "\n".join(rows)


def link_and_needs(path: Path) -> str:
    """The first two columns of a notebook's row."""
    title = cells_of(path)[0].source.partition("\n")[0].lstrip("# ").removeprefix("Extra: ")
    needed = ", ".join(map(str, sorted(needs(path))))
    return f"| [{title}]({path.relative_to(NOTEBOOKS).as_posix()}) | {needed}"


def table_of_lessons() -> str:
    rows = ["| lesson | needs lessons | minutes for the core | in all |", "|---|---|---|---|"]
    for path in LESSONS.values():
        cells = cells_of(path)
        rows.append(f"{link_and_needs(path)} | {minutes(core(cells))} | {minutes(cells)} |")
    return "\n".join([*rows, "", RULE])


def table_of_extras() -> str:
    rows = ["| extra | needs lessons | minutes |", "|---|---|---|"]
    for path in sorted({*TIMED} - {*LESSONS.values()}, key=lambda path: (max(needs(path)), path)):
        rows.append(f"{link_and_needs(path)} | {minutes(cells_of(path))} |")
    return "\n".join(rows)


def updated_reference() -> str:
    """The reference page, with new tables between its marks."""
    text = REFERENCE.read_text("utf-8")
    for name, table in {"lessons": table_of_lessons(), "extras": table_of_extras()}.items():
        marked = rf"(<!-- {name} -->\n).*?(<!-- end -->)"
        text = re.sub(marked, rf"\1\n{table}\n\n\2", text, flags=re.DOTALL)
    return text


def updated(path: Path) -> Any:
    """The notebook, with the times that the rule gives."""
    notebook = nbformat.read(path, as_version=4)
    cells = notebook.cells
    has_core = len(core(cells)) < len(cells)
    first = cells[0]
    for _ in range(2):  # twice, since the words of this line count too
        time = f"{minutes(core(cells))} minutes"
        time += f" for the core, and {minutes(cells)} in all" if has_core else ""
        first.source = NEEDS.sub(rf"**Needs:** \1. **Time:** about {time}", first.source)
    for at, cell in enumerate(cells):
        if MARK.search(cell.source):  # its exercise is the one with the next solution
            own = exercise_minutes(cells[at + 1 :])[0]
            cell.source = MARK.sub(rf"*\1, about {own} minutes.*", cell.source)
        if "paths" in cell.metadata.get("tags", []):
            cell.source = table_of_paths()
    return notebook


def account(cells: list[Any]) -> str:
    parts = ", ".join(f"{name} {count:.1f}" for name, count in spent(cells).items())
    return f"{minutes(cells)} minutes ({spent(cells).total():.1f}: {parts})"


if __name__ == "__main__":
    given = [Path(name) for name in sys.argv[1:]]
    for each in given or [*TIMED, LESSONS[0]]:  # lesson 0 again, since its table sums the others
        if each.suffix == ".ipynb":
            nbformat.write(updated(each), each)
        print(f"{each.name}\n  core  {account(core(cells_of(each)))}")
        print(f"  whole {account(cells_of(each))}")
    if not given:
        REFERENCE.write_text(updated_reference(), "utf-8")
        print({name: minutes_on(name) for name in PATHS})
