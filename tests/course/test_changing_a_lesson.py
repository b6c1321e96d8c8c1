"""A learner changes a function in real JupyterLab, and gets a new figure."""

import os

import pytest
from playwright.sync_api import expect

from tests import jupyterlab

pytestmark = pytest.mark.skipif(
    not jupyterlab.CHROMIUM and not os.environ.get("LPAKIT_REQUIRE_BROWSER"),
    reason="Chromium is not installed. Put chromium on the PATH, or set CHROMIUM to a Chrome.",
)
CHANGE_AND_RUN = """async ([before, after]) => {
    const notebook = jupyterapp.shell.currentWidget.content;
    const index = notebook.widgets.findIndex(
        cell => cell.model.type === 'code' && cell.model.sharedModel.source.includes(before));
    const text = notebook.widgets[index].model.sharedModel;
    const start = text.source.indexOf(before);
    text.updateSource(start, start + before.length, after);
    notebook.deselectAll();
    notebook.activeCellIndex = index;
    await jupyterapp.commands.execute('notebook:run-cell');
    return index;
}"""


def change(page, before, after):
    """Change the first code cell that holds `before`, run it, and return it."""
    index = page.evaluate(CHANGE_AND_RUN, [before, after])
    cell = page.locator(".jp-Notebook .jp-Cell").nth(index)
    cell.locator(".jp-OutputArea").scroll_into_view_if_needed()
    return cell


def test_a_longer_step_in_lesson_0_gives_longer_bars_and_names_the_broken_claim(tmp_path):
    with jupyterlab.server(tmp_path) as address, jupyterlab.browser_page() as page:
        jupyterlab.run_all(page, address("00_start_here.ipynb"))
        cell = change(page, "step = 0.1 *", "step = 0.3 *")
        expect(cell).to_contain_text("no longer holds: The step raises", timeout=60_000)
        explorer = cell.locator(".lpakit-explorer")
        expect(explorer).to_contain_text("rises 91% as far", timeout=60_000)
        plot = explorer.locator(".js-plotly-plot").last
        assert plot.evaluate("plot => plot.layout.xaxis2.range[1]") > 0.3
        jupyterlab.redraw(explorer)
        assert not jupyterlab.errors(page)
