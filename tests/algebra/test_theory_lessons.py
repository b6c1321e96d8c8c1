"""What the theory lessons' own cells give: the sliders for entities."""

import json
from collections import Counter
from functools import cache

import pytest

from lpakit.algebra import example_algebra, factorize, random_slp_features
from lpakit.paths import NOTEBOOKS
from tests.lesson_audit import code_cells, run
from tests.shared_data import shared

ENTITIES = range(2, 9)


@cache
def lesson(start, function):
    """A lesson's names, after running it as far as the cell that defines `function`."""
    scope = {"__name__": "__main__"}
    [path] = NOTEBOOKS.glob(f"{start}*.ipynb")
    for source in code_cells(path):
        run(source, scope)
        if f"def {function}(" in source:
            return scope


def components(n):
    name = "projectors_of_a_lookup_table"
    project = lesson("extras/groups", name)[name]
    return [round(each.trace()) for each in project(n)]


@pytest.fixture(autouse=True)
def _no_saved_answers(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


@pytest.mark.parametrize("n", ENTITIES)
def test_the_isotypic_components_have_the_dimensions_of_the_hook_formula(n):
    by_formula = [2, 3 * (n - 1), n * (n - 3) // 2, (n - 1) * (n - 2) // 2]
    assert components(n) == {2: [2, 2], 3: [2, 6, 1]}.get(n, by_formula)


@pytest.mark.parametrize("n", ENTITIES)
@pytest.mark.parametrize("friends", [False, True])
def test_the_parts_of_lesson_5_are_as_large_as_even_and_odd_tables(n, friends):
    ranks = lesson("05", "dimensions")["dimensions"](n, friends)
    assert ranks == [(1 + friends) * n * (n + 1) // 2, 0, 0, n * (n - 1) // 2]


@pytest.mark.parametrize("n", ENTITIES)
def test_the_components_and_the_parities_have_the_reference_values(n):
    reference = json.loads(shared("expected/theory.json").read_text("utf-8"))
    shapes = reference["irreducibles"][str(n)]
    plain = reference["cases"]["a"]["by_n"][str(n)]
    copies = Counter(plain["even"]) + Counter(plain["odd"])
    order = sorted(shapes, key=lambda shape: -shapes[shape]["transposition_sum_eigenvalue"])
    assert components(n) == [copies[shape] * shapes[shape]["dim"] for shape in order]
    for case, friends in [("a", False), ("c", True)]:
        wanted = reference["cases"][case]["by_n"][str(n)]
        ranks = lesson("05", "dimensions")["dimensions"](n, friends)
        world = example_algebra(n, friends=friends)
        blocks = factorize(world, random_slp_features(world))
        assert len(blocks) == wanted["blocks"]
        assert ranks == [wanted["dim_even"], 0, 0, wanted["dim_odd"]]
        named = [(",".join(map(str, block.shape)), block) for block in blocks]
        assert all(block.dimension == shapes[name]["dim"] for name, block in named)
        for word, parity in [("even", 1), ("odd", -1)]:
            assert Counter(name for name, block in named if block.parity == parity) == wanted[word]
