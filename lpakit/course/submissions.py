"""Who handed in what: from a folder or a zip to its files, each with its student and its lesson."""

import json
import os
import re
import tempfile
import zipfile
from collections.abc import Iterator
from contextlib import suppress
from functools import cache
from pathlib import Path
from typing import NamedTuple

from lpakit.course.handout import COURSE
from lpakit.errors import InputError

# The first pattern that fits a file's path gives its student, its attempt and its own name.
# Canvas has no folders. Within a student's own, hw_1_20261234_final.ipynb is just a file's name.
LAYOUTS = {
    "Canvas": r"([^/_A-Z]+_(?:LATE_)?\d+)_(\d{4,})_(.+)",
    "Blackboard": r"(?:.*/)?[^/_]+_([^/]+)_attempt_([\d-]{19})_?(.+)",
    "Moodle": r"(?:.*/)?([^/]+_\d+)_assignsubmission_()[a-z]+_?/?(.+)",
    "a folder each": r"([^/]+)()/(.+)",
    "name first": rf"(.+?)()[_ -]+((?:{'|'.join(lesson.stem for lesson in COURSE)}).*)",
    "nobody's": r"(?s)()()(.*)",
}
# What programs leave in a folder, and what marking itself writes.
IGNORED = re.compile(r"\..*|__MACOSX|__pycache__|.*\.feedback|.*\.unfinished\.csv")
ALIKE = 10  # lines that a notebook must share with a lesson. One exercise's name counts as many.

Cells = list[tuple[str, str]]  # each cell's type and text


class File(NamedTuple):
    """`place` is a file's path among all that was handed in, and `name` its student's for it."""

    student: str
    attempt: str
    name: str
    place: str
    path: Path
    cells: Cells
    lesson: Path | None


def cells_of(path: Path) -> Cells:
    """A notebook's cells. Any other file has none."""
    try:
        cells = json.loads(path.read_bytes())["cells"]
        return [(cell["cell_type"], "".join(cell["source"])) for cell in cells]
    except (OSError, ValueError, LookupError, TypeError):
        return []


@cache
def exercises(lesson: Path) -> dict[str, str]:
    """For each function that a lesson asks for, its exercise, such as "track.gradient"."""
    code = "\n".join(text for kind, text in cells_of(lesson) if kind == "code")
    return {function: name for name, function in re.findall(r"(?m)^(\S+)\.check\((\w+)\)", code)}


def _lines(cells: Cells) -> set[str]:
    return {line for _, text in cells for line in text.splitlines()}


def _lesson_of(cells: Cells, course: dict[Path, set[str]]) -> Path | None:
    lines = _lines(cells)
    defined = set(re.findall(r"def (\w+)", "\n".join(lines)))
    likeness = {
        lesson: len(lines & own) + ALIKE * len(defined.intersection(exercises(lesson)))
        for lesson, own in course.items()
    }
    likest = max(likeness, key=likeness.__getitem__)
    return likest if likeness[likest] >= ALIKE else None


def _unpacked(path: Path, place: str, scratch: str) -> Iterator[tuple[str, Path]]:
    """Every file at or below a path, with its place. A zip counts as a folder."""
    if path.suffix.lower() == ".zip":
        with suppress(Exception), zipfile.ZipFile(path) as archive:  # a damaged one stays a file
            folder = tempfile.mkdtemp(dir=scratch)
            archive.extractall(folder)
            path, place = Path(folder), place[:-4]
    if not path.is_dir():
        yield os.fsencode(place[1:]).decode(errors="backslashreplace"), path
        return
    for child in sorted(path.iterdir()):
        if not IGNORED.fullmatch(child.name):
            yield from _unpacked(child, f"{place}/{child.name}", scratch)


def _owner(place: str) -> tuple[str, str, str]:
    """A path's student, attempt and name. Later attempts sort after earlier ones."""
    matches = (re.fullmatch(pattern, place) for pattern in LAYOUTS.values())
    student, attempt, name = next(filter(None, matches)).groups()
    return student.replace("_LATE_", "_"), attempt.zfill(20), name


def handed_in(folder: Path, scratch: str) -> list[File]:
    """Every file in a folder or a zip. It is an error if a lesson's student cannot be told."""
    paths = dict(_unpacked(folder, "", scratch))
    course = {lesson: _lines(cells_of(lesson)) for lesson in COURSE}
    cells = {place: cells_of(path) for place, path in paths.items()}
    lessons = {place: _lesson_of(cells[place], course) for place in paths}
    places = list(filter(lessons.get, paths))
    if not any(exercises(lesson) for lesson in lessons.values() if lesson):
        raise InputError(f"{folder} has no lesson with exercises, such as ann/{COURSE[1].name}.")
    # Folders that hold all the work, such as "Sheet 1/Submissions", are above the students'.
    top = os.path.commonprefix(places).rpartition("/")[0] + "/"
    students = {_owner(place.removeprefix(top))[0] for place in places}
    if "" in students or len(students) == 1:
        top = ""
    files = [
        File(*_owner(place.removeprefix(top)), place, path, cells[place], lessons[place])
        for place, path in paths.items()
    ]
    _require_students([file for file in files if file.lesson])
    return files


def _require_students(works: list[File]) -> None:
    """Two copies of a lesson, as in a/01_x.ipynb and b/01_x.ipynb, may be two students' work."""
    owners: dict[tuple, str] = {}
    for student, attempt, name, place, *_, lesson in works:
        if not student:
            raise InputError(
                f"It is unclear whose {place} is. Put it into a folder with the student's name, "
                "or move it away."
            )
        owner = name.rpartition("/")[0] or _owner(name)[0]
        if owner and owners.setdefault((student, attempt, lesson), owner) != owner:
            raise InputError(
                f"{student} has one lesson under several names, such as {place}. If those are "
                "different students, give the folder that holds just them. If not, remove one."
            )
