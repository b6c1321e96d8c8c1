"""The lessons as a reader meets them: `lpakit lab`, real JupyterLab, and Chromium."""

import io
import os
from urllib.error import HTTPError
from urllib.parse import urlsplit
from urllib.request import ProxyHandler, build_opener

import nbformat
import pandas as pd
import psutil
import pytest
from playwright.sync_api import expect

from lpakit.paths import NOTEBOOKS
from tests import jupyterlab
from tests.tiny import saved, tiny_model

pytestmark = pytest.mark.skipif(
    not jupyterlab.CHROMIUM and not os.environ.get("LPAKIT_REQUIRE_BROWSER"),
    reason="Chromium is not installed. Put chromium on the PATH, or set CHROMIUM to a Chrome executable.",
)


@pytest.fixture(scope="module")
def course(tmp_path_factory):
    return tmp_path_factory.mktemp("course")


@pytest.fixture(scope="module")
def address(course):
    assert jupyterlab.CHROMIUM, "LPAKIT_REQUIRE_BROWSER is set, and Chromium is not installed"
    with jupyterlab.server(course) as address:
        yield address


@pytest.fixture
def page(address):
    with jupyterlab.browser_page() as page:
        yield page
        jupyterlab.shut_down(page)


def run_cell(source, course, page, address):
    name = f"scratch-{len(list(course.iterdir()))}.ipynb"
    metadata = {"kernelspec": {"name": "python3", "display_name": "Python 3"}}
    cells = [nbformat.v4.new_code_cell(source)]
    nbformat.write(nbformat.v4.new_notebook(cells=cells, metadata=metadata), course / name)
    jupyterlab.run_all(page, address(name))


def check_lesson(name, page, address):
    jupyterlab.run_all(page, address(name))
    cells = nbformat.read(NOTEBOOKS / name, 4).cells
    texts = [output.get("data", {}).get("text/plain", "") for c in cells for output in c.get("outputs", [])]
    explorers = page.locator(".lpakit-explorer")
    expect(explorers).to_have_count(sum(text.startswith("Explorer:") for text in texts), timeout=60_000)
    assert explorers.count() and not jupyterlab.errors(page)
    for explorer in explorers.all():
        jupyterlab.redraw(explorer)
    assert not jupyterlab.errors(page) and not page.locator("mjx-merror").all_inner_texts()


@pytest.mark.parametrize("name", sorted(path.name for path in NOTEBOOKS.glob("[0-9]*.ipynb")))
def test_every_explorer_of_a_lesson_redraws(name, page, address):
    check_lesson(name, page, address)


def test_the_map_of_the_paper_jumps_to_the_section(page, address):
    jupyterlab.run_all(page, address("00_start_here.ipynb"))
    page.get_by_role("link", name="lesson 6, §5").click()
    expect(page.get_by_role("heading", name="5. The collapse")).to_be_in_viewport(timeout=30_000)


def test_explorers_outlive_anywidgets_deadline_on_a_busy_page(page, address):
    page.add_init_script("const timeout = AbortSignal.timeout; AbortSignal.timeout = () => timeout(0)")
    check_lesson("00_start_here.ipynb", page, address)


def test_a_broken_or_deaf_callback_fails_that_check(course, page, address):
    source = """
from IPython.display import display
from lpakit.views.explorer import Explorer, slider
from lpakit.views.theme import figure
display(Explorer(lambda x: figure({"y": [0, 1 // (1 - x)]}), x=slider("x", 0, 1, 0)))
display(Explorer(lambda x: figure({"y": [0, 1]}), x=slider("x", 0, 1, 0)))
unknown_name
"""
    run_cell(source, course, page, address)
    explorers = page.locator(".lpakit-explorer")
    page.get_by_text("is not defined").wait_for()
    assert "NameError" in jupyterlab.errors(page)[0]
    with pytest.raises(AssertionError, match="ZeroDivisionError"):
        jupyterlab.redraw(explorers.nth(0))
    with pytest.raises(AssertionError, match="stayed still"):
        jupyterlab.redraw(explorers.nth(1), seconds=1)


def test_a_reader_loads_a_folder_uploads_facts_and_downloads_the_results(course, page, address, tmp_path):
    first, second = (saved(tiny_model(kind), tmp_path / kind) for kind in ("qwen3", "llama"))
    source = f"""
from IPython.display import display
from lpakit.views.lessons import gradient_alignment as lesson
from lpakit.views.live import ModelChooser
chooser = ModelChooser({first!r})
display(chooser, lesson.explore_histogram(chooser))
"""
    run_cell(source, course, page, address)
    page.get_by_label("or any name or folder").fill(second)
    page.get_by_role("button", name="Load", exact=True).click()
    page.get_by_text(f"{second} is loaded").wait_for()

    def upload(name, text):
        (tmp_path / name).write_text(text, encoding="utf-16")
        with page.expect_file_chooser() as dialog:
            page.get_by_role("button", name="Upload facts").click()
        dialog.value.set_files(tmp_path / name)

    upload("bad.csv", "prompt;negated_prompt;target\nA is;A is not;\n")
    expect(page.locator(".lpakit-error")).to_contain_text("target")
    upload("mine.csv", "Prompt;Negated prompt;Target\n<b>A</b> is;<b>A</b> is not;007\nB is;B is not;=1+1\n")
    page.get_by_text("2 of 2 pairs measured, from mine.csv").wait_for()
    with page.expect_download() as download:
        page.get_by_text("Download results.csv").click()
    results = pd.read_csv(io.BytesIO(download.value.path().read_bytes()), dtype=str)
    assert list(results.target) == ["007", "'=1+1"] and set(results.model) == {second}


def test_jupyterlab_keeps_its_token_and_listens_on_loopback_only(address):
    port = urlsplit(address("")).port
    sockets = [socket for child in psutil.Process().children(True) for socket in child.net_connections()]
    assert {s.laddr.ip for s in sockets if s.status == "LISTEN" and s.laddr.port == port} == {"127.0.0.1"}
    with pytest.raises(HTTPError, match="403"):
        build_opener(ProxyHandler({})).open(f"http://127.0.0.1:{port}/api/contents")
