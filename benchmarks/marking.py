"""Times `lpakit mark` on a made-up class that hands in the one-day path.

    python -m benchmarks.marking [STUDENTS]

Each student's answer to each exercise is the lesson's solution (70%), a wrong function (15%) or the
untouched stub (15%). The marks are compared with what was planted.
"""

import random
import re
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import nbformat
import pandas as pd

from lpakit.course.handout import COURSE
from lpakit.course.submissions import exercises

ONE_DAY = [lesson for lesson in COURSE if re.match("0[0-9]|10|12", lesson.name)]
SOLUTIONS = re.compile(r"<summary>Solution</summary>.*?```python\n(.*?)```", re.DOTALL)


def hand_in(lesson: Path, folder: Path, chance: random.Random) -> int:
    """Write one student's copy of a lesson, and return the marks that it deserves."""
    notebook = nbformat.read(lesson, 4)
    solutions = SOLUTIONS.findall("\n".join(cell.source for cell in notebook.cells))
    stubs = [cell for cell in notebook.cells if "exercise" in cell.metadata.get("tags", [])]
    deserved = 0
    for stub, function, solution in zip(stubs, exercises(lesson), solutions, strict=True):
        wrong = f"def {function}(*given):\n    return 0.5"
        [stub.source] = chance.choices([solution, wrong, stub.source], [70, 15, 15])
        deserved += stub.source == solution
    folder.mkdir(parents=True, exist_ok=True)
    nbformat.write(notebook, folder / lesson.name)
    return deserved


def main(students: int = 30) -> None:
    chance = random.Random(0)
    with tempfile.TemporaryDirectory() as scratch:
        work, table = Path(scratch, "work"), Path(scratch, "marks.csv")
        deserved = {
            name: sum(hand_in(lesson, work / name, chance) for lesson in ONE_DAY)
            for name in map("student{}".format, range(students))
        }
        start = time.perf_counter()
        subprocess.run([sys.executable, "-m", "lpakit", "mark", work, "--out", table], check=True)
        seconds = time.perf_counter() - start
        marks = pd.read_csv(table, index_col="student")
    count = sum(len(exercises(lesson)) for lesson in ONE_DAY)
    print(f"{students} students, {len(ONE_DAY)} lessons, {count} exercises each: {seconds:.0f} s")
    if marks.total.to_dict() != deserved:
        sys.exit("The marks differ from those that were planted.")


if __name__ == "__main__":
    main(*map(int, sys.argv[1:]))
