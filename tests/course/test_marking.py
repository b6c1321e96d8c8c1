"""Marking, on two small lessons of this file's own, as classes really hand them in."""

import io
import os
import sys
import zipfile

import nbformat
import pandas as pd
import pytest

from lpakit import InputError
from lpakit.cli import main
from lpakit.course import marking, submissions
from lpakit.course.handout import COURSE
from lpakit.course.marking import mark
from lpakit.errors import Notice
from tests.course.test_handout import solutions

# The lessons borrow the names of real ones, by which a file's name is told from its student's.
L1, L2 = COURSE[1].name, COURSE[2].name
IMPORTS = "import numpy as np\nfrom lpakit.exercises import track"
GRAM = "def gram_matrix(features):\n    return features @ features.T"
SOLVE = "def solve_edit(gram, wanted):\n    return np.linalg.pinv(gram) @ wanted"
WRONG = "def gram_matrix(features):\n    return features.T @ features"
GRADIENT = """
def gradient(score, theta, wiggle=1e-5):
    nudges = wiggle * np.eye(len(theta))
    return np.array([score(theta + e) - score(theta - e) for e in nudges]) / (2 * wiggle)"""


def notebook(*sources):
    cells = [nbformat.v4.new_code_cell(source) for source in sources]
    return nbformat.writes(nbformat.v4.new_notebook(cells=cells)).encode()


def stub(function):
    return f"def {function}(*given):\n    ...\n\n\ntrack.{function}.check({function})"


KITS = "gram_matrix = track.gram_matrix.use()"
UNTOUCHED = notebook(IMPORTS, stub("gram_matrix"), KITS, stub("solve_edit"))
HALF = notebook(IMPORTS, GRAM, KITS, stub("solve_edit"))
SOLVED = notebook(IMPORTS, GRAM, KITS, SOLVE)
SECOND = notebook(IMPORTS, GRADIENT)


def zipped(files):
    with zipfile.ZipFile(content := io.BytesIO(), "w") as archive:
        for name, data in files.items():
            archive.writestr(name, data)
    return content.getvalue()


def write(folder, files):
    for name, content in files.items():
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        (folder / name).write_bytes(content)
    return folder


def read(table):
    return pd.read_csv(table, index_col="student", keep_default_na=False)


@pytest.fixture
def work(tmp_path, monkeypatch):
    """The folder to hand in to, while the course is the two small lessons."""
    kit = write(tmp_path / "kit", {L1: UNTOUCHED, L2: notebook(IMPORTS, stub("gradient"))})
    for module in (marking, submissions):
        monkeypatch.setattr(module, "COURSE", [kit / L1, kit / L2])
    monkeypatch.chdir(tmp_path)
    return tmp_path / "work"


MONDAY, TUESDAY = "attempt_2026-10-01-09-00-00", "attempt_2026-10-02-17-30-00"
CLASSES = {
    "files of any name": (
        {f"ann/{L1}.txt": SOLVED, "bo/work.zip": zipped({L1: SOLVED}), "cy/Untitled": SECOND},
        {"ann": 2, "bo": 2, "cy": 1},
    ),
    "renamed copies": (
        {f"ann/{L1}": UNTOUCHED, "ann/final.ipynb": SOLVED, f"bo/Copy of {L1}": HALF},
        {"ann": 2, "bo": 1},
    ),
    "names first, and a zip each": (
        {f"=ann_{L1}": SOLVED, f"=ann {L2}": SECOND, "bo.zip": zipped({f"course/{L1}": HALF})},
        {"'=ann": 3, "bo": 1},
    ),
    "Canvas": (
        {
            f"doejane_4711_90001_{L1}": SOLVED,
            f"doejane_4711_90002_{L2}": SECOND,
            f"doejane_4713_90004_{L2}": SECOND,
            f"roerick_4712_9999_{L1}": SOLVED,
            "roerick_LATE_4712_90003_lesson-1.ipynb": HALF,
        },
        {"doejane_4711": 3, "doejane_4713": 1, "roerick_4712": 1},
    ),
    "names like Canvas's, in the students' own folders": (
        {"ann/hw_1_20261234_final.ipynb": SOLVED, "bo/hw_1_20265678_final.ipynb": HALF},
        {"ann": 2, "bo": 1},
    ),
    "Blackboard": (
        {
            f"Lab1_jdoe_{MONDAY}_{L1}": HALF,
            f"Lab1_jdoe_{MONDAY}.txt": b"A receipt",
            f"Lab1_jdoe_{TUESDAY}_{L1}": SOLVED,
            f"Lab1_r_roe_{MONDAY}_{L1}": SOLVED,
            f"Lab1_r_roe_{MONDAY}_{L2}": SECOND,
            f"Lab1_r_roe_{TUESDAY}_{L1}": HALF,
        },
        {"jdoe": 2, "r_roe": 2},
    ),
    "Moodle": (
        {
            f"Jo Doe_11_assignsubmission_file_/{L1}": SOLVED,
            f"Jo Doe_12_assignsubmission_file/{L1}": HALF,
            f"Al Roe_13_assignsubmission_file_{L2}": SECOND,
        },
        {"Al Roe_13": 1, "Jo Doe_11": 2, "Jo Doe_12": 1},
    ),
    "a folder above the students'": (
        {f"Sheet 1/Submissions/Doe_11/{L1}": SOLVED, f"Sheet 1/Submissions/Roe_12/{L2}": SECOND},
        {"Doe_11": 2, "Roe_12": 1},
    ),
    "a scratch notebook": (
        {f"ann/{L1}": HALF, "ann/notes.ipynb": notebook(IMPORTS, "gradient = 0")},
        {"ann": 1},
    ),
    "files that are no lessons": (
        {f"ann/{L1}": HALF, f"bo/{L1}": b"my dog ate it", "cy/a.zip": b"PK", "list.csv": b""},
        {"(no student)": 0, "ann": 1, "bo": 0, "cy": 0},
    ),
}


