"""The site that `make site` built, opened in Chromium from the folder that LPAKIT_SITE names."""

import os
from pathlib import Path

import pytest
from playwright.sync_api import expect

from tests import jupyterlab
from tools.stills import LEGIBILITY

SITE = Path(os.environ.get("LPAKIT_SITE", "site")).resolve()
PAGES = sorted(str(path.relative_to(SITE)) for path in SITE.glob("notebooks/**/*.html"))
pytestmark = pytest.mark.skipif(
    "LPAKIT_SITE" not in os.environ,
    reason="Building the site takes minutes. `make test-site` runs these tests.",
)
PHONE = {"width": 390, "height": 800, "has_touch": True, "is_mobile": True}
DESKTOP = {"width": 1300, "height": 900, "color_scheme": "dark"}


def figures(page, name):
    """A page's figures, once all are drawn."""
    page.goto((SITE / name).as_uri())
    page.add_script_tag(path=LEGIBILITY)
    for figure in page.locator(".lpakit-figure").all():
        figure.scroll_into_view_if_needed()
        expect(figure).to_contain_class("drawn", timeout=60_000)
    return page.locator(".lpakit-figure")


@pytest.mark.parametrize("screen", [DESKTOP, PHONE], ids=["desktop", "phone"])
def test_a_slider_moves_the_figure_and_loads_only_its_own_state(screen, tmp_path):
    with jupyterlab.browser_page(**screen) as page:
        asked = []
        page.on("request", lambda request: asked.append(request.url))
        figure = (
            figures(page, "notebooks/02_gradients_as_features.html")
            .filter(has=page.get_by_role("slider"))
            .first
        )
        before = jupyterlab.drawn(figure), figure.locator(".plot").text_content()
        assert not [url for url in asked if "/states/" in url]
        figure.get_by_role("slider").first.press("End")
        expect(figure.locator(".plot")).not_to_have_text(before[1])
        expect(figure.locator(".stale")).to_have_count(0)
        assert (
            jupyterlab.drawn(figure) != before[0]
            and len([url for url in asked if "/states/" in url]) == 1
        )
        assert all(url.startswith(("file:", "data:", "blob:")) for url in asked)
        figure.screenshot(path=tmp_path / "moved.png")


@pytest.mark.parametrize("screen", [DESKTOP, PHONE], ids=["desktop", "phone"])
def test_every_figure_is_legible_and_no_page_is_wider_than_the_screen(screen):
    faults = []
    with jupyterlab.browser_page(**screen) as page:
        page.on("pageerror", lambda error: faults.append(f"{page.url}: {error}"))
        for name in PAGES:
            for figure in figures(page, name).all():
                found = figure.evaluate(
                    "(figure, dark) => illegible(figure, dark)", screen is DESKTOP
                )
                faults += [f"{name}: {fault}" for fault in found]
            if page.evaluate("document.documentElement.scrollWidth") > screen["width"]:
                faults.append(f"{name} is too wide")
    assert len(PAGES) > 13 and not faults, "\n".join(faults)


def test_a_swipe_on_a_histogram_scrolls_the_page_though_its_bars_can_be_clicked():
    with jupyterlab.browser_page(**PHONE) as page:
        figure = figures(page, "notebooks/00_start_here.html").nth(1)
        figure.evaluate("figure => figure.scrollIntoView({block: 'center', behavior: 'instant'})")
        before, top = jupyterlab.drawn(figure), page.evaluate("scrollY")
        area, touch = (
            figure.locator(".nsewdrag").first.bounding_box(),
            page.context.new_cdp_session(page),
        )
        for step, kind in enumerate(["touchStart", *["touchMove"] * 8, "touchEnd"]):
            point = {
                "x": area["x"] + area["width"] / 2,
                "y": area["y"] + area["height"] - 10 - 20 * step,
            }
            touch.send(
                "Input.dispatchTouchEvent",
                {"type": kind, "touchPoints": [point] * (kind != "touchEnd")},
            )
        page.wait_for_function(f"scrollY > {top + 50}", timeout=20_000)
        assert jupyterlab.drawn(figure) == before


@pytest.mark.parametrize("screen", [DESKTOP, PHONE], ids=["desktop", "phone"])
def test_the_front_page_has_a_figure_to_drag_and_a_way_into_lesson_0(screen, tmp_path):
    with jupyterlab.browser_page(**screen) as page:
        figure = figures(page, "index.html")
        expect(figure).to_contain_text("its negation rises")
        assert not figure.evaluate("(figure, dark) => illegible(figure, dark)", screen is DESKTOP)
        page.screenshot(path=tmp_path / "front.png", full_page=True)
        jupyterlab.drag(figure, (0.8, 0.4), (-1, 0))
        expect(figure).to_contain_text("its negation falls 100%")
        expect(figure.locator("output")).to_have_text("180")
        page.get_by_role("link", name="Start with lesson 0").click()
        assert page.url.endswith("00_start_here.html")


def test_a_link_lands_on_its_section_though_the_figures_above_it_grow():
    with jupyterlab.browser_page(**PHONE) as page:
        page.goto((SITE / "notebooks/02_gradients_as_features.html").as_uri() + "#going-deeper")
        page.wait_for_selector(".lpakit-figure.drawn")
        page.wait_for_timeout(3000)
        assert 0 <= page.locator("#going-deeper > h2").bounding_box()["y"] < 150


@pytest.mark.parametrize(
    ("words", "lesson"), [("Theorem 3", "06_"), ("Theorem 1", "04_"), ("Lemma 3", "03_")]
)
def test_a_search_for_a_statement_finds_its_lesson_first(words, lesson):
    with jupyterlab.browser_page() as page:
        page.goto(f"{(SITE / 'search.html').as_uri()}?q={words}")
        assert lesson in page.locator("ul.search li a").first.get_attribute("href")


def test_a_live_figure_says_that_it_is_a_still_and_the_prose_asks_for_no_click():
    with jupyterlab.browser_page() as page:
        expect(figures(page, "notebooks/07_gradient_alignment.html").first).to_contain_text(
            "needs a live model"
        )
        prose = " ".join(page.locator("article p").all_inner_texts())
        assert "press Measure" not in prose and "Run All" not in prose
