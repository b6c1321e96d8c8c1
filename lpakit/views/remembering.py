"""Results that are remembered, so that going back to a setting costs nothing."""

import inspect
from collections.abc import Callable, Iterator
from functools import partial, wraps
from typing import TYPE_CHECKING, Any, ParamSpec, TypeVar
from weakref import WeakKeyDictionary

import pandas as pd

from lpakit.errors import InputError, collected_notices, notice
from lpakit.views.ingredients import Ingredients
from lpakit.views.working import progress

if TYPE_CHECKING:
    from lpakit.gradients.probe import GradientProbe

P = ParamSpec("P")
T = TypeVar("T")
STEP = 42  # pairs between two redraws


def remembered(function: Callable[P, T]) -> Callable[P, T]:
    """A decorator that computes a result once, and again only when something that made it changes.

    That is the arguments, the function's code, the variables and helper functions that it reads,
    and a probe's options and weights. Files and chance are not watched. Every caller gets the same
    object, so copy a result before you change it.

    >>> rate = 2
    >>> grown = remembered(lambda start: print("computing") or rate * start)
    >>> grown(5), grown(5)
    computing
    (10, 10)
    >>> rate = 3
    >>> grown(5)
    computing
    15
    """
    if inspect.isgeneratorfunction(function):
        raise InputError("A function that yields cannot be remembered. Return its last result.")
    memories: WeakKeyDictionary[Any, dict] = WeakKeyDictionary()

    @wraps(function)
    def recall(*given: P.args, **named: P.kwargs) -> T:
        call = inspect.signature(function).bind(*given, **named)
        call.apply_defaults()
        made_by = Ingredients(function, call.arguments, home=function.__module__)
        # Results are kept with their model, and are freed with it.
        known = memories.setdefault(next(iter(made_by.models), remembered), {})
        return _recalled(known, made_by.key, partial(function, *given, **named))

    return recall


def _recalled(known: dict, key: object, compute: Callable[[], T]) -> T:
    """The result under `key`, with the notices that came with it."""
    if key not in known:
        with collected_notices() as notices:
            known[key] = compute(), notices
    result, notices = known[key]
    for text in notices:
        notice(text)
    return result


per_model = remembered  # its name above a function of a probe


@remembered
def _known_parts(probe: "GradientProbe") -> dict:
    """What this model, as it is now, has measured. Its weights are read once for all the parts."""
    return {}


def in_parts(probe: "GradientProbe", pairs: pd.DataFrame) -> Iterator[pd.DataFrame]:
    """`probe.measure(pairs)`, yielding the results so far. `attrs["of"]` is the full count.

    Parts are remembered, so going back to a setting, or on after an interrupt, costs nothing.
    """
    known, parts = _known_parts(probe), []
    step = min(max(STEP, len(pairs) // 50), 5 * STEP)
    keys = {
        start: Ingredients(pairs[start : start + step]).key for start in range(0, len(pairs), step)
    }
    new = {start for start, key in keys.items() if key not in known}
    if new and len(pairs) <= 5000:  # name a bad row before any work, unless that is the longer wait
        probe.encoder.pairs(pairs)
    for start, key in keys.items():
        progress(f"{start:,} of {len(pairs):,} pairs are done.", start / len(pairs))
        parts.append(_recalled(known, key, partial(probe.measure, pairs[start : start + step])))
        if start in new or start + step >= len(pairs):
            results = pd.concat(parts).assign(model=probe.model.name_or_path)
            results.attrs["of"] = len(pairs)
            yield results