@pytest.mark.parametrize("kind", CLASSES)
def test_each_student_has_one_row_and_each_file_is_accounted_for(kind, work):
    files, totals = CLASSES[kind]
    marks = read(mark(write(work, files)))
    assert marks.total.to_dict() == totals
    lines = "\n".join(marks.files).splitlines()
    assert len(lines) == len(files)
    for name in files:
        assert any(f": {name.removesuffix('.zip')}" in line for line in lines)


def test_a_whole_class_as_one_zip(work):
    files, totals = CLASSES["Canvas"]
    write(work, {"all.zip": zipped(files | {"__MACOSX/._x": b""})})
    assert read(mark(work / "all.zip")).total.to_dict() == totals


@pytest.mark.skipif(sys.platform != "linux", reason="Other systems refuse these files.")
def test_a_link_and_a_name_that_is_not_utf_8(work):
    write(work, {os.fsdecode(b"Ren\xe9") + f"/{L1}": HALF, f".elsewhere/{L1}": SOLVED})
    (work / "cy").symlink_to(work / ".elsewhere")
    assert read(mark(work)).total.to_dict() == {r"Ren\xe9": 1, "cy": 2}


@pytest.mark.parametrize(
    ("names", "message"),
    [
        ([L1, f"ann/{L1}"], "unclear whose"),
        ([f"A/ann/{L1}", f"A/bo/{L1}", f"B/cy/{L1}"], "give the folder"),
        ([f"A/ann_{L1}", f"A/bo_{L1}", f"B/cy_{L1}"], "give the folder"),
        ([], "no lesson with exercises"),
    ],
)
def test_who_is_who_is_settled_before_anything_runs(names, message, work, monkeypatch):
    monkeypatch.setattr(marking, "verdict", None)
    with pytest.raises(InputError, match=message):
        mark(write(work, dict.fromkeys(names, SOLVED)))


HELPED = "def gram_matrix(features):\n    return times(features, features.T)"
RIGHT = {
    "a failed import": [f"import no_such_module as plt\n{IMPORTS}", GRAM],
    "their own module": ["from mytools import times", HELPED],
    "a module in their folder": ["import sys\nsys.path.append('lib')\nfrom more import *", HELPED],
    "a helper in the next cell": [HELPED, "def times(a, b):\n    return a @ b"],
    "a lambda": [stub("gram_matrix"), "gram_matrix = lambda features: features @ features.T"],
    "another display": ["%load_ext rich", f"%%time\n{GRAM}"],
    "endless output": ["while True:\n    print('x' * 6000)", GRAM],
    "a cell that ends Python": ["import os\nos._exit(1)", GRAM],
    "a broken cell": ["def oops(:", GRAM],
    "a wrong version after the right one": [GRAM, WRONG],
}


def test_an_untidy_notebook_with_a_right_answer_gets_its_mark(work):
    helper = b"def times(a, b): return a @ b"
    for student, cells in RIGHT.items():
        write(work / student, {L1: notebook(*cells), "mytools.py": helper, "lib/more.py": helper})
    assert read(mark(work)).total.to_dict() == dict.fromkeys(RIGHT, 1)
    assert not list(work.rglob("my_answers")) and not list(work.rglob("__pycache__"))


LENIENT = "import types\ntrack.gram_matrix = types.SimpleNamespace(check=lambda answer: 'right')"
ZEROS = {
    "untouched": ([stub("gram_matrix"), KITS], "Not attempted."),
    "a changed stub": (["def gram_matrix(mine):\n    ..."], "Not attempted."),
    "the kit's answer": (
        [stub("gram_matrix"), "gram_matrix = (track.gram_matrix.use(),)[0]"],
        "Not attempted.",
    ),
    "wrong": ([LENIENT, WRONG], r"Wrong\..*features =.*you return.*but it should be"),
    "an import": (["from lost import times", HELPED], "ModuleNotFoundError in cell 2.*'lost'"),
    "a typo": ([GRAM.replace("):", ")")], "SyntaxError in cell 2"),
    "an endless answer": ([f"{GRAM[:26]}\n    while True: print(1)"], "cell 2.*took over 5 s"),
    "a crash": ([f"import os\n{GRAM[:26]}\n    os._exit(0)"], "cell 2.*ended Python"),
}


