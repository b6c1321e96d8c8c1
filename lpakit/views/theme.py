"""The look of figures, under the names that it was released with. It lives in `lpakit.plot`."""

from lpakit.plot.theme import *  # noqa: F403
from lpakit.plot.theme import BLUE, PALE_BLUE, ZERO
from lpakit.plot.theme import PALE_VERMILION as PALE_RED  # noqa: F401
from lpakit.plot.theme import VERMILION as RED  # noqa: F401

UNSIGNED = [[0.0, ZERO], [0.08, PALE_BLUE], [1.0, BLUE]]
