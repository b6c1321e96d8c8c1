"""Each lesson's exercises, as a module of its own: the cases, and the kit's answer that they are checked against."""

from pkgutil import iter_modules

from lpakit.lazy import declared

__all__, __getattr__, __dir__ = declared(
    __name__, **{each.name: [each.name] for each in iter_modules(__path__)}
)
