"""The same facts asked as yes-or-no questions."""

import pandas as pd
import plotly.graph_objects as go

from lpakit.catalogue import SMALL, short_name
from lpakit.facts.framing import as_questions
from lpakit.gradients.probe import GradientProbe
from lpakit.views.explorer import Explorer, View, textbox
from lpakit.views.lessons.reading_the_cosine.parts import UNRELATED, axis, frame, label
from lpakit.views.live import ModelChooser, name_of
from lpakit.views.marks import Spec, line
from lpakit.views.panels import Panel, arrange
from lpakit.views.theme import BLUE, GREEN, GREY, ORANGE


def answers(questions: pd.DataFrame) -> go.Figure:
    """How each model judges a true statement, against its negation and against a wrong target."""
    kinds = {"negation": ("its negation", BLUE), "other_target": ("the same with another target", ORANGE)}
    shown = questions[questions.condition.isin(kinds)]
    panels: list[Panel] = []
    reach = 1.1 * shown[["logprob", "negated_logprob"]].abs().to_numpy().max()
    for model, own in shown.groupby("model", sort=False):
        traces = [
            line([(-reach, sign * -reach), (reach, sign * reach)], colour, 1, "dash")
            | {"name": name, "showlegend": not panels}
            for name, sign, colour in [("opposite scores", -1, GREEN), ("equal scores", 1, GREY)]
        ]
        for condition, (name, colour) in kinds.items():
            rows = own[own.condition == condition]
            cloud = {"type": "scatter", "x": rows.logprob, "y": rows.negated_logprob, "mode": "markers"}
            marker = {"color": colour, "size": 5, "opacity": 0.75}
            traces.append(cloud | {"marker": marker, "name": name, "showlegend": not panels})
        x = axis("score of the true statement", range=[-reach, reach])
        y = axis("score of the second statement", range=[-reach, reach])
        panels.append(Panel(short_name(model), traces, x, y))
    title = f"Logit of Yes minus logit of No: stored, {shown.id.nunique()} facts"
    return arrange(panels, height=440, gap=0.1, **frame(title))


def _verdicts(rows: pd.DataFrame, model: str) -> go.Figure:
    """One fact's questions: the score of each, and its cosine with the first."""
    names = [label(condition) for condition in rows.condition]
    style: Spec = {"type": "bar", "texttemplate": "%{y:.3f}", "textposition": "outside", "cliponaxis": False}
    style |= {"textfont_color": GREY, "hoverinfo": "skip"}
    scores = [rows.logprob.iloc[0], *rows.negated_logprob]
    reach = 1.3 * max(map(abs, scores))
    panels = [
        Panel(
            "The score",
            [style | {"x": ["fact", *names], "y": scores, "marker_color": BLUE}],
            axis("statement"),
            axis("Yes minus No", range=[-reach, reach]),
            width=1.4,
        ),
        Panel(
            "The cosine with the fact",
            [style | {"x": names, "y": list(rows.cosine), "marker_color": ORANGE}],
            axis("statement"),
            axis("cosine", range=[-1.2, 1.2]),
        ),
    ]
    return arrange(panels, height=340, gap=0.1, bargap=0.5, **frame(model, legend=False))


def _draw_question(probe: GradientProbe, prompt: str, target: str, negation: str) -> View:
    seconds = [("negation", negation, target), ("unrelated_fact", *UNRELATED)]
    rows = pd.DataFrame(seconds, columns=["condition", "negated_prompt", "negated_target"])
    results = probe.measure(as_questions(rows.assign(prompt=prompt, target=target)))
    title = f"{name_of(probe)}: {prompt} {target}"
    return _verdicts(results, title), f"The unrelated fact is “{' '.join(UNRELATED)}”."


def explore_question(chooser: ModelChooser, questions: pd.DataFrame) -> Explorer | go.Figure:
    """A typed fact as a question. The first fact of `questions` stands in for a missing model."""
    own = questions[(questions.model == SMALL) & (questions.id == questions.id.iloc[0])]
    return chooser.explore(
        _draw_question,
        lambda: _verdicts(
            own[own.condition.isin(["negation", "unrelated_fact"])],
            f"{short_name(SMALL)}: a fact about {own.subject.iloc[0]}",
        ),
        button="Measure",
        prompt=textbox("prompt", "The capital city of France is"),
        target=textbox("target", "Paris"),
        negation=textbox("negation", "The capital city of France is not"),
    )
