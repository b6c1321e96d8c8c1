"""Names beside their lines, so that a figure needs no legend."""

import numpy as np

from lpakit.plot.marks import Spec, labels

# As shares of a small panel: the width of a letter, and the height of a line of text.
LETTER, LINE = 0.021, 0.09
ALONG = np.linspace(0, 1, 41)


def labelled_lines(traces: list[Spec], x: Spec, y: Spec) -> list[Spec]:
    """The traces, with each line's name where it is clear of all else. Failing that, a legend."""
    named = [trace for trace in traces if "name" in trace]
    if not named:
        return traces
    x_log, y_log = (axis.get("type") == "log" for axis in (x, y))
    with np.errstate(all="ignore"):
        across = np.log10(named[0]["x"]) if x_log else named[0]["x"]
        up = np.array([np.log10(each["y"]) if y_log else each["y"] for each in named])
    if not np.isfinite(across).all() or not np.isfinite(up).any():
        return traces
    low, high = y.get("range") or np.percentile(up[np.isfinite(up)], [0, 100])
    places, order = across.min() + np.ptp(across) * ALONG, across.argsort()
    lines = [np.interp(places, across[order], each[order] - low) / (high - low or 1) for each in up]
    texts = []
    taken = list(lines)
    for trace, own in zip(named, lines, strict=True):
        spot = _clearest(own, np.array(taken), 1 + int(len(trace["name"]) * LETTER * 40))
        if not spot:
            return traces
        window, height = spot
        taken.append(np.full(len(ALONG), np.nan))
        taken[-1][window] = height
        point = np.array([places[window].mean(), low + height * (high - low or 1)])
        point = np.where([x_log, y_log], 10 ** point.clip(max=300), point)
        texts.append(labels([point], [trace["name"]], trace["line"]["color"]))
    return [trace | {"showlegend": False} for trace in traces] + texts


def _clearest(own: np.ndarray, taken: np.ndarray, width: int) -> tuple[slice, float] | None:
    """The stretch and the height, just above or below a line, that are furthest from the others."""
    best, spot = 0.0, None
    for start in range(len(own) - width, -1, -2):
        window = slice(start, start + width)
        near, others = own[window], taken[:, window]
        for height in (near.max() + 0.6 * LINE, near.min() - 0.6 * LINE):
            gaps = np.abs(others - height)
            crossed = (np.diff(np.sign(others - height)) ** 2 > 0).any()
            clear = np.sort(np.nan_to_num(gaps, nan=1).min(axis=1))
            score = 1 + min(clear[1:].min(initial=1), 0.25) - 0.3 * np.ptp(near)
            if clear[0] > 0.55 * LINE and not crossed and -0.04 < height < 1.08 and score > best:
                best, spot = score, (window, height)
    return spot
