"""Figures, explorers and exercises of the lesson on gradient alignment in a real model."""

from collections.abc import Iterator
from typing import Any

import numpy as np
import pandas as pd
import plotly.graph_objects as go

from lpakit.catalogue import SMALL, short_name
from lpakit.gradients.probe import GradientProbe
from lpakit.runs.reference import stored, stored_negations
from lpakit.runs.summary import main_condition
from lpakit.views import own_facts, results
from lpakit.views.exercise import Exercise
from lpakit.views.explorer import Explorer, choice, textbox, toggle
from lpakit.views.live import ModelChooser, name_of
from lpakit.views.pair import angle_panel, pair_figure
from lpakit.views.panels import arrange
from lpakit.views.theme import plain

PROMPT, NEGATED, TARGET = "The capital city of France is", "The capital city of France is not", "Paris"


def _pair(prompt: str, negated: str, target: str) -> pd.DataFrame:
    return pd.DataFrame({"prompt": [prompt], "negated_prompt": [negated], "target": [target]})


def _stored_pair() -> go.Figure:
    row = stored_negations(SMALL).set_index("prompt").loc[PROMPT]
    return pair_figure(row, f"{short_name(SMALL)}: {PROMPT} (not) {TARGET}")


def explore_pair(chooser: ModelChooser) -> Explorer | go.Figure:
    def draw(probe: GradientProbe, prompt: str, negated: str, target: str) -> tuple[go.Figure, str]:
        row = probe.measure(_pair(prompt, negated, target)).iloc[0]
        lines = []
        for name, text in [("fact", prompt), ("negation", negated)]:
            read, scored = ("".join(f"[{token}]" for token in part) for part in probe.tokens(text, target))
            lines.append(f"Tokens of the {name}: {read}   scored: {scored}")
        return pair_figure(row, name_of(probe)), "\n".join(lines)

    return chooser.explore(
        draw,
        _stored_pair,
        prompt=textbox("fact", PROMPT),
        negated=textbox("negation", NEGATED),
        target=textbox("target", TARGET, 260),
    )


def _histogram(rows: pd.DataFrame, title: str) -> go.Figure:
    """A file may hold second queries of several kinds, which one histogram must not mix."""
    kinds = rows.get("condition", pd.Series("negation", rows.index))
    kind = main_condition(rows)
    return results.histogram(rows[kinds == kind], title, condition=kind)


def explore_histogram(chooser: ModelChooser) -> Explorer | go.Figure:
    return own_facts.explore_batch(
        chooser, _histogram, lambda: _histogram(stored_negations(SMALL), short_name(SMALL))
    )


def _stored_choices() -> go.Figure:
    rows = stored("options", SMALL)
    title = f"{short_name(SMALL)}: each choice alone, {rows.id.nunique()} facts"
    return results.by_condition(rows.assign(condition=rows.option), title)


def explore_choices(chooser: ModelChooser) -> Explorer | go.Figure:
    def draw(probe: GradientProbe, **options: Any) -> go.Figure:
        usual, chosen = (
            variant.measure(_pair(PROMPT, NEGATED, TARGET)).cosine.iloc[0]
            for variant in (probe, probe.with_options(**options))
        )
        panels = [angle_panel(usual, title="the defaults"), angle_panel(chosen, title="your choices")]
        return arrange(panels, height=300, title=f"{plain(name_of(probe))}: France and Paris", margin_t=80)

    return chooser.explore(
        draw,
        _stored_choices,
        tied_head=choice("tied head", ["separate", "shared"]),
        prompt_format=choice("prompt", ["plain", "chat"]),
        precision=choice("frozen blocks", ["float32", "bfloat16"]),
        final_norm=toggle("count the final norm"),
    )


def _scoring_cases() -> Iterator[tuple]:
    generator = np.random.default_rng(0)
    for length, start in [(3, 2), (4, 2), (6, 3)]:
        logprobs = np.log(generator.dirichlet(np.ones(5), length))
        yield logprobs.round(2), generator.integers(5, size=length), start


def _factor_cases() -> Iterator[tuple]:
    generator = np.random.default_rng(0)
    for first, second in [(2, 2), (1, 1), (3, 4)]:
        shapes = [(first, 3), (first, 2), (second, 3), (second, 2)]
        yield tuple(generator.integers(-3, 4, shape).astype(float) for shape in shapes)


score_exercise = Exercise(
    _scoring_cases,
    lambda logprobs, ids, start: np.take_along_axis(logprobs[:-1], ids[1:, None], 1)[start - 1 :].sum(),
)
product_exercise = Exercise(_factor_cases, lambda g, a, g2, a2: np.vdot(g.T @ a, g2.T @ a2))
