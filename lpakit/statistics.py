"""The one bootstrap, and the interval of a share."""

from collections.abc import Callable
from typing import Any

import numpy as np


def bootstrap(
    statistic: Callable[[np.ndarray], Any], count: int, resamples: int = 2000
) -> tuple[float, float]:
    """The 95% interval of a statistic, when `count` units are drawn again with replacement.

    `statistic` gets the numbers of the units in 100 resamples, [resample, unit], and gives a value
    for each. The draws are those of scipy.stats.bootstrap with seed 0, which is slow to import.
    """
    if count < 2:
        return np.nan, np.nan
    generator = np.random.default_rng(0)
    draws = (generator.integers(count, size=(100, count)) for _ in range(resamples // 100))
    return tuple(np.percentile(list(map(statistic, draws)), [2.5, 97.5]))


def ratio_interval(tops: np.ndarray, bottoms: np.ndarray) -> tuple[float, float]:
    """The 95% interval of sum(tops) / sum(bottoms), when their entries are resampled in pairs."""
    return bootstrap(lambda drawn: tops[drawn].sum(1) / bottoms[drawn].sum(1), len(tops))


def wilson(share: float, count: int) -> tuple[float, float]:
    """The 95% interval of a share. Unlike a bootstrap's, it has a width at 0 and at 1.

    >>> np.round(wilson(1.0, 10), 2).tolist()
    [0.72, 1.0]
    """
    spread = 1.96**2 / count
    half = np.sqrt(spread * share * (1 - share) + spread**2 / 4)
    return (share + spread / 2 - half) / (1 + spread), (share + spread / 2 + half) / (1 + spread)
