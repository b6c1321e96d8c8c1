"""The one way to write a folder: a lock, all files or none, and nothing of the user's is lost."""

import os
import signal
import subprocess
import sys
import threading
from pathlib import Path

import pytest

from lpakit import InputError, Notice
from lpakit.files import claimed, write_all, write_export, write_whole

FIRST = {"comparison.json": b"1", "ripples.csv": b"1", "report.html": b"1"}
SECOND = dict.fromkeys(FIRST, b"2")


def visible(folder):
    return {path.name: path.read_bytes() for path in folder.iterdir() if path.is_file()}


def test_a_folder_has_one_writer_and_one_kind(tmp_path):
    with claimed(tmp_path, "comparison"):
        with pytest.raises(InputError, match="is using"), claimed(tmp_path, "comparison"):
            pass
        write_all(tmp_path, FIRST)
    for kind in ("run", "export"):
        with pytest.raises(InputError, match="earlier comparison"), claimed(tmp_path, kind):
            pass
    with claimed(tmp_path, "comparison"):
        write_all(tmp_path, SECOND)
    assert visible(tmp_path) == SECOND


def test_a_set_goes_whole_beside_one_that_the_user_has_changed(tmp_path):
    write_all(tmp_path, FIRST)
    (tmp_path / "ripples.csv").write_bytes(b"mine")
    with pytest.warns(Notice, match="ripples.new.csv"):
        paths = write_all(tmp_path, SECOND)
    new = {"comparison.new.json": b"2", "ripples.new.csv": b"2", "report.new.html": b"2"}
    assert visible(tmp_path) == FIRST | {"ripples.csv": b"mine"} | new
    assert paths["report.html"] == tmp_path / "report.new.html"


@pytest.mark.parametrize("step", range(6))
def test_ctrl_c_between_any_two_files_leaves_one_whole_set(step, tmp_path, monkeypatch):
    write_all(tmp_path, FIRST)
    replace, steps = Path.replace, iter(range(6))

    def interrupted(draft, path):
        if draft != path and next(steps) == step:
            signal.raise_signal(signal.SIGINT)
        return replace(draft, path)

    monkeypatch.setattr(Path, "replace", interrupted)
    with pytest.raises(KeyboardInterrupt):
        write_all(tmp_path, SECOND)
    for thread in threading.enumerate():  # as Python does before it exits
        if thread.name.startswith("lpakit-files"):
            thread.join()
    assert visible(tmp_path) == SECOND


def test_a_disk_that_fills_at_the_last_file_leaves_the_earlier_set(tmp_path, monkeypatch):
    write_all(tmp_path, FIRST)
    room = iter(range(5, -1, -1))

    def fsync(_):
        if not next(room):
            raise OSError(28, "No space left on device")

    monkeypatch.setattr(os, "fsync", fsync)
    with pytest.raises(InputError, match="report.html: No space left"):
        write_all(tmp_path, SECOND)
    assert visible(tmp_path) == FIRST


def test_a_set_goes_whole_beside_a_file_that_windows_will_not_replace(tmp_path, monkeypatch):
    write_all(tmp_path, FIRST)
    replace = Path.replace

    def as_on_windows(source, target):
        if tmp_path / "ripples.csv" in (source, target):  # it is open in Excel
            raise PermissionError(13, "Access is denied")
        return replace(source, target)

    monkeypatch.setattr(Path, "replace", as_on_windows)
    with pytest.warns(Notice, match="open file.*ripples.new.csv"):
        paths = write_all(tmp_path, SECOND)
    assert visible(tmp_path) == FIRST | {path.name: b"2" for path in paths.values()}


def test_the_drafts_of_a_killed_writer_go_with_the_next_write(tmp_path):
    killed = "import os, sys, pathlib, lpakit.files as f; os.fsync = lambda _: os._exit(9); "
    killed += "f.write_whole({pathlib.Path(sys.argv[1]): b'half'})"
    mine = tmp_path / ".thesis.docx.part"
    mine.touch()
    for name in ("edit [1].safetensors", "shards/0.parquet"):
        assert subprocess.run([sys.executable, "-c", killed, tmp_path / name]).returncode == 9
    assert len(list(tmp_path.rglob("*.part"))) == 3
    write_whole({tmp_path / "edit [1].safetensors": b"whole"})
    write_whole({tmp_path / "shards" / "0.parquet": b"whole"})
    assert list(tmp_path.rglob("*.part")) == [mine]


def test_a_second_export_keeps_the_first(tmp_path):
    write_export(tmp_path, {"tables.tex": b"1", "a.pdf": b"1"})
    with pytest.warns(Notice, match="version-2"):
        write_export(tmp_path, {"tables.tex": b"2", "b.pdf": b"2"})
    assert visible(tmp_path) == {"tables.tex": b"1", "a.pdf": b"1"}
    assert visible(tmp_path / "version-2") == {"tables.tex": b"2", "b.pdf": b"2"}
    with pytest.raises(InputError, match="earlier export"), claimed(tmp_path, "run"):
        pass
