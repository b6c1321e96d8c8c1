"""Writes a finished run's report into its folder."""

from contextlib import nullcontext
from pathlib import Path

from lpakit import files
from lpakit.reports.page import report_page
from lpakit.runs.notebooks import Kernel


def write_report(folder: Path, kernel: Kernel | None = None) -> Path:
    """Execute report.ipynb for a finished run, and write it into the folder as report.html."""
    with files.claimed(folder, "run"), nullcontext(kernel) if kernel else Kernel() as kernel:
        notebook = kernel.execute("report.ipynb", {"out": str(folder)}, folder, "report.ipynb")
        return files.write_own(folder, "report.html", report_page(notebook))
