"""`lpakit mark`: a row of marks for each student, with the reason for every 0."""

import hashlib
import shutil
import sys
import tempfile
from contextlib import suppress
from itertools import count
from pathlib import Path
from typing import Any

import pandas as pd

from lpakit.arguments import whole_number
from lpakit.course.checking import RIGHT, verdict
from lpakit.course.handout import COURSE
from lpakit.course.submissions import File, exercises, handed_in
from lpakit.errors import InputError, notice
from lpakit.files import write_whole
from lpakit.spreadsheet import to_csv

NOBODY = "(no student)"


def mark(folder: Path, out: Path = Path("marks.csv"), timeout: int = 60) -> Path:
    """Mark each exercise 0 or 1, and write a new table and a note for each student.

    Until all are marked, the rows so far lie in an unfinished table, from which a call goes on.
    """
    whole_number("timeout", timeout)
    if out.is_dir():
        out /= "marks.csv"
    if out.suffix.lower() != ".csv":
        raise InputError(f"The marks are a CSV file, so --out must end in .csv, unlike {out}.")
    with tempfile.TemporaryDirectory(ignore_cleanup_errors=True) as scratch:
        files = handed_in(folder, scratch)
        lessons = [each for each in COURSE if any(file.lesson == each for file in files)]
        work = ascii([timeout, *((file.place, file.cells) for file in files)])
        draft = out.with_suffix(f".{hashlib.sha256(work.encode()).hexdigest()[:8]}.unfinished.csv")
        if not draft.exists():
            titles = pd.DataFrame(columns=list(_row("", [], lessons, timeout, scratch)))
            write_whole({draft: to_csv(titles)})
        students = sorted({file.student for file in files})
        for student in students[len(pd.read_csv(draft)) :]:
            print("Marking", student or NOBODY, file=sys.stderr)
            theirs = [file for file in files if file.student == student]
            row = to_csv(pd.DataFrame([_row(student, theirs, lessons, timeout, scratch)]))
            write_whole({draft: draft.read_bytes() + row.partition(b"\n")[2]})
    return _finish(draft, out)


def _row(
    student: str, files: list[File], lessons: list[Path], timeout: int, scratch: str
) -> dict[str, Any]:
    """Of a lesson's copies, the latest attempt counts, and within that the best."""
    home = Path(tempfile.mkdtemp(dir=scratch))
    for file in sorted(files, key=lambda file: file.attempt):
        with suppress(OSError):  # such as a link to nowhere
            (home / file.name).parent.mkdir(parents=True, exist_ok=True)
            shutil.copyfile(file.path, home / file.name)
    fates = {file.place: "Not marked, as it is no lesson or is damaged" for file in files}
    reasons = {}
    for lesson in lessons:
        copies = [file for file in files if file.lesson == lesson]
        tries = {
            file.place: [
                verdict(file.cells, lesson, function, (home / file.name).parent, timeout)
                for function in exercises(lesson)
            ]
            for file in copies
            if file.attempt == max(copy.attempt for copy in copies)
        }
        best = max(tries, key=lambda place: tries[place].count(RIGHT), default="")
        for file in copies:
            counts = f"Marked as {lesson.stem}"
            fates[file.place] = counts if file.place == best else f"Not marked, as {best} counts"
        for number, function in enumerate(exercises(lesson)):
            reasons[f"{lesson.stem}: {function}"] = (
                tries[best][number] if best else "Not handed in."
            )
    marks = {title: int(reason == RIGHT) for title, reason in reasons.items()}
    notes = [f"{title}: {reason}" for title, reason in reasons.items() if reason != RIGHT]
    return {
        "student": student or NOBODY,
        **marks,
        "total": sum(marks.values()),
        "notes": "\n".join(notes),
        "files": "\n".join(f"{fate}: {place}" for place, fate in fates.items()),
    }


def _finish(draft: Path, out: Path) -> Path:
    """Give the table the first name that is free, and write each student's row as a text."""
    names = (out.with_stem(f"{out.stem}-{n}") if n > 1 else out for n in count(1))
    table = next(
        name for name in names if not (name.exists() or name.with_suffix(".feedback").exists())
    )
    if table != out:
        notice(f"{out} holds earlier marks, and is kept. The new ones are in {table}.")
    texts = {}
    for row in pd.read_csv(draft, dtype=str, na_filter=False).itertuples():
        text = f"Exercises solved: {row.total}\n\n{row.notes}\n\n{row.files}\n"
        texts[table.with_suffix(".feedback") / f"{row.student}.txt"] = text.encode()
    write_whole(texts)
    return draft.rename(table)
