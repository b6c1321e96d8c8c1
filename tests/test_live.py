"""The live lessons' model chooser and uploads, on tiny models."""

import gc
import io
import re
import weakref
from base64 import b64decode
from datetime import UTC, datetime

import pandas as pd
import pytest

from lpakit import GradientProbe, load_pairs
from lpakit.runs.reference import stored
from lpakit.views import live
from lpakit.views.lessons import edits_and_ripples, gradient_alignment, reading_the_cosine
from lpakit.views.live import ModelChooser
from tests.tiny import PAIRS, saved, tiny_model

QUERIES = {"fact": ("Plato wrote in", "Greek"), "negation": ("Plato did not write in", "Greek")}
CONVERSES = load_pairs("converse").head(3)
UPLOADS = {
    "07": gradient_alignment.explore_histogram,
    "08": lambda chooser: reading_the_cosine.explore_file(chooser, stored()),
    "09": edits_and_ripples.explore_sets,
}


@pytest.fixture
def chooser(tmp_path):
    return ModelChooser(saved(tiny_model(), tmp_path / "tiny"))


def upload(explorer, table):
    """Upload a table as a CSV file, and return the one that the download link then holds."""
    button, _, link = explorer.widget.children[-1].children
    content = table.to_csv(index=False).encode()
    file = {"name": "mine.csv", "type": "", "size": len(content), "content": memoryview(content)}
    button.value = ({**file, "last_modified": datetime.now(UTC)},)
    assert not explorer.error, explorer.error
    return pd.read_csv(io.BytesIO(b64decode(re.search(r'base64,([^"]*)', link.value)[1])))


@pytest.mark.parametrize("lesson", UPLOADS)
@pytest.mark.parametrize("table", [PAIRS, PAIRS[:1], CONVERSES], ids=["plain", "one row", "converse"])
def test_each_lesson_measures_an_upload_and_offers_the_results(chooser, lesson, table):
    found = table[["prompt", "negated_prompt", "target"]].merge(upload(UPLOADS[lesson](chooser), table))
    found = found[found.condition.isin(["negation", "converse"])] if "condition" in found else found
    assert list(found.cosine) == pytest.approx(list(chooser.probe.measure(table).cosine), abs=1e-4)


def test_the_histogram_names_an_uploaded_converse_and_mixes_it_with_no_negation(chooser):
    explorer = gradient_alignment.explore_histogram(chooser)
    upload(explorer, CONVERSES)
    assert explorer.figure.layout.xaxis.title.text.endswith("converse")
    upload(explorer, pd.concat([CONVERSES, PAIRS]))
    assert explorer.figure.layout.xaxis.title.text.endswith("negation")
    assert sum(explorer.figure.data[0].y) == len(PAIRS)


def test_a_checkpoint_loaded_again_is_measured_again_and_the_old_one_is_freed(chooser, tmp_path):
    explorer = edits_and_ripples.explore_step(chooser, QUERIES)
    before, old = explorer.canvas.figure, weakref.ref(chooser.probe.model)
    chooser.probe = None
    gc.collect()
    assert old() is None
    saved(tiny_model(num_hidden_layers=2), tmp_path / "tiny")
    chooser.button.click()
    explorer.redraw()
    assert isinstance(chooser.probe, GradientProbe) and explorer.canvas.figure != before


def test_a_failed_load_keeps_the_model_that_was_loaded(chooser, tmp_path):
    probe = chooser.probe
    chooser.typed.value = str(tmp_path)
    chooser.button.click()
    assert chooser.probe is probe
    assert "tiny is still loaded" in chooser.status.value and "config.json" in chooser.status.value


def test_a_large_download_waits_for_a_second_click(chooser, monkeypatch):
    probe = chooser.probe
    monkeypatch.setattr(live.loading, "_download_size", lambda *_: live.UNASKED + 1)
    chooser.button.click()
    assert chooser.probe is probe and chooser.button.description.startswith("Download 0.6")
    chooser.button.click()
    assert chooser.probe is not probe and chooser.ready()


def test_the_breakdown_keeps_its_twenty_edits_out_of_the_legend():
    traces = edits_and_ripples.explore_breakdown().figure.data
    named = [trace.name for trace in traces if trace.showlegend]
    assert named == ["fact", "negation", "other subject", "predicted", "probability 1"]
