"""Signed edits: an adapter in whose weights a fact and its negation have opposite gradients."""

from lpakit.lazy import declared

__all__, __getattr__, __dir__ = declared(
    __name__,
    edits=["signed_edit", "signed_edits"],
    adapter=["attached"],
    reader=["Reader", "fit_reader"],
    text=["labelled_passages"],
)
