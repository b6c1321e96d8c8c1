"""The report says what a run holds, whatever its conditions."""

import re
import shutil
import subprocess
import sys
from pathlib import Path
from xml.etree import ElementTree

import numpy as np
import pandas as pd
import pytest

from lpakit import InputError, add_controls, compare, load_pairs
from lpakit.errors import Notice
from lpakit.plot.theme import as_json
from lpakit.reports import latex, save_comparison
from lpakit.reports import sections as report
from lpakit.reports.export import _for_a_column, export
from lpakit.reports.page import page as whole_page
from lpakit.runs.record import Run
from tests.editing.test_differences import trained
from tests.tiny import PAIRS, saved, tiny_model

STORED = Path(__file__).parents[1] / "stored_runs" / "format_1"
pytestmark = pytest.mark.filterwarnings("ignore::lpakit.errors.Notice")


def run_of(pairs, source="mine.csv", models=("a",)):
    results = pd.concat([pairs.assign(model=model) for model in models], ignore_index=True)
    results = results.assign(
        cosine=np.linspace(-1e-9, 0.9, len(results)), logprob=-1.0, negated_logprob=-2.0
    )
    return Run(results, {"data": {"source": source}, "notices": []})


def labels_of(figure):
    return [text for trace in figure.data for text in trace.text or []]


def page(run):
    sections = [report.means, report.histograms, report.controls, report.extremes]
    return "".join(
        part.data for section in sections for part in section(run) if isinstance(part.data, str)
    )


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
    assert titles == [
        "a: converse",
        "b: converse",
        "a: two-hop consequence",
        "b: two-hop consequence",
    ]
    assert len({figure.layout.xaxis.range for figure in report.relations(run)}) == 1
    assert report.controls(run) == []


def test_the_relations_of_several_models_stand_in_one_order():
    run = run_of(load_pairs(per_relation=1), models=["a", "b"])
    run.results.loc[run.results.model == "b", "cosine"] *= -2
    first, second = report.relations(run)
    assert first.layout.yaxis.ticktext == second.layout.yaxis.ticktext
    assert first.layout.yaxis.ticktext[0].endswith("(P1412)")
    assert list(first.data[1].x) == pytest.approx(run.results.cosine[:41][::-1].tolist())


def test_each_chart_of_controls_is_of_one_set_of_facts():
    pairs = load_pairs().query("relation in ['P36', 'P19']")
    pairs.loc[pairs.index[8:], "negated_prompt"] = pairs.prompt + "n't"
    run = run_of(add_controls(pairs))
    whole, part = (each for each in report.controls(run) if hasattr(each, "layout"))
    assert "same 20 facts" in whole.layout.title.text and "same 8 facts" in part.layout.title.text
    rows = run.results[run.results.id.isin(pairs.id[:8])].groupby("condition").cosine.mean()
    assert list(part.data[0].x) == pytest.approx([rows.negation, rows.neutral_word])


def test_another_measurement_is_not_set_against_the_papers_means():
    run = run_of(load_pairs(per_relation=1))
    run.record["options"] = {"metric": "whitened", "layers": [-1]}
    assert "metric=whitened, so it is not the paper" in page(run)
    assert len(labels_of(report.histograms(run)[0])) == 2  # the ideal and the mean


def test_a_histogram_without_any_cosine_marks_no_mean():
    run = run_of(PAIRS)
    run.results["cosine"] = np.nan
    marks = labels_of(report.histograms(run)[-1])
    assert "logic asks for −1" in marks and not any(name.startswith("mean") for name in marks)


def test_the_page_explains_a_figure_that_no_script_has_drawn():
    run = run_of(load_pairs(per_relation=1).assign(prompt="</script><img>"))
    head, _, body = whole_page("A run", report.relations(run)).decode().rpartition("<body>")
    assert 'name="viewport"' in head and "Trust HTML" in body and "<img" not in body


def test_the_notebook_finds_a_run_in_the_folder_above_it(tmp_path, monkeypatch):
    (tmp_path / "notebooks").mkdir()
    monkeypatch.chdir(tmp_path / "notebooks")
    with pytest.raises(InputError, match="results has no run.json"):
        report.find_run("results")
    shutil.copytree(STORED, tmp_path / "results")
    assert report.find_run("results").complete


def test_without_kaleido_the_tables_are_written_and_a_users_file_is_kept(tmp_path, monkeypatch):
    monkeypatch.setitem(sys.modules, "kaleido", None)
    (tmp_path / "means-mean-cosine.tex").write_text("mine")
    with pytest.raises(InputError, match="need kaleido"), pytest.warns(Notice, match="are kept"):
        export(STORED, tmp_path)
    assert (tmp_path / "means-mean-cosine.tex").read_text() == "mine"
    second = tmp_path / "version-2"
    assert r"\input{means-mean-cosine.tex}" in (second / "tables.tex").read_text()
    results = pd.read_parquet(STORED / "results.parquet").query("condition == 'negation'")
    assert f"{results.cosine.mean():.3f} [" in (second / "means-mean-cosine.tex").read_text("utf-8")


