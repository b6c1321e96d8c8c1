"""A file of edits goes in, and its queries, their scores and a verdict come out."""
