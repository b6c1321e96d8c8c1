"""What an explorer and a figure send to Colab, with a stand-in for its module."""

import sys
from unittest.mock import Mock

import IPython.display
from anywidget import _util

from lpakit import explore, plot
from lpakit.views import canvas


def test_colab_gets_its_widget_manager_a_lone_widget_and_figures_as_html(monkeypatch):
    colab, shown = Mock(), []
    monkeypatch.setitem(sys.modules, "google.colab", colab)
    monkeypatch.setitem(sys.modules, "google.colab.output", colab.output)
    for module in (canvas, IPython.display):
        monkeypatch.setattr(module, "display", lambda bundle, **_: shown.append(bundle))
    canvas._painter.cache_clear()
    _util.enable_custom_widget_manager_once.cache_clear()

    explore(lambda x: x, x=(0, 2))._ipython_display_()
    plot.bars([1])._ipython_display_()
    colab.output.enable_custom_widget_manager.assert_called_once()
    assert [set(bundle) for bundle in shown] == [{canvas.WIDGET, "text/plain"}, {"text/html"}]
