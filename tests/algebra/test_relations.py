import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from lpakit import InputError, RelationAlgebra
from lpakit.algebra import Relation, example_algebra
from tests.algebras import algebras, relations, renamings


@given(relations(2))
def test_operations_agree_with_boolean_matrices(pair):
    r, s = pair
    assert (r.negate().matrix == ~r.matrix).all()
    assert (r.converse().matrix == r.matrix.T).all()
    paths = r.matrix.astype(int) @ s.matrix.astype(int)
    assert (r.compose(s).matrix == (paths > 0)).all()
    assert [[len(r.witnesses(s, h, t)) for t in r.entities] for h in r.entities] == paths.tolist()


@given(relations(3))
def test_tarskis_laws(triple):
    r, s, t = triple
    identity = Relation(r.entities, {(entity, entity) for entity in r.entities})
    assert r.negate().negate() == r.converse().converse() == r.compose(identity) == r
    assert r.negate().converse() == r.converse().negate() != r
    assert r.compose(s).compose(t) == r.compose(s.compose(t))
    assert r.compose(s).converse() == s.converse().compose(r.converse())
    assert r.converse().compose(r.compose(s).negate()).pairs <= s.negate().pairs


@given(relations(3))
def test_the_closure_is_the_smallest_closed_set(base):
    closure = set(base)
    while new := {image for r in closure for image in (r.negate(), r.converse())} - closure:
        closure |= new
    algebra = RelationAlgebra(base[0].entities, {f"r{i}": r.pairs for i, r in enumerate(base)})
    assert set(algebra.relations.values()) == closure
    assert len(algebra.relations) == len(closure)


@given(algebras())
def test_families_partition_the_queries_and_signs_follow_truth(algebra):
    families, signs = algebra.families(), algebra.family_signs()
    assert sorted(query for family in families for query in family) == sorted(algebra.queries)
    assert (np.abs(signs).sum(axis=1) == 1).all()
    for column, family in enumerate(families):
        assert family == algebra.family(family[0])
        for query in family:
            assert set(algebra.family(query)) == set(family)
            same = algebra.is_true(query) == algebra.is_true(family[0])
            assert signs[algebra.index(query), column] == (1 if same else -1)


@given(algebras(), st.data())
def test_renaming_commutes_with_logic_and_rows_agree(algebra, data):
    sigma = data.draw(renamings(algebra))
    moved = algebra.rows(sigma, negate=True, reverse=True)
    for query, row in zip(algebra.queries, moved, strict=True):
        first = algebra.negate(algebra.reverse(algebra.rename(query, sigma)))
        assert (
            first
            == algebra.rename(algebra.reverse(algebra.negate(query)), sigma)
            == algebra.queries[row]
        )


def test_a_relation_answers_to_each_of_its_names():
    base = {"parent_of": {("A", "B")}, "child_of": {("B", "A")}, "raised": {("A", "B")}}
    algebra = RelationAlgebra(["A", "B"], base)
    assert list(algebra.relations) == ["parent_of", "not_parent_of", "child_of", "not_child_of"]
    assert algebra.reverse(("A", "raised", "B")) == ("B", "child_of", "A")


def test_a_symmetric_relation_is_its_own_converse():
    algebra = RelationAlgebra(["A", "B"], {"wed": [("A", "B"), ("B", "A")]}, {"wed": "wed_by"})
    assert list(algebra.relations) == ["wed", "not_wed"]
    assert algebra.family(("A", "wed_by", "A")) == (("A", "wed", "A"), ("A", "not_wed", "A"))


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda: RelationAlgebra([], {"r": set()}), "at least one name"),
        (lambda: RelationAlgebra("AB", {"r": set()}), "list of at least one name"),
        (lambda: RelationAlgebra(["A", "A"], {"r": set()}), "'A' is listed twice"),
        (lambda: RelationAlgebra(["A"], {}), "at least one relation"),
        (lambda: RelationAlgebra(["A"], {"": set()}), "non-empty string"),
        (lambda: RelationAlgebra(["A"], {"r": None}), "set of pairs"),
        (lambda: RelationAlgebra(["A", "B"], {"r": ("A", "B")}), "set of pairs"),
        (lambda: RelationAlgebra(["A"], {"r": {("A", "Z")}}), "Unknown entity 'Z'"),
        (lambda: RelationAlgebra(["A"], {"r": set()}, {"s": "t"}), "Unknown relation 's'"),
        (lambda: RelationAlgebra(["A"], {"r": set(), "not_r": set()}), "two different relations"),
        (lambda: RelationAlgebra([*map(str, range(9000))], {"r": set()}), "limit is 10,000"),
        (lambda: RelationAlgebra([*map(str, range(51))], {"r": {("0", "1")}}), "10,404 queries"),
        (lambda: example_algebra(9), "1 to 8"),
        (lambda: example_algebra().index(("Ann", "likes", "Bo")), "Unknown relation 'likes'"),
        (lambda: example_algebra().negate(("Ann", "parent_of", "Zed")), "Unknown entity 'Zed'"),
        (lambda: example_algebra().reverse(("Ann", "Bo")), "not a query"),
        (lambda: example_algebra().rows({"Ann": "Bo"}), "two entities one name"),
        (lambda: example_algebra().rows(["Bo", "Ann", "Cy"]), "as a dict"),
        (lambda: Relation(["A"], []).compose(Relation(["B"], [])), "Only a Relation over"),
        (lambda: ("A", "Z") in Relation(["A"], []), "Unknown entity 'Z'"),
    ],
)
def test_bad_input_is_refused(call, message):
    with pytest.raises(InputError, match=message):
        call()
