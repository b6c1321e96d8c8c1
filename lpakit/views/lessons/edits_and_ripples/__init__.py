"""Figures and exercises of the lesson on real edits."""

from lpakit.views.lessons.edits_and_ripples.grades import (
    cosine_grids,
    explore_card,
    share_dots,
    share_exercise,
    stored_gram,
    stored_shares,
)
from lpakit.views.lessons.edits_and_ripples.many_edits import (
    chosen_record,
    explore_breakdown,
    explore_mean_ripples,
    mean_ripples,
    worst_errors,
)
from lpakit.views.lessons.edits_and_ripples.one_edit import explore_chosen, explore_step, prediction_exercise
from lpakit.views.lessons.edits_and_ripples.parts import stored_edits
from lpakit.views.lessons.edits_and_ripples.sets import explore_sets, stored_cosines

__all__ = [
    "chosen_record",
    "cosine_grids",
    "explore_breakdown",
    "explore_card",
    "explore_chosen",
    "explore_mean_ripples",
    "explore_sets",
    "explore_step",
    "mean_ripples",
    "prediction_exercise",
    "share_dots",
    "share_exercise",
    "stored_cosines",
    "stored_edits",
    "stored_gram",
    "stored_shares",
    "worst_errors",
]
