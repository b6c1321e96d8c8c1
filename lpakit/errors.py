"""The error and the warning that lpakit addresses to its user."""


class InputError(ValueError):
    """Something the user can put right. The message names the cause and the cure."""

    def _render_traceback_(self) -> list[str]:
        """IPython shows this in place of a traceback."""
        return [f"InputError: {self}"]


class Notice(UserWarning):
    """The work goes on, but not quite as asked."""
