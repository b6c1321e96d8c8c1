"""Batch experiments: the run folder, its shards, the workers and the summaries."""

from lpakit.lazy import declared

__all__, __getattr__, __dir__ = declared(
    __name__,
    experiment=["open_run"],
    record=["Run", "load_run"],
    settings=["Settings", "notebook_parameters"],
    shards=["Shards"],
    summary=["interval", "like_with_like", "main_condition", "paired_differences", "summarize"],
)
