"""Executes the kit's notebooks through papermill, and turns the report into one page."""

import logging
import re
from pathlib import Path
from typing import Any

import nbformat
import papermill
from nbclient.exceptions import DeadKernelError

from lpakit.errors import InputError, NotebookFailed
from lpakit.paths import NOTEBOOKS
from lpakit.runs.record import write_whole

PLOTLY = "application/vnd.plotly.v1+json"
STYLE = """
body { font: 16px/1.5 system-ui, sans-serif; max-width: 960px; margin: 2em auto; padding: 0 1em; color: #222 }
table { border-collapse: collapse; font-size: 14px; margin: 1em 0 }
th, td { padding: 3px 10px; text-align: left; border-bottom: 1px solid #ddd; overflow-wrap: break-word }
td { max-width: 40em } .anchor-link { display: none }
"""


def execute(name: str, output: Path, parameters: dict[str, Any]) -> Any:
    """Run a notebook in this Python environment, and keep the executed copy."""
    output.parent.mkdir(parents=True, exist_ok=True)
    logging.getLogger("papermill").setLevel(logging.CRITICAL)
    try:
        return papermill.execute_notebook(
            NOTEBOOKS / name,
            output,
            parameters,
            kernel_name="python3",
            progress_bar=False,
            start_timeout=300,
            extra_arguments=["--IPKernelApp.log_level=CRITICAL"],
        )
    except papermill.PapermillExecutionError as error:
        if error.ename == "InputError":
            raise InputError(error.evalue) from None
        trace = re.sub(r"\x1b\[[0-9;]*m", "", "\n".join(error.traceback))
        raise NotebookFailed(f"{trace}\n{output} stopped with {error.ename}: {error.evalue}") from None
    except DeadKernelError:
        raise NotebookFailed(
            f"The kernel of {output} was killed. If memory ran out, set a memory limit."
        ) from None


def figures_as_html(notebook: Any) -> None:
    """Replace each plotly output by HTML that draws it, on a page that has loaded plotly.js."""
    import plotly.io

    for output in (output for cell in notebook.cells for output in cell.get("outputs", [])):
        if figure := output.get("data", {}).get(PLOTLY):
            height = f"{figure['layout'].get('height', 400)}px"
            html = plotly.io.to_html(
                figure,
                figure.get("config"),
                include_plotlyjs=False,
                full_html=False,
                default_height=height,
                validate=False,
            )
            output.data = {"text/html": html + output.data.get("text/html", "")}


def write_report(folder: Path) -> None:
    """report.html needs no network: plotly.js is in it, once."""
    from nbconvert import HTMLExporter
    from plotly.offline import get_plotlyjs

    notebook = execute("report.ipynb", folder / "notebooks" / "report.ipynb", {"out": str(folder.resolve())})
    figures_as_html(notebook)
    exporter = HTMLExporter(template_name="basic", exclude_input=True, exclude_output_prompt=True)
    exporter.exclude_input_prompt = True
    body, _ = exporter.from_notebook_node(nbformat.from_dict(notebook))
    head = f'<meta charset="utf-8"><title>Gradient alignment</title><style>{STYLE}</style>'
    head += f"<script>{get_plotlyjs()}</script>"
    page = f'<!DOCTYPE html><html lang="en"><head>{head}</head><body>{body}</body></html>'
    write_whole(folder / "report.html", page.encode())
