"""Photograph a lesson in real JupyterLab, before and after moving a control of each explorer.

python -m tools.screenshots notebooks/01_relation_algebra.ipynb OUT [--dark]
"""

import argparse
import shutil
import tempfile
from pathlib import Path

from tests import jupyterlab

HEIGHT = 1800


def photograph(notebook: Path, out: Path, dark: bool) -> None:
    with tempfile.TemporaryDirectory() as folder:
        shutil.copy(notebook, folder)
        theme = "JupyterLab Dark" if dark else "JupyterLab Light"
        with (
            jupyterlab.server(Path(folder), theme) as address,
            jupyterlab.browser_page(1100, HEIGHT) as page,
        ):
            jupyterlab.run_all(page, address(notebook.name))
            page.wait_for_timeout(3000)
            scroller = page.locator(".jp-Notebook .jp-WindowedPanel-outer")
            for number, top in enumerate(
                range(0, scroller.evaluate("e => e.scrollHeight"), HEIGHT - 200)
            ):
                scroller.evaluate(f"e => e.scrollTo(0, {top})")
                page.wait_for_timeout(500)
                page.screenshot(path=out / f"page-{number}.png")
            for number, explorer in enumerate(page.locator(".lpakit-explorer").all()):
                if not jupyterlab.touch(explorer):
                    jupyterlab.redraw(explorer)
                explorer.screenshot(path=out / f"moved-{number}.png")


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("notebook", type=Path)
    parser.add_argument("out", type=Path)
    parser.add_argument("--dark", action="store_true")
    photograph(**vars(parser.parse_args()))
