"""The report says what a run holds, whatever its conditions."""

import numpy as np
import pandas as pd
import pytest

from lpakit import add_controls, load_pairs
from lpakit.runs.record import Run
from lpakit.views import report

pytestmark = pytest.mark.filterwarnings("ignore::lpakit.errors.Notice")


def run_of(pairs, source="mine.csv", models=("a",)):
    results = pd.concat([pairs.assign(model=model) for model in models], ignore_index=True)
    results = results.assign(cosine=np.linspace(-1e-9, 0.9, len(results)), logprob=-1.0, negated_logprob=-2.0)
    return Run(results, {"data": {"source": source}, "notices": []})


def page(run):
    sections = [report.means, report.histograms, report.controls, report.extremes]
    return "".join(part.data for section in sections for part in section(run) if isinstance(part.data, str))


def test_a_converse_report_compares_with_its_controls_and_speaks_of_no_negation():
    text = page(run_of(add_controls(load_pairs("converse", 1)), "converse"))
    assert "model-written" in text and "cosine of +1" in text
    assert "with the converse less" in text and "mean difference" in text
    assert "negat" not in text and "paper" not in text and "-0.000" not in text


def test_a_negation_report_quotes_the_paper_and_shows_text_as_typed():
    pairs = load_pairs(per_relation=1).assign(prompt=lambda rows: "<script>" + rows.prompt)
    text = page(run_of(add_controls(pairs), "<b>.csv"))
    assert "0.62 to 0.86" in text and "not measured here" in text and "model-written" not in text
    assert "&lt;script&gt;" in text and "<script>" not in text and "<b>" not in text


def test_every_studied_condition_is_drawn_for_every_model_on_one_scale():
    pairs = pd.concat([load_pairs("converse", 1), load_pairs("two-hop", 1)], ignore_index=True)
    run = run_of(pairs.assign(id=pairs.index), models=["a", "b"])
    titles = [figure.layout.title.text for figure in report.histograms(run)]
    assert titles == ["a: converse", "b: converse", "a: two-hop consequence", "b: two-hop consequence"]
    assert len({figure.layout.xaxis.range for figure in report.relations(run)}) == 1
    assert report.controls(run) == []
