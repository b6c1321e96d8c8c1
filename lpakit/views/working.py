"""What an explorer shows while it works: a bar of progress, and what it is doing."""

from collections.abc import Iterator
from contextlib import contextmanager
from contextvars import ContextVar

import ipywidgets as widgets

from lpakit.reports.words import paragraph

_status: ContextVar[widgets.HTML | None] = ContextVar("status", default=None)


def progress(text: str, share: float | None = None) -> None:
    """Inside an explorer's function, say what it is doing and what share of its work is done."""
    status = _status.get()
    if status:
        bar = "<progress>" if share is None else f'<progress value="{share:.2f}">'
        words = paragraph(f"Working… {text} Interrupting the kernel stops it.")
        status.value = f'<div class="lpakit-working">{bar}</progress>{words}</div>'


@contextmanager
def progress_in(status: widgets.HTML, at_once: bool) -> Iterator[None]:
    """Within the block, `progress` writes to `status`."""
    token = _status.set(status)
    try:
        if at_once:
            progress("")
        yield
    finally:
        _status.reset(token)
