"""The experiments behind the lessons: a probe in, a table out. `stored` reads the kit's tables."""

from lpakit.lazy import declared

__all__, __getattr__, __dir__ = declared(
    __name__,
    tables=["readable", "sample_pairs", "stored", "stored_edits", "stored_negations"],
    cosines=["both_metrics", "by_block", "by_module", "open_choices", "untrained", "yes_or_no"],
    editors=["EDITORS", "edit_cosines", "editor_ripples", "false_edits", "over_edits"],
    coordinates=["last_state", "rescaled", "rescaling", "short_corpus"],
    steps=["SHOULD", "false_facts", "gradient_edits"],
    cards=["comparison", "report_cards", "slp_report", "worded"],
    signed=["held_out_edits", "shares", "signed_consequences", "signed_ripples", "taught_two_ways"],
    opposition=["last_states", "trained_apart"],
)
