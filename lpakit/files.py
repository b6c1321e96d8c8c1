"""The one way to write a folder, for `run`, `compare`, `export` and the learner's course.

The folder may hold the user's work, so lpakit replaces a file only if it wrote that file and nobody
has changed it since. It knows such a file by a receipt in the hidden folder `.lpakit`.
"""

import glob
import hashlib
import os
import uuid
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from itertools import count
from pathlib import Path

import filelock

from lpakit.errors import InputError, notice

OWN = ".lpakit"
DRAFT = "." + "[0-9a-f]" * 32 + ".part"  # how the hidden name of a file that is being written ends
# The file by which each kind of folder is known. Any paper may have a tables.tex, so not by that.
KINDS = {"run": "run.json", "comparison": "comparison.json", "export": f"{OWN}/export"}

Essence = Callable[[bytes], bytes]  # the part of a file that counts when two are compared


def require_kind(folder: Path, kind: str) -> None:
    """Refuse a folder that cannot be written, or that another command has written."""
    nearest = next(filter(os.path.exists, [folder, *folder.absolute().parents]))
    if not (nearest.is_dir() and os.access(nearest, os.W_OK)):
        raise InputError(
            f"Cannot write into {nearest}: it is a file, or read-only. Choose another folder."
        )
    for other, marker in KINDS.items():
        if other != kind and (folder / marker).exists():
            raise InputError(f"{folder} holds an earlier {other}. Choose another folder.")


@contextmanager
def claimed(folder: Path, kind: str) -> Iterator[None]:
    """Hold a folder for a "run", a "comparison" or an "export". The lock dies with its process."""
    require_kind(folder, kind)
    try:
        lock = filelock.FileLock(folder / OWN / "lock").acquire(blocking=False)
    except filelock.Timeout:
        raise InputError(
            f"Another run, comparison or export is using {folder}. "
            "Wait for it, or choose another folder."
        ) from None
    with lock:
        require_kind(folder, kind)  # another command may have ended in the meantime
        yield


def _delete(paths: Iterable[Path]) -> None:
    for path in list(filter(os.path.exists, paths)):
        path.unlink()


def write_whole(files: dict[Path, bytes]) -> None:
    """All the files appear, each of them whole, or none does. Only for paths that are ours."""
    # Ctrl-C interrupts only the main thread, so it cannot fall between two of the files.
    with ThreadPoolExecutor(1, "lpakit-files") as thread:
        thread.submit(_write_whole, files).result()


def _write_whole(files: dict[Path, bytes]) -> None:
    drafts = {path: path.with_name(f".{path.name}.{uuid.uuid4().hex}.part") for path in files}
    try:
        for path, draft in drafts.items():
            path.parent.mkdir(parents=True, exist_ok=True)
            _delete(path.parent.glob(f".{glob.escape(path.name)}{DRAFT}"))  # of killed writers
            with draft.open("wb") as file:
                file.write(files[path])
                file.flush()
                os.fsync(file.fileno())
        for path, draft in drafts.items():
            draft.replace(path)
    except OSError as error:
        raise InputError(
            f"Cannot write {path}: {error.strerror}. Mend that, or choose another folder."
        ) from None
    finally:
        _delete(drafts.values())


def receipt(folder: Path, name: str, content: bytes) -> Path:
    """The empty file whose presence says that we wrote `content` as `name`."""
    return folder / OWN / hashlib.sha256(os.fsencode(name) + b"\0" + content).hexdigest()[:32]


def _beside(path: Path, word: str, number: int) -> Path:
    """For the word "new" and 0, 1, 2: results.csv, results.new.csv, results.new2.csv."""
    if number == 0:
        return path
    return path.with_stem(f"{path.stem}.{word}{number if number > 1 else ''}")


def _is_held(path: Path) -> bool:
    """Whether a name cannot be given to a new file. On Windows, that of an open file cannot."""
    try:
        if path.is_file():
            path.replace(path)  # this changes nothing, but fails as replacing it would
    except PermissionError:
        return True
    return path.is_symlink() or path.is_dir()


def write_all(folder: Path, files: dict[str, bytes], essence: Essence = bytes) -> dict[str, Path]:
    """Write files that belong together, in place of our earlier ones, and return their paths.

    If one of the names holds the user's work or is open in a program that locks it, the whole set
    goes beside the earlier one, as in report.new.html and ripples.new.csv. So two sets never mix.
    """
    new = {name: receipt(folder, name, essence(content)) for name, content in files.items()}

    for number in count():
        paths = {name: _beside(folder / name, "new", number) for name in files}
        if any(map(_is_held, paths.values())):
            continue
        old = {
            receipt(folder, name, essence(path.read_bytes()))
            for name, path in paths.items()
            if path.exists()
        }
        replaced = old.difference(new.values())
        if all(map(Path.exists, replaced)):  # each has its receipt, so it is ours and unchanged
            break
    changed = {paths[name]: files[name] for name in files if new[name] not in old}
    write_whole(dict.fromkeys(new.values(), b"") | changed)
    _delete(replaced)
    if number:
        names = ", ".join(path.name for path in paths.values())
        notice(
            f"{folder} may hold your work or an open file, which is kept. "
            f"The new version is {names}."
        )
    return paths


def write_own(folder: Path, name: str, content: bytes, essence: Essence = bytes) -> Path:
    """`write_all` for one file."""
    return write_all(folder, {name: content}, essence)[name]


def write_export(folder: Path, files: dict[str, bytes]) -> list[Path]:
    """Write files under their own names, and replace nothing: a paper may use the earlier ones."""
    for number in count(1):
        place = folder / f"version-{number}" if number > 1 else folder
        if not any(os.path.lexists(place / name) for name in files):
            break
    paths = {place / name: content for name, content in files.items()}
    write_whole(paths | {folder / KINDS["export"]: b""})
    if number > 1:
        notice(f"{folder} has files of these names, which are kept. The new ones are in {place}.")
    return list(paths)


def set_aside(path: Path) -> None:
    """Make way for a damaged file to be rebuilt, without losing what is left of it."""
    names = (_beside(path, "damaged", number) for number in count())
    aside = next(name for name in names if not os.path.lexists(name))
    path.rename(aside)
    notice(f"{path} was damaged, and is rebuilt. The old one is {aside.name}.")
