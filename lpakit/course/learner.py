"""The learner's own copy of the course, kept up to date without touching their work."""

import json
import sys
from pathlib import Path

from lpakit.errors import InputError
from lpakit.files import receipt, write_own
from lpakit.paths import NOTEBOOKS


def cells(notebook: bytes) -> bytes:
    """What a learner can have written. Running or saving a notebook changes only the rest."""
    try:
        written = [
            (cell["cell_type"], "".join(cell["source"]).strip())
            for cell in json.loads(notebook)["cells"]
        ]
    except (ValueError, KeyError, TypeError):
        return notebook
    return json.dumps([cell for cell in written if cell[1]]).encode()


def copy_course(folder: Path) -> None:
    """Add the pages that are missing, and update those that the learner has not changed.

    Beside a page that they have changed goes the new version, once.
    """
    if folder.resolve() == NOTEBOOKS.resolve():
        return
    for pattern in ("*.ipynb", "*.md", "extras/*.ipynb"):
        for source in NOTEBOOKS.glob(pattern):
            _copy(folder, source.relative_to(NOTEBOOKS).as_posix(), source.read_bytes())


def _copy(folder: Path, name: str, content: bytes) -> None:
    if (folder / name).is_file():
        ours = receipt(folder, name, cells(content))
        theirs = receipt(folder, name, cells((folder / name).read_bytes()))
        if ours.exists() and (theirs == ours or not theirs.exists()):
            return  # they were given this version, and may have changed it since
        if theirs.exists():
            print(f"Updating {name}, which you have not changed.", file=sys.stderr)
    write_own(folder, name, content, cells)


def open_lab(words: list[str]) -> None:
    """Copy the course to a folder and start JupyterLab there. `words` are that folder and flags."""
    try:
        from jupyter_server import serverapp
        from jupyterlab.labapp import LabApp
    except ImportError:
        raise InputError(
            f"JupyterLab is missing. Install it with: {sys.executable} -m pip install "
            "jupyterlab 'ipywidgets>=8.1' 'plotly>=6'"
        ) from None
    from traitlets.config.loader import KVArgParseConfigLoader

    # Only Jupyter knows which of its flags take a value, and so which word is the folder.
    parser = KVArgParseConfigLoader(words, serverapp.aliases, serverapp.flags | LabApp.flags)
    config = parser.load_config()
    folder, *others = parser.extra_args or [config.ServerApp.get("root_dir", "lpakit-course")]
    if others or (parser.extra_args and "root_dir" in config.ServerApp):
        raise InputError("The course is kept in one folder. Give only one.")
    path = Path(folder).expanduser().resolve()
    copy_course(path)
    flags = [word for word in words if word not in parser.extra_args]
    usual = {
        "ServerApp.root_dir": path,
        "ServerApp.ip": "127.0.0.1",
        "ServerApp.allow_root": True,  # in a container, the reader is root
        "LabApp.default_url": "/lab/tree/00_start_here.ipynb",
    }
    for name, value in usual.items():
        app, setting = name.split(".")
        if setting not in config[app]:
            flags.append(f"--{name}={value}")
    LabApp.launch_instance(flags)
