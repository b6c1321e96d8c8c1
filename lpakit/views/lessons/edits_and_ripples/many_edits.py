"""The stored edits: where their prediction breaks, and their mean ripples."""

from functools import cache

import numpy as np
import pandas as pd
import plotly.graph_objects as go

from lpakit.catalogue import short_name
from lpakit.runs.reference import stored
from lpakit.runs.summary import interval
from lpakit.views.explorer import Explorer, choice
from lpakit.views.lessons.edits_and_ripples.parts import COLOURS, LOGIC, notches, stored_edits
from lpakit.views.marks import Spec
from lpakit.views.panels import Panel, arrange
from lpakit.views.theme import FAINT, GREY, RED, plain


def breakdown(model: str, subject: str) -> go.Figure:
    """One edit's scores against their tangent lines, beside the error of every edit as the step grows."""
    table = stored_edits("gradient", model)
    curves: list[Spec] = []
    own = table[(table.subject == subject) & (table["size"] <= 10)]
    for name in ("fact", "negation", "other subject"):
        rows, colour = own[own["query"] == name], COLOURS[LOGIC[name]]
        x, before = [0, *rows["size"]], rows.before.iloc[0]
        line = {"type": "scatter", "x": x, "name": name, "hovertemplate": "%{y:.2f}"}
        solid = {"mode": "lines+markers", "line_color": colour, "showlegend": True}
        dashed = {
            "mode": "lines",
            "line": {"color": colour, "dash": "dash", "width": 1.5},
            "showlegend": False,
        }
        curves.append({**line, "y": before + np.r_[0, rows.actual], **solid})
        curves.append({**line, "y": before + np.r_[0, rows.predicted], **dashed})
    key = {"type": "scatter", "x": [None], "y": [None], "mode": "lines", "showlegend": True}
    curves.append({**key, "name": "predicted", "line": {"color": GREY, "dash": "dash", "width": 1.5}})
    ceiling = {"x": [0, 10], "y": [0, 0], "line": {"color": GREY, "dash": "dot"}}
    curves.append({**key, "name": "probability 1", **ceiling})
    errors = worst_errors(table)
    lines = [
        {
            "type": "scatter",
            "x": errors.columns,
            "y": errors.loc[name],
            "mode": "lines",
            "name": plain(name),
            "showlegend": False,
            "line": {"color": RED, "width": 3} if name == subject else {"color": FAINT, "width": 1.5},
            "hovertemplate": "%{y:.1%}",
        }
        for name in sorted(errors.index, key=lambda name: name == subject)
    ]
    lowest = min(curve["y"][0] or 0 for curve in curves)
    sizes = {"title": "step size", "type": "log", "tickvals": list(errors.columns)}
    shares = {"type": "log", "tickvals": [1e-3, 0.01, 0.1, 1], "ticktext": ["0.1%", "1%", "10%", "100%"]}
    fact = own[own["query"] == "fact"].iloc[0]
    return arrange(
        [
            Panel(
                f"{plain(fact.prompt)} <i>{plain(fact.target)}</i>",
                curves,
                {"title": "step size", "zeroline": False},
                {"title": "log-probability", "range": [lowest - 0.5, 0.25 * -lowest], "zeroline": False},
            ),
            Panel(
                f"All {len(errors)} edits, with this one in colour",
                lines,
                sizes,
                {"title": "worst miss ÷ step size", **shares},
            ),
        ],
        gap=0.13,
        height=430,
        title=f"{short_name(model)}, stored",
        margin={"t": 80, "b": 80},
    )


def worst_errors(table: pd.DataFrame) -> pd.DataFrame:
    """(edit, size): the largest miss among an edit's wordings, as a share of the step."""
    misses = table.assign(miss=(table.actual - table.predicted).abs() / table["size"])
    return misses.pivot_table("miss", "subject", "size", aggfunc="max", sort=False)


def explore_breakdown() -> Explorer:
    table = stored("edits")
    models = [(short_name(model), model) for model in table.model.unique()]
    return Explorer(
        breakdown, subject=choice("edit", list(table.subject.unique())), model=choice("model", models)
    )


@cache
def mean_ripples(update: str, size: float) -> go.Figure:
    """The mean change of each wording over the stored edits, for each model, with its 95% interval."""
    table = stored_edits(update)
    table = table[table["size"] == size]
    given = set(table["query"][table.asked.notna()]) if update == "chosen" else set()
    names = [f"<b>{name} (given)</b>" if name in given else name for name in LOGIC]
    summaries = {
        model: pd.DataFrame([interval(rows[rows["query"] == name], "ripple") for name in LOGIC])
        for model, rows in table.groupby("model", sort=False)
    }
    reach = 1.1 * max(1, *(means[["low", "high"]].abs().max(axis=None) for means in summaries.values()))
    panels: list[Panel] = []
    for model, means in summaries.items():
        bars = [
            {
                "type": "bar",
                "orientation": "h",
                "x": part["mean"],
                "y": part.index,
                "name": kind,
                "showlegend": not panels,
                "marker_color": COLOURS[kind],
                "error_x": {
                    "array": part.high - part["mean"],
                    "arrayminus": part["mean"] - part.low,
                    "color": GREY,
                    "thickness": 1.5,
                },
                "hovertemplate": "%{x:.2f}<extra></extra>",
            }
            for kind, part in means.groupby(np.array(list(LOGIC.values())), sort=False)
        ]
        x = {"title": "actual change ÷ step size", "range": [-reach, reach]}
        y = {"tickvals": list(means.index), "ticktext": names, "showticklabels": not panels}
        y |= {"range": [len(names) - 0.5, -0.5], "showgrid": False, "zeroline": False}
        panels.append(Panel(short_name(model), bars, x, y))
    kind = "gradient step" if update == "gradient" else "chosen update"
    title = f"A {kind} of size {size:g}: means of {table.subject.nunique()} stored edits, with 95% intervals"
    return arrange(panels, height=480, title=title, barmode="overlay", margin={"t": 80, "b": 80})


def explore_mean_ripples() -> Explorer:
    sizes = list(stored_edits("gradient")["size"].unique())
    return Explorer(lambda size: mean_ripples("gradient", size), size=notches(sizes, sizes[0]))


def chosen_record() -> pd.DataFrame:
    """For each model: the chosen update's median length in gradient steps, and counts of edits that rose."""
    table = stored("edits")
    lengths = table[table["size"] == 1].pivot_table("length", ["model", "subject"], "update")
    chosen = table[table["update"] == "chosen"]
    rose = chosen.assign(rose=chosen.actual > 0).pivot_table(
        "rose", "model", ["query", "size"], aggfunc="sum"
    )
    columns = {
        "times as long": (lengths.chosen / lengths.gradient).groupby("model").median().round().astype(int),
        "paraphrase rose (size 0.1)": rose["paraphrase", 0.1],
        "fact rose (size 1)": rose["fact", 1],
    }
    return pd.DataFrame(columns).rename(index=short_name).rename_axis(None)
