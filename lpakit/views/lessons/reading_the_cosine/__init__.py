"""Figures and exercises for the lesson on reading the cosine."""

from lpakit.views.lessons.reading_the_cosine.artefacts import explore_prior, head_factors
from lpakit.views.lessons.reading_the_cosine.controls import (
    compare,
    explore_fact,
    explore_file,
    explore_gap,
    gaps,
    second_queries,
)
from lpakit.views.lessons.reading_the_cosine.knowledge import explore_knowledge, lengths, side_effect_exercise
from lpakit.views.lessons.reading_the_cosine.layers import (
    by_depth,
    explore_blocks,
    explore_modules,
    heat_map,
    pooling_exercise,
)
from lpakit.views.lessons.reading_the_cosine.questions import answers, explore_question

__all__ = [
    "answers",
    "by_depth",
    "compare",
    "explore_blocks",
    "explore_fact",
    "explore_file",
    "explore_gap",
    "explore_knowledge",
    "explore_modules",
    "explore_prior",
    "explore_question",
    "gaps",
    "head_factors",
    "heat_map",
    "lengths",
    "pooling_exercise",
    "second_queries",
    "side_effect_exercise",
]