@pytest.mark.skipif(not shutil.which("chromium"), reason="Chromium is not installed.")
def test_each_figure_is_exported_as_pdf_and_svg(tmp_path):
    paths = export(STORED, tmp_path)
    pdfs = [path for path in paths if path.suffix == ".pdf"]
    assert len(pdfs) == 3 and all(path.read_bytes().startswith(b"%PDF") for path in pdfs)
    texts = [
        "".join(ElementTree.parse(path.with_suffix(".svg")).getroot().itertext()) for path in pdfs
    ]
    assert ElementTree.parse(pdfs[0].with_suffix(".svg")).getroot().get("width") == "312"
    assert "logic asks for −1" in texts[0] and "paraphrase" in texts[1] and "P19" in texts[2]


def test_the_figure_of_sixty_relations_leaves_room_on_its_page_for_a_caption():
    pairs = load_pairs()[:60].assign(relation=[f"relation {number}" for number in range(60)])
    [figure] = report.relations(run_of(pairs))
    assert _for_a_column(as_json(figure))["layout"]["height"] < 8.5 * 96


def test_no_text_is_a_latex_command():
    assert latex.escape(r"\x{50%}_") == r"\texttt{\char92}x\{50\%\}\texttt{\char95}"


@pytest.mark.skipif(not shutil.which("pdflatex"), reason="LaTeX is not installed.")
def test_a_table_of_any_text_compiles(tmp_path):
    letters = "".join(map(chr, [*range(0x250), *range(0x2000, 0x2030), 0x4EAC, 0x1F600]))
    texts = [letters[at : at + 30] for at in range(0, len(letters), 30)] + [
        "[a]",
        "*",
        "\n\n",
        "a " * 9000,
    ]
    (tmp_path / "a.tex").write_text(latex.tabular(pd.DataFrame({"a_b": texts, "%": -0.5})), "utf-8")
    (tmp_path / "all.tex").write_text(latex.document(["a.tex"]))
    command = ["pdflatex", "-interaction=nonstopmode", "-halt-on-error", "all.tex"]
    done = subprocess.run(command, cwd=tmp_path, capture_output=True, text=True, errors="replace")
    assert done.returncode == 0, done.stdout[-800:]


def test_a_table_has_a_row_for_each_record_and_an_interval_beside_its_mean():
    rows = pd.DataFrame({"model": [*"aabb"], "query": [*"xyxy"], "mean": [0.9, -0.2, 0.5, 0.1]})
    rows = rows.assign(**{"95% from": [0.889, -0.3, 0.4, np.nan], "to": [0.912, -0.1, 0.6, np.nan]})
    table = latex.tabular(rows.assign(resampled="pairs"))
    plain = (
        re.sub(r"\\raggedright |{}| \\tabularnewline", "", table).replace("$-$", "-").splitlines()
    )
    assert [line for line in plain if re.match("[xy] &", line)] == [
        "x & 0.90 [0.89, 0.91]",
        "y & -0.20 [-0.30, -0.10]",
        "x & 0.50 [0.40, 0.60]",
        "y & 0.10",
    ]
    assert table.count("itshape") == 2 and table.count("pairs") == 1


def test_each_own_condition_is_reported_against_its_controls():
    pairs = load_pairs("converse", 1)
    pairs.loc[::2, "condition"] = "antonym"
    parts = report.controls(run_of(add_controls(pairs)))
    assert set(parts[-1].for_paper["own query"]) == {"antonym", "converse"}


@pytest.fixture(scope="module")
def compared(tmp_path_factory):
    base, edited = map(tmp_path_factory.mktemp, ["base", "edited"])
    return compare(saved(tiny_model(), base), saved(trained(tiny_model()), edited), PAIRS[:3])


@pytest.fixture
def comparison(compared, tmp_path):
    return save_comparison(compared, tmp_path / "comparison").parent


def test_the_newest_comparison_is_exported_and_named_and_a_damaged_one_is_refused(
    compared, comparison, monkeypatch, capsys
):
    monkeypatch.setitem(sys.modules, "kaleido", None)
    newer = compared.assign(target="Newer")
    newer.attrs |= {"finished": "2999-01-01"}
    save_comparison(newer, comparison)
    (comparison / "ripples.parquet").touch()  # as a copy of the folder may leave it
    with pytest.raises(InputError, match="need kaleido"):
        export(comparison)
    assert "ripples.new.parquet" in capsys.readouterr().err
    assert "Newer" in (comparison / "export" / "facts-the-edited-facts.tex").read_text("utf-8")
    (comparison / "ripples.parquet").write_bytes(b"PAR1")
    with pytest.raises(InputError, match="ripples.parquet is missing or damaged"):
        export(comparison)


@pytest.mark.skipif(not shutil.which("pdflatex"), reason="LaTeX is not installed.")
def test_a_run_and_a_comparison_fit_one_column_and_neither_replaces_the_other(
    comparison, tmp_path, monkeypatch
):
    monkeypatch.setitem(sys.modules, "kaleido", None)
    for source in (STORED, comparison):
        with pytest.raises(InputError, match="need kaleido"):
            export(source, tmp_path / "paper")
    for folder, table in {"paper": "means-mean-cosine", "paper/version-2": "answer-scores"}.items():
        command = ["pdflatex", "-interaction=nonstopmode", "-halt-on-error", "tables.tex"]
        log = subprocess.run(command, cwd=tmp_path / folder, capture_output=True, check=True).stdout
        assert table.encode() in log.replace(b"\n", b"") and b"Overfull \\hbox" not in log
