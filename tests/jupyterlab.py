"""Real JupyterLab on loopback, driven through Chromium."""

import os
import secrets
import shutil
import socket
import subprocess
import sys
import time
from contextlib import contextmanager
from pathlib import Path

import psutil
from playwright.sync_api import sync_playwright

CHROMIUM = (
    os.environ.get("CHROMIUM") or shutil.which("chromium") or shutil.which("chromium-browser")
)
QUIET = [
    "--disable-gpu",
    "--disable-quic",
    "--disable-background-networking",
    "--disable-component-update",
]


@contextmanager
def browser_page(width=1200, height=1000, **more):
    with sync_playwright() as playwright:
        browser = playwright.chromium.launch(executable_path=CHROMIUM, args=QUIET)
        page = browser.new_page(viewport={"width": width, "height": height}, **more)
        page.set_default_timeout(120_000)
        yield page
        browser.close()


@contextmanager
def server(folder: Path, theme="JupyterLab Light", python=sys.executable):
    """Run `lpakit lab` on `folder`, and yield a function from a notebook's name to its address."""
    for name, text in {
        "notebook-extension/tracker": '{"windowingMode": "none"}',
        "apputils-extension/themes": f'{{"theme": "{theme}"}}',
        "apputils-extension/notification": '{"fetchNews": "false", "checkForUpdates": false}',
    }.items():
        path = folder / ".settings" / "@jupyterlab" / f"{name}.jupyterlab-settings"
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_text(text)
    with socket.socket() as probe:
        probe.bind(("127.0.0.1", 0))
        port = probe.getsockname()[1]
    token = secrets.token_hex()
    command = [python, "-m", "lpakit", "lab", ".", "--no-browser", "--expose-app-in-browser"]
    command += [f"--port={port}", "--LabApp.extension_manager=readonly"]
    env = os.environ | {
        "JUPYTER_TOKEN": token,
        "JUPYTERLAB_SETTINGS_DIR": str(folder / ".settings"),
        "JUPYTERLAB_WORKSPACES_DIR": str(folder / ".workspaces"),
    }
    with (folder / ".log").open("w") as log:
        process = psutil.Popen(command, cwd=folder, env=env, stdout=log, stderr=subprocess.STDOUT)
    try:
        for _ in range(600):
            with socket.socket() as probe:
                if probe.connect_ex(("127.0.0.1", port)) == 0:
                    break
            time.sleep(0.1)
        yield lambda name: f"http://127.0.0.1:{port}/lab/tree/{name}?token={token}&reset"
    finally:
        for child in [*process.children(recursive=True), process]:
            child.kill()


def run_all(page, address):
    """Open a notebook and run all its cells."""
    page.goto(address)
    context = "window.jupyterapp?.shell.currentWidget?.sessionContext"
    page.wait_for_function(f"{context}?.session?.kernel?.status === 'idle'", timeout=120_000)
    page.evaluate("jupyterapp.shell.collapseLeft()")
    page.evaluate("jupyterapp.commands.execute('notebook:run-all-cells').then(() => null)")


def shut_down(page):
    page.evaluate("jupyterapp.serviceManager.sessions.shutdownAll()")


def drawn(explorer):
    """What is on an explorer's canvas, less the identifiers that plotly draws at random."""
    plot = explorer.locator(".js-plotly-plot").last
    plot.locator(".main-svg").first.wait_for(timeout=60_000)
    assert plot.evaluate("plot => plot.data.length"), "the figure is blank"
    return plot.evaluate(
        """plot => plot.previousSibling.textContent
            + [...plot.querySelectorAll('path, text, image')]
            .map(shape => [shape.textContent, ...['d', 'transform', 'style', 'href', 'xlink:href']
            .map(name => shape.getAttribute(name))]).join()"""
    )


