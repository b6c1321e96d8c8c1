"""A sentence of a lesson, with a mark that says whether the code beside it bears it out."""

from IPython.display import display

from lpakit import plot
from lpakit.reports.words import paragraph

strict = False  # the tests set this, so that a false claim stops them


class FalseClaim(AssertionError):
    """What a claim that does not hold raises in the tests."""


def claim(sentence: str, holds: object, quiet: bool = False) -> None:
    """Show `sentence` with a tick if `holds` is true. If it is false, say so and carry on.

    A `quiet` claim is checked too, but is shown only when it is false.
    """
    if strict and not holds:
        raise FalseClaim(f"A claim does not hold: {sentence}")
    if not holds:
        show_marked(f"✗ This no longer holds: {sentence}", plot.ORANGE)
    elif not quiet:
        show_marked(f"✓ {sentence}", plot.GREEN)


def show_marked(text: str, colour: str, style: str = "padding:0 8px;margin:2px 0") -> None:
    html = paragraph(text, f"border-left:4px solid {colour};{style}")
    display({"text/plain": text, "text/html": html}, raw=True)
