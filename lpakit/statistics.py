"""The bootstrap behind the means of a run and the shares of an edit."""

import numpy as np


def ratio_interval(tops: np.ndarray, bottoms: np.ndarray) -> tuple[float, float]:
    """The 95% interval of sum(tops) / sum(bottoms), when their entries are resampled in pairs.

    These are the 2,000 draws of scipy.stats.bootstrap with seed 0. It is slow to import.
    """
    if len(tops) < 2:
        return np.nan, np.nan
    generator = np.random.default_rng(0)
    draws = (generator.integers(len(tops), size=(100, len(tops))) for _ in range(20))
    ratios = [tops[drawn].sum(1) / bottoms[drawn].sum(1) for drawn in draws]
    return tuple(np.percentile(ratios, [2.5, 97.5]))
