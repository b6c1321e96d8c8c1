"""The lessons as a reader meets them: `lpakit lab`, real JupyterLab, and Chromium."""

import io
import os
import re
from urllib.error import HTTPError
from urllib.parse import urlsplit
from urllib.request import ProxyHandler, build_opener

import nbformat
import pandas as pd
import psutil
import pytest
from playwright.sync_api import expect

from lpakit.paths import NOTEBOOKS
from lpakit.views.live import TYPED
from tests import jupyterlab
from tests.tiny import saved, tiny_model
from tools.site import PAGES

pytestmark = pytest.mark.skipif(
    not jupyterlab.CHROMIUM and not os.environ.get("LPAKIT_REQUIRE_BROWSER"),
    reason="Chromium is not installed. Put it on the PATH, or set CHROMIUM to a Chrome executable.",
)
expect.set_options(timeout=60_000)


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


@pytest.fixture
def look(page, tmp_path):
    """Leaves a screenshot in the test's folder, for a person to look at."""
    return lambda name: page.screenshot(path=tmp_path / f"{name}.png")


def run_cell(source, course, page, address):
    name = f"scratch-{len(list(course.iterdir()))}.ipynb"
    metadata = {"kernelspec": {"name": "python3", "display_name": "Python 3"}}
    cells = [nbformat.v4.new_code_cell(source)]
    nbformat.write(nbformat.v4.new_notebook(cells=cells, metadata=metadata), course / name)
    jupyterlab.run_all(page, address(name))
    return name


def check_lesson(name, page, address):
    jupyterlab.run_all(page, address(name))
    cells = nbformat.read(NOTEBOOKS / name, 4).cells
    texts = [
        output.get("data", {}).get("text/plain", "")
        for c in cells
        for output in c.get("outputs", [])
    ]
    explorers = page.locator(".lpakit-explorer")
    expect(explorers).to_have_count(
        sum(text.startswith("Explorer:") for text in texts), timeout=60_000
    )
    assert explorers.count() and not jupyterlab.errors(page)
    touched = 0
    for explorer in explorers.all():
        if jupyterlab.touch(explorer):
            touched += 1
        else:
            jupyterlab.redraw(explorer)
    assert touched or name not in SOME
    assert not jupyterlab.errors(page) and not page.locator("mjx-merror").all_inner_texts()


# nbval sweeps every lesson's controls, so the browser takes only the first lessons that have
# figures to touch, unless LPAKIT_ALL_LESSONS is set.
SOME = [path.name for path in PAGES if path.name[:2] in ("00", "01", "02", "03", "07")]
ALL = [path.relative_to(NOTEBOOKS).as_posix() for path in PAGES]


@pytest.mark.parametrize("name", ALL if os.environ.get("LPAKIT_ALL_LESSONS") else SOME)
def test_every_explorer_of_a_lesson_answers_its_controls_and_the_mouse(name, page, address, look):
    check_lesson(name, page, address)
    look("moved")


def test_explorers_outlive_anywidgets_deadline_on_a_busy_page(course, page, address):
    page.add_init_script(
        "const timeout = AbortSignal.timeout; AbortSignal.timeout = () => timeout(0)"
    )
    run_cell(SQUARES, course, page, address)
    jupyterlab.redraw(page.locator(".lpakit-explorer"))


def test_a_broken_or_deaf_callback_fails_that_check(course, page, address):
    source = """
from IPython.display import display
from lpakit import explore
display(explore(lambda x=0: [0, 1 // (1 - x)], x=(0, 1)))
display(explore(lambda x=0: [0, 1], x=(0, 1)))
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


SQUARES = """
import time
import pandas as pd
from lpakit import explore, plot
explore(lambda power=2: {f"{x} to the {power}": x**power for x in (2, 3)}, power=(1, 5))
"""


def test_a_saved_lesson_shows_its_last_figure_without_a_kernel(course, page, address, look):
    name = run_cell(SQUARES, course, page, address)
    explorer, note = (
        page.locator(".lpakit-explorer"),
        page.get_by_text("To bring the controls back"),
    )
    jupyterlab.redraw(explorer)
    expect(page.locator(".lpakit-still")).to_contain_text("power: 3")
    expect(note).to_be_hidden()
    expect(page.get_by_text("2 to the 3").locator("visible=true")).to_have_count(1)
    page.evaluate("jupyterapp.commands.execute('docmanager:save').then(() => null)")

    page.goto(address(name))  # the kernel is still alive
    jupyterlab.redraw(explorer)
    expect(note).to_be_hidden()
    look("reloaded")

    jupyterlab.shut_down(page)
    expect(note).to_be_visible()
    page.goto(address(name))
    page.get_by_text("model not found").wait_for(state="attached")
    expect(page.get_by_text("model not found")).to_be_hidden()
    expect(page.get_by_text("2 to the 3")).to_be_visible()
    expect(note).to_be_visible()
    look("reopened")


def test_an_interrupt_says_so_and_offers_what_was_finished(course, page, address, look):
    source = """
