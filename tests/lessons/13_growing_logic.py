"""Lesson 13: wrong answers, broken formulas and invited changes."""

import gc

import numpy as np

from lpakit.views import Explorer

# The sweep presses Train, so it gets a few steps of the cheapest model to start from.
for thing in gc.get_objects():
    if type(thing) is Explorer and "steps" in thing.controls:
        thing.controls["steps"].value = 10
        thing.controls["learner"].value = "product"

SWEEP = {"steps": [20], "seed": [1], "in_full": [0.3], "learner": ["transformer", "product"]}
BREAKS = [
    ("np.stack([holds, ~holds, holds, ~holds]", "np.stack([holds, ~holds, ~holds, holds]"),
    ("(pair - mirrored) * self.odd", "(pair + mirrored) * self.odd"),
]
INVITED = [("world.sentences[-8:]", "world.sentences[:8]", 0)]


def _nearest(wanted, words):
    cosines = wanted @ words.T / np.outer(*[np.linalg.norm(words, axis=1)] * 2)
    return cosines.argmax(axis=1), cosines.max(axis=1)


def find_converses__flips_nothing(even, odd):
    return _nearest(np.hstack([even, odd]), np.hstack([even, odd]))


def find_converses__flips_the_even_part(even, odd):
    return _nearest(np.hstack([-even, odd]), np.hstack([even, odd]))


def find_converses__flips_both_sides(even, odd):
    return _nearest(np.hstack([even, -odd]), np.hstack([even, -odd]))


def find_converses__of_inner_products(even, odd):
    products = even @ even.T - odd @ odd.T
    return products.argmax(axis=1), products.max(axis=1)
