"""Lesson 1: wrong answers, broken formulas and invited changes."""

BREAKS = [
    ("return {(t, h) for h, t in r}", "return {(h, t) for h, t in r}"),
    ("return set(product(people, people)) - r", "return set(product(people, people))"),
    ("(witness, t) in s", "(t, witness) in s"),
    ("turned: True", "turned: False"),
]
INVITED = [
    ('["Ann", "Bo", "Cy", "Di"]', '["Ann", "Bo", "Cy", "Di", "Zoe"]'),
    ("compose(r, r)\n", "compose(r, converse(r))\n", 0),
    (", algebra.negate(turned): False}", "}", 0),
]


def try_as_a_reader(explorers):
    [grids] = [each for each in explorers if "pairs" in each.controls]
    for typed in ["Ann,Bo", "Ann Bo Cy", "Ann Zed"]:
        grids.set(pairs=typed)
        assert "is not a pair of the people Ann, Bo" in grids.status.value
    grids.set(pairs=str(grids.error).rpartition(": ")[2])  # the message's own example
    grids.touch(0, 2)
    grids.touch(1, 0)
    assert grids.values["pairs"] == "Bo Cy, Cy Ann" and grids.result[3] == {("Bo", "Ann")}
    [table] = [each for each in explorers if "q" in each.controls]
    table.touch(1, 2)
    assert table.values["q"] == ("Bo", "child_of", "Ann")
    assert table.result["Ann", "parent_of", "Bo"]


def compose_grids__with_nobody_in_between(r, s):
    return r & s


def compose_grids__in_the_wrong_order(r, s):
    return s @ r


def compose_grids__with_a_single_witness_only(r, s):
    return r.astype(int) @ s.astype(int) == 1


def compose_grids__counts_the_witnesses(r, s):
    return r.astype(int) @ s.astype(int)


def count_families__all_of_four_members(n, directed, symmetric):
    return n * n * (4 * directed + 2 * symmetric) // 4


def count_families__without_the_diagonal(n, directed, symmetric):
    return directed * n * n + symmetric * n * (n - 1) // 2


def count_families__symmetric_like_directed(n, directed, symmetric):
    return (directed + symmetric) * n * n