def nudge(explorer):
    """Move an explorer's first control as a reader would, and press its button if it has one."""
    control = explorer.locator(
        ".noUi-handle, select, input[type=checkbox], input[type=text], textarea"
    ).first
    if not control.count() and explorer.get_by_role("button", name="Upload").count():
        return upload(explorer)
    if not control.count():
        return explorer.locator("button.mod-primary").click()
    control.scroll_into_view_if_needed()
    kind = control.evaluate("element => element.type ?? 'slider'")
    if kind == "slider":
        at_top = control.get_attribute("aria-valuenow") == control.get_attribute("aria-valuemax")
        control.press("ArrowLeft" if at_top else "ArrowRight")
    elif kind == "checkbox":
        control.click()
    elif kind in ("text", "textarea"):
        control.fill("Today " + control.input_value())
        control.blur()
    else:
        control.select_option(
            index=control.evaluate("menu => (menu.selectedIndex + 1) % menu.length")
        )
    if explorer.locator("button.mod-primary").count():
        explorer.locator("button.mod-primary").click()


def upload(explorer):
    with explorer.page.expect_file_chooser() as asked:
        explorer.get_by_role("button", name="Upload").click()
    sheet = b"prompt,negated_prompt,target\n"
    sheet += b"Rome is in,Rome is not in,Italy\nOslo is in,Oslo is not in,Norway"
    asked.value.set_files({"name": "facts.csv", "mimeType": "text/csv", "buffer": sheet})


def errors(page):
    """The text of every traceback, failed callback and broken widget on the page."""
    marks = ".lpakit-error, .jupyter-widgets.icon-error, .jupyter-widgets-error-widget"
    tracebacks = (
        "[data-mime-type*='stderr']:has-text('Error')"  # a download's messages go there too
    )
    return page.locator(f"{marks}, {tracebacks}").all_inner_texts()


def redraw(explorer, seconds=60):
    """Nudge an explorer, and fail unless its drawn figure changes without an error."""
    before, deadline = drawn(explorer), time.monotonic() + seconds
    nudge(explorer)
    while drawn(explorer) == before and not errors(explorer):
        assert time.monotonic() < deadline, (
            f"the figure stayed still: {explorer.inner_text()[:200]}"
        )
        explorer.page.wait_for_timeout(100)
    assert not errors(explorer), errors(explorer)


def pixel(explorer, x, y):
    """Where a point of an explorer's first panel lies in the window."""
    plot = explorer.locator(".js-plotly-plot:has(.subplot)").first
    plot.scroll_into_view_if_needed()
    return plot.evaluate(
        """(plot, [x, y]) => {
            const { xaxis, yaxis } = plot._fullLayout, { left, top } = plot.getBoundingClientRect();
            return [left + xaxis._offset + xaxis.c2p(x), top + yaxis._offset + yaxis.c2p(y)];
        }""",
        [x, y],
    )


def drag(explorer, start, end, steps=5):
    """Drag with the mouse from one point of the first panel to another."""
    mouse, start, end = explorer.page.mouse, pixel(explorer, *start), pixel(explorer, *end)
    mouse.move(*start)
    mouse.down()
    mouse.move(*end, steps=steps)
    mouse.up()


def touch(explorer, seconds=20):
    """If the cursor invites it, use the mouse on the first panel until the figure changes."""
    before, page = drawn(explorer), explorer.page
    area = explorer.locator(".nsewdrag").first
    for across, down in [(0.3, 0.3), (0.9, 0.85), (0.6, 0.6), (0.15, 0.9)] * area.count():
        area.scroll_into_view_if_needed()
        box = area.bounding_box()
        x, y = box["x"] + across * box["width"], box["y"] + down * box["height"]
        page.mouse.move(x, y)
        cursor = area.evaluate("area => area.style.cursor")
        if not cursor:
            break
        page.mouse.down()
        page.mouse.move(x - 20 * (cursor == "grab"), y, steps=2)
        page.mouse.up()
        deadline = time.monotonic() + seconds / 4
        while time.monotonic() < deadline or explorer.locator(".lpakit-working").count():
            assert not errors(explorer), errors(explorer)
            if drawn(explorer) != before:
                return cursor
            page.wait_for_timeout(100)
    else:
        assert not area.count(), f"the figure ignores the mouse: {explorer.inner_text()[:200]}"
    return None
