"""The SLP report card of a language model."""

from itertools import combinations, product

import pandas as pd

from lpakit.algebra import RelationAlgebra
from lpakit.gradients.probe import GradientProbe
from lpakit.gradients.spans import Query
from lpakit.paths import DATA


def report_cards(probe: GradientProbe) -> pd.DataFrame:
    """Gram matrices of all 36 queries of each comparison, one row a query, in the order of its algebra."""
    tables = []
    for relation, converse, *entities in pd.read_csv(DATA / "comparisons.csv").to_numpy():
        algebra = RelationAlgebra(entities, {"r": set(combinations(entities, 2))}, converses={"r": "c"})
        for score, word in product(["cloze", "yes or no"], ["not", "also"]):
            words = {
                "r": relation,
                "not_r": f"{word} {relation}",
                "c": converse,
                "not_c": f"{word} {converse}",
            }
            queries: list[Query] = [
                (f"{h} is {words[r]}", t)
                if score == "cloze"
                else (f"Question: Is {h} {words[r]} {t}?\nAnswer:", "Yes", "No")
                for h, r, t in algebra.queries
            ]
            columns = {
                "prompt": [query[0] for query in queries],
                "gram": list(probe.gram(queries).astype("float32")),
            }
            tables.append(pd.DataFrame({"relation": relation, "score": score, "word": word, **columns}))
    return pd.concat(tables)
