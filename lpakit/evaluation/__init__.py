"""A file of edits goes in, and its queries and their scores come out. See docs/evaluate.md.

The path is straight: `queries` reads the file, `comparison` or `trials` measures each query before
and after the edit, `results` makes one table of that, and `scores` sums the table up.
"""
