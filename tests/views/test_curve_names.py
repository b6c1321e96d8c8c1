"""The names that the browser writes beside curves."""

import numpy as np
import pandas as pd
import pytest

from lpakit import plot
from lpakit.plot.theme import as_json
from tests.jupyterlab import CHROMIUM
from tools import stills


@pytest.mark.skipif(not CHROMIUM, reason="Chromium is not installed.")
def test_a_name_lies_nearest_its_own_curve_and_a_crowd_gets_a_legend():
    x = np.linspace(1, 10, 50)
    table = pd.DataFrame({"rising": x, "falling": 11 - x, "level": 2 + 0 * x}, x)
    traces = "document.querySelector('.js-plotly-plot').data"
    with stills.easel() as page:
        for log, scale in [("", np.array), ("xy", np.log)]:
            assert not stills.show(page, as_json(plot.curves(table, log=log)))
            names = page.evaluate(traces)[3:]
            assert len(names) == 3 and not page.locator(".legend").count()
            for name in names:
                there = [np.interp(name["x"][0], x, table[column]) for column in table]
                nearest = np.abs(scale(there) - scale(name["y"][0])).argmin()
                assert [table.columns[nearest]] == name["text"]
        stills.show(page, as_json(plot.curves({f"line {n}": 0 * x + 1 for n in range(6)})))
        assert page.locator(".legend").count()
