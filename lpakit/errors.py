"""The errors and the warning that lpakit addresses to its user."""

import sys
import warnings
from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager, contextmanager
from functools import partial

_GIVEN: dict = {}  # where Python keeps the notices that it has shown, so as not to repeat them


class InputError(ValueError):
    """Something the user can put right. The message names the cause and the cure."""

    def _render_traceback_(self) -> list[str]:
        """IPython shows this in place of a traceback."""
        return [f"InputError: {self}"]


class TooLarge(InputError):
    """A step does not fit in memory. The message says what it needs."""


class NotebookFailed(RuntimeError):
    """A notebook stopped. The message is its own error."""


class Notice(UserWarning):
    """The work goes on, but not quite as asked."""


def notice(message: str) -> None:
    """Tell the user that the work goes on, but not quite as asked."""
    # With no file of ours as its source, Python prints no path and no line of code beside it.
    warnings.warn_explicit(message, Notice, "lpakit", 0, registry=_GIVEN)


@contextmanager
def located(where: str) -> Iterator[None]:
    """An `InputError` in the block gets `where` in front of its message."""
    try:
        yield
    except InputError as error:
        raise InputError(f"{where}{error}") from None


@contextmanager
def _notices_to(take: Callable[[str], None]) -> Iterator[None]:
    """Within the block, the text of each notice goes to `take`. Other warnings pass."""
    with warnings.catch_warnings():
        show = warnings.showwarning
        warnings.showwarning = lambda message, category, *where: (
            take(str(message)) if category is Notice else show(message, category, *where)
        )
        yield


@contextmanager
def collected_notices() -> Iterator[list[str]]:
    """Gathers the text of notices, to be shown or recorded afterwards."""
    notices: list[str] = []
    with _notices_to(notices.append):
        warnings.simplefilter("always", Notice)
        yield notices


def printed_notices() -> AbstractContextManager:
    """Notices as plain lines, without the file and line that Python adds to a warning."""
    return _notices_to(partial(print, file=sys.stderr))