def slow(rows=1):
    for done in range(1, rows + 1):
        time.sleep(600 if done == 3 else 0)
        yield pd.DataFrame({"row": range(done)})
count = lambda table: f"{len(table)} done"
explore(slow, caption=count, button="Measure", download="rows", rows=[1, 5])
"""
    run_cell(SQUARES + source, course, page, address)
    explorer = page.locator(".lpakit-explorer")
    cells = page.locator(".jp-Cell").count()
    explorer.locator("select").press("b")  # JupyterLab would insert a cell
    explorer.locator("select").press("ArrowDown")
    expect(explorer.locator("select")).to_have_value("5")
    expect(explorer.locator(".lpakit-stale")).to_contain_text("1 done")
    explorer.get_by_role("button", name="Measure").dblclick()
    expect(explorer).to_contain_text("2 done")
    expect(explorer).to_contain_text("Working")
    look("working")
    explorer.get_by_role("button", name="Stop").press("Enter")
    expect(explorer).to_contain_text("Stopped")
    page.wait_for_timeout(1000)  # a second run would have begun by now
    expect(explorer).not_to_contain_text("Working", timeout=1000)
    assert page.locator(".jp-Cell").count() == cells
    with page.expect_download() as download:
        explorer.get_by_text("Download rows.csv").click()
    assert list(pd.read_csv(download.value.path()).row) == [0, 1]
    look("interrupted")


def test_a_reader_loads_a_folder_uploads_facts_and_downloads_the_results(
    course, page, address, tmp_path, look
):
    first, second = (saved(tiny_model(kind), tmp_path / kind) for kind in ("qwen3", "llama"))
    source = f"""
from IPython.display import display
from lpakit import load_pairs, plot
from lpakit.views import ModelChooser, Upload, in_parts
chooser = ModelChooser({first!r})
measure = lambda probe, file: in_parts(probe, load_pairs(file))
count = lambda table: f"{{len(table)}} of {{table.attrs['of']}} pairs"
more = dict(caption=count, wait=True, download="results.csv", file=Upload())
display(chooser, chooser.live(measure, plot.alignment, **more))
"""
    run_cell(source, course, page, address)
    page.get_by_label("or any name or folder").fill(second)
    page.get_by_label("or any name or folder").press("Enter")
    page.get_by_text(f"{second} is loaded").wait_for()
    expect(page.locator(".lpakit-stale")).to_be_visible()
    explorer = page.locator(".lpakit-explorer")

    def upload(name, text="", size=0, encoding="utf-8"):
        (tmp_path / name).write_text(text, encoding=encoding)
        if size:
            os.truncate(tmp_path / name, size)
        with page.expect_file_chooser() as dialog:
            page.get_by_role("button", name="Upload facts").click()
        dialog.value.set_files(tmp_path / name)

    upload("huge.csv", size=201_000_000)
    expect(explorer).to_contain_text(
        "huge.csv was not uploaded: it has 201 MB, and the limit is 200 MB"
    )
    look("oversized")
    upload("bad.csv", "prompt;negated_prompt;target\nA is;A is not;\n")
    expect(explorer.locator(".lpakit-error")).to_contain_text("target")
    expect(explorer.locator(".lpakit-stale")).to_be_visible()
    rows = "".join(f"C{n} is;C{n} is not;x;{'y' * 100_000}\n" for n in range(65))  # 13 MB
    upload("large.csv", "prompt;negated_prompt;target;note\n" + rows)
    expect(explorer).to_contain_text("65 of 65 pairs")
    upload(
        "mine.csv",
        "Prompt;Negated prompt;Target\n<b>A</b> is;<b>A</b> is not;007\nB is;B is not;=1+1\n",
    )
    expect(explorer).to_contain_text("2 of 2 pairs")
    with page.expect_download() as download:
        page.get_by_text("Download results.csv").click()
    results = pd.read_csv(io.BytesIO(download.value.path().read_bytes()), dtype=str)
    assert list(results.target) == ["007", "'=1+1"] and set(results.model) == {second}
    look("uploaded")

    menu = page.locator(".widget-dropdown select").first
    typed = page.get_by_label("or any name or folder")
    expect(menu).to_have_value(TYPED)
    menu.select_option(index=0)
    expect(typed).to_have_value("")


def test_jupyterlab_keeps_its_token_and_listens_on_loopback_only(address):
    port = urlsplit(address("")).port
    sockets = [
        socket for child in psutil.Process().children(True) for socket in child.net_connections()
    ]
    assert {s.laddr.ip for s in sockets if s.status == "LISTEN" and s.laddr.port == port} == {
        "127.0.0.1"
    }
    with pytest.raises(HTTPError, match="403"):
        build_opener(ProxyHandler({})).open(f"http://127.0.0.1:{port}/api/contents")


TOUCH = """
import time
from IPython.display import display
from lpakit import explore, plot
calls = []
def arrow(x=0.5, y=0.5):
    calls.append(time.sleep(0.2))
    return {"tip": (x, y)}