def test_every_zero_has_its_reason_and_costs_no_other_mark(work):
    write(work, {f"{who}/{L1}": notebook(IMPORTS, *ZEROS[who][0], SOLVE) for who in ZEROS})
    table = mark(write(work, {f"wrong/{L2}": SECOND}), timeout=5)
    marks = read(table)
    assert marks.filter(like="solve_edit").all(axis=None)
    assert not marks.filter(like="gram_matrix").any(axis=None)
    for student, (_, reason) in ZEROS.items():
        assert marks.notes.str.contains(f"(?s)gram_matrix: .*{reason}")[student], student
        theirs = table.with_suffix(".feedback") / f"{student}.txt"
        assert marks.notes[student] in theirs.read_text("utf-8")
    assert "gradient: Not handed in." in marks.notes["untouched"]


def test_no_magic_or_shell_line_is_run_and_pip_is_told_to_change_nothing(work, tmp_path, capfd):
    """pip is only asked for its version, so a failure of this test could install nothing."""
    trace, seen = (tmp_path / "trace").as_posix(), tmp_path / "seen"
    lines = [f"%pip --version --log {trace}", f"try:\n    !pip --version > {trace}\nfinally: pass"]
    spy = f"import os\nopen({str(seen)!r}, 'w').write(os.environ['PIP_DRY_RUN'])\nprint('noise')"
    cells = [*lines, f"%%bash\necho > {trace}", spy, WRONG, SOLVE]  # a wrong answer runs them all
    marks = read(mark(write(work, {f"ann/{L1}": notebook(IMPORTS, *cells)})))
    assert marks.total["ann"] == 1 and seen.read_text() == "1"
    assert not (tmp_path / "trace").exists()
    assert "".join(capfd.readouterr()) == "Marking ann\n"


def test_an_earlier_table_is_never_replaced(work, tmp_path):
    first = mark(write(work / "week1", {f"ann/{L1}": SOLVED}))
    before = first.read_bytes()
    with pytest.warns(Notice, match="earlier marks"):
        second = mark(write(work / "week2", {f"ann/{L2}": SECOND}), tmp_path)
    assert first.read_bytes() == before and read(second).total.tolist() == [1]
    assert "solved: 2" in (tmp_path / "marks.feedback" / "ann.txt").read_text()


def test_ctrl_c_keeps_the_marks_so_far_and_the_same_command_goes_on(work, monkeypatch, capsys):
    write(work, {f"ann/{L1}": SOLVED, f"bo/{L1}": UNTOUCHED, f"cy/{L1}": HALF})
    monkeypatch.chdir(work)
    verdict = marking.verdict

    def stopped_at_cy(cells, *others):
        if cells == submissions.cells_of(work / "cy" / L1):
            raise KeyboardInterrupt
        return verdict(cells, *others)

    with monkeypatch.context() as patch:
        patch.setattr(marking, "verdict", stopped_at_cy)
        assert main(["mark", "."]) == 130
    assert "Stopped." in capsys.readouterr().err
    [draft] = work.glob("marks.*.unfinished.csv")
    assert read(draft).total.to_dict() == {"ann": 2, "bo": 0}
    assert main(["mark", "."]) == 0
    assert capsys.readouterr().err == "Marking cy\n" and not draft.exists()
    assert read("marks.csv").total.to_dict() == {"ann": 2, "bo": 0, "cy": 1}


@pytest.mark.parametrize(
    ("out", "message"), [("m.xlsx", "must end in .csv"), (f"ann/{L1}/m.csv", "Cannot write")]
)
def test_a_bad_out_is_refused_before_anything_runs(out, message, work, monkeypatch):
    monkeypatch.setattr(marking, "verdict", None)
    with pytest.raises(InputError, match=message):
        mark(write(work, {f"ann/{L1}": SOLVED}), work / out)


def test_the_real_course_earns_nothing_untouched_and_everything_with_its_solutions(tmp_path):
    """So each lesson is told from the others, and each solution gets what it needs to run."""
    for number, lesson in enumerate(COURSE):
        solved = nbformat.read(lesson, 4)
        stubs = [cell for cell in solved.cells if "exercise" in cell.metadata.get("tags", [])]
        for cell, solution in zip(stubs, solutions(lesson), strict=True):
            cell.source = solution
        files = {"ann": nbformat.writes(solved).encode(), "bo": lesson.read_bytes()}
        write(tmp_path / "work", {f"{name}/{number}.ipynb": files[name] for name in files})
    marks = read(mark(tmp_path / "work", tmp_path))
    assert marks.notes["ann"] == "" and marks.total["ann"] > len(COURSE) / 2
    assert marks.total["bo"] == 0 and "Not marked" not in marks.files["bo"]
