"""Goes as soon as cli.py and tools/minutes.py import from the new modules."""

from lpakit.course.handout import COURSE, SOLUTION, handout
from lpakit.course.marking import mark

__all__ = ["COURSE", "SOLUTION", "handout", "mark"]