draw = lambda tip: (plot.row(plot.vectors(tip, reach=2), plot.bars([1])), f"{tip} in {len(calls)}.")
span = (-1.5, 1.5, 0.1)
display(explore(arrow, draw, drag=lambda x, y: {"x": x, "y": y}, x=span, y=span))
grid = lambda cells: (plot.grid([[1, 2, 3], [4, 5, 6]]), f"[{cells}]")
explore(grid, click=lambda x, y, cells: {"cells": f"{cells}{y}{x} "}, cells="")
"""


def test_a_mouse_and_a_finger_drag_and_click_and_drags_never_queue(course, address):
    with jupyterlab.browser_page(height=1500, has_touch=True) as page:
        run_cell(TOUCH, course, page, address)
        plane, grid = (page.locator(".lpakit-explorer").nth(number) for number in (0, 1))
        jupyterlab.drag(plane, (0.5, 0.5), (1, 0.3), steps=1)
        expect(plane).to_contain_text("{'tip': (1.0, 0.3)} in 2.")
        path = [jupyterlab.pixel(plane, x, 0.3) for x in (0.6, 0.2, -0.2, -0.6, -1)]
        page.mouse.down()
        plane.locator(".js-plotly-plot").first.evaluate(  # faster than the kernel can answer
            """(plot, path) => path.forEach(([clientX, clientY]) => plot.dispatchEvent(
                new PointerEvent("pointermove", { clientX, clientY, bubbles: true })))""",
            path,
        )
        page.mouse.up()
        expect(plane).to_contain_text("(-1.0, 0.3)")
        assert int(re.search(r"in (\d+)\.", plane.inner_text())[1]) <= 4  # queued, they make 7
        expect(plane.locator(".nsewdrag").first).to_have_css("cursor", "grab")
        expect(plane.locator(".widget-readout").first).to_have_text("−1.00")

        finger = page.context.new_cdp_session(page)
        for kind, point in [("Start", (0, 0)), ("Move", (0, 0.5)), ("Move", (0, 1))]:
            x, y = jupyterlab.pixel(plane, *point)
            touch = {"type": f"touch{kind}", "touchPoints": [{"x": x, "y": y}]}
            finger.send("Input.dispatchTouchEvent", touch)
        finger.send("Input.dispatchTouchEvent", {"type": "touchEnd", "touchPoints": []})
        expect(plane).to_contain_text("(0.0, 1.0)")

        page.mouse.dblclick(*jupyterlab.pixel(grid, 2.2, 0.8))
        page.touchscreen.tap(*jupyterlab.pixel(grid, 0, 0))
        expect(grid).to_contain_text("[12 12 00 ]")
        jupyterlab.shut_down(page)
