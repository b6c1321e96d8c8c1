"""The cosine in each block and module of a model."""

from collections.abc import Iterator
from functools import partial

import numpy as np
import pandas as pd
import plotly.graph_objects as go

from lpakit.catalogue import SMALL, short_name
from lpakit.gradients.probe import GradientProbe
from lpakit.runs.summary import interval
from lpakit.views.exercise import Exercise
from lpakit.views.explorer import Explorer, View, choice, slider, textbox
from lpakit.views.lessons.reading_the_cosine.parts import axis, frame, label, model_menu
from lpakit.views.live import ModelChooser, name_of
from lpakit.views.marks import Spec
from lpakit.views.panels import Panel, arrange
from lpakit.views.theme import COLOURS, SIGNED, plain


def heat_map(parts: pd.DataFrame, title: str) -> go.Figure:
    """Blocks across and modules down, from the columns layer, module and cosine. The head stands apart."""
    inside = parts.dropna(subset="layer")
    cells = inside.pivot(index="module", columns="layer", values="cosine").loc[inside.module.unique()]
    head = float(parts.loc[parts.module == "head", "cosine"].iloc[0])
    style = {"type": "heatmap", "coloraxis": "coloraxis", "xgap": 1, "ygap": 1}
    blocks = style | {
        "x": [str(layer) for layer in cells.columns],
        "y": [plain(module) for module in cells.index],
        "z": cells.to_numpy(float).round(3),
        "hovertemplate": "block %{x}, %{y}: %{z:.2f}<extra></extra>",
    }
    last = style | {"x": [f"{head:.2f}"], "z": [[head]], "hovertemplate": "head: %{z:.2f}<extra></extra>"}
    bare = {"showgrid": False, "zeroline": False}
    x = axis("block, counted from the input", type="category", dtick=1 + len(cells.columns) // 16, **bare)
    panels = [
        Panel("", [blocks], x, {"autorange": "reversed", **bare}, width=20),
        Panel("", [last], axis("head", type="category", **bare), {"visible": False}),
    ]
    bar = {"title": {"text": "cosine"}, "thickness": 12, "outlinewidth": 0}
    scale = {"colorscale": SIGNED, "cmin": -1, "cmax": 1, "colorbar": bar}
    return arrange(panels, height=150 + 24 * len(cells), gap=0.02, coloraxis=scale, title=plain(title))


def _stored_map(modules: pd.DataFrame, condition: str, model: str) -> go.Figure:
    parts = modules[(modules.model == model) & (modules.condition == condition)]
    title = f"{short_name(model)}: {label(condition)}, mean of {parts.pairs.max()} stored facts"
    return heat_map(parts, title)


def explore_modules(modules: pd.DataFrame) -> Explorer:
    """The stored mean cosine of every module."""

    conditions = choice("second query", [(label(name), name) for name in modules.condition.unique()])
    return Explorer(partial(_stored_map, modules), condition=conditions, model=model_menu(modules))


def by_depth(layers: pd.DataFrame) -> go.Figure:
    """The mean cosine of each whole block, in a band that is its 95% interval."""
    panels = []
    for place, (model, own) in enumerate(layers.dropna(subset="layer").groupby("model", sort=False)):
        traces: list[Spec] = []
        for (condition, rows), colour in zip(own.groupby("condition", sort=False), COLOURS, strict=False):
            found = pd.DataFrame([interval(block) | {"layer": n} for n, block in rows.groupby("layer")])
            x = [int(layer) for layer in found.layer]
            band = {"x": x + x[::-1], "y": [*found.low, *found.high[::-1]], "fill": "toself", "mode": "none"}
            traces += [
                {"type": "scatter", **band, "fillcolor": colour, "opacity": 0.25, "hoverinfo": "skip"},
                {"type": "scatter", "x": x, "y": list(found["mean"]), "mode": "lines", "line_color": colour}
                | {"name": label(condition), "showlegend": not place, "hovertemplate": "%{x}: %{y:.2f}"},
            ]
        y = axis("" if place else "mean cosine, 95% interval", range=[-0.1, 1.02])
        panels.append(Panel(short_name(model), traces, axis("block, counted from the input"), y))
    return arrange(panels, height=400, **frame(f"Each block as a whole: stored, {layers.id.nunique()} facts"))


def _draw_blocks(
    probe: GradientProbe, first: int, count: int, prompt: str, negation: str, target: str
) -> View:
    depth = len(probe.anatomy.blocks)
    chosen = list(range(min(first, depth - 1), min(first + count, depth)))
    pair = pd.DataFrame({"prompt": [prompt], "negated_prompt": negation, "target": target})
    parts = probe.with_options(layers=chosen).measure_by_module(pair)
    inside = parts.dropna(subset="layer")
    together = _pooled(*inside[["dot", "norm", "negated_norm"]].to_numpy(float).T)
    names = f"Blocks {chosen[0]} to {chosen[-1]} together" if len(chosen) > 1 else f"Block {chosen[0]}"
    title = f"{name_of(probe)}: {prompt} → {target}"
    return heat_map(parts, title), f"{names}, without the head: cosine {together:.2f}."


def explore_blocks(chooser: ModelChooser, modules: pd.DataFrame) -> Explorer | go.Figure:
    """One typed pair in the blocks that the reader chooses. `modules` stands in for a missing model."""
    depth = len(chooser.probe.anatomy.blocks) if chooser.probe else 1
    return chooser.explore(
        _draw_blocks,
        lambda: _stored_map(modules, "negation", SMALL),
        button="Measure",
        first=slider("first block", 0, depth - 1, depth // 3),
        count=slider("number of blocks", 1, depth, max(1, depth // 3)),
        prompt=textbox("prompt", "The capital city of France is"),
        negation=textbox("negation", "The capital city of France is not"),
        target=textbox("target", "Paris"),
    )


def _pooled(dots: np.ndarray, norms: np.ndarray, negated_norms: np.ndarray) -> float:
    return float(dots.sum() / (np.linalg.norm(norms) * np.linalg.norm(negated_norms)))


def _pooling_cases() -> Iterator[tuple]:
    yield np.array([9.0, -1.0]), np.array([3.0, 1.0]), np.array([3.0, 1.0])
    random = np.random.default_rng(0)
    for count in (1, 3, 9):
        norms = random.uniform(0.2, 5, (2, count))
        yield random.uniform(-1, 1, count) * norms.prod(0), *norms


pooling_exercise = Exercise(_pooling_cases, _pooled)
