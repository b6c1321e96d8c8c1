"""The experiments behind the lessons: a probe in, a table out. `stored` reads the kit's tables."""

from lpakit.lazy import declared

__all__, __getattr__, __dir__ = declared(
    __name__,
    tables=["readable", "sample_pairs", "stored", "stored_edits", "stored_negations"],
    cosines=["both_metrics", "by_block", "by_module", "untrained", "yes_or_no"],
    editors=["EDITORS", "editor_ripples", "false_edits", "over_edits"],
    steps=["SHOULD", "false_facts"],
    cards=["comparison", "slp_report", "worded"],
)
