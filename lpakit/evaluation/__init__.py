"""A file of edits goes in, and its queries and their scores come out. See docs/evaluate.md.

The path is straight: `reading` reads the file, `comparison` or `trials` measures each query before
and after the edit, `results` makes one table of that, and `scores` sums the table up.
"""

from lpakit.lazy import declared

__all__, __getattr__, __dir__ = declared(
    __name__, comparison=["compare"], scores=["edit_scores"], trials=["evaluate"]
)
