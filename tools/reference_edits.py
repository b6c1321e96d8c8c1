"""The stored tables of lesson 9, for `python -m tools.reference`."""

from collections.abc import Iterator
from itertools import combinations, product

import pandas as pd

from lpakit import GradientProbe, RelationAlgebra, load_pairs
from lpakit.gradients.edits import ripples
from lpakit.gradients.spans import Query
from lpakit.paths import DATA

EDITS_PER_RELATION = 4
UPDATES = {
    "gradient": ({"fact": 1}, [0.1, 0.3, 1, 3, 10, 30]),
    "chosen": ({"fact": 1, "negation": -1, "other subject": 0, "unrelated": 0}, [0.1, 1]),
}


def false_facts() -> Iterator[tuple[str, str, dict[str, Query]]]:
    """Subjects of the two-hop set, each given the answers of the row two below it, in every wording.

    In data/edit_wordings.csv, [X] is the subject, [Y] its new answer, [Z] what follows from that, and [A] and
    [B] are other subjects.
    """
    wordings = pd.read_csv(DATA / "edit_wordings.csv", index_col="query")
    for relation, pairs in load_pairs("two-hop").groupby("relation", sort=False):
        rows = pairs.to_dict("records")
        for start in range(EDITS_PER_RELATION):
            own, _, donor, other, third = rows[start : start + 5]
            filled = wordings.loc[wordings.relation == relation, ["prompt", "target"]].replace(
                {
                    r"\[X\]": own["subject"],
                    r"\[Y\]": donor["target"],
                    r"\[Z\]": donor["negated_target"],
                    r"\[A\]": other["subject"],
                    r"\[B\]": third["subject"],
                },
                regex=True,
            )
            yield relation, own["subject"], {name: (p, t) for name, p, t in filled.itertuples()}


def edits(probe: GradientProbe) -> pd.DataFrame:
    """Predicted and actual changes for each false fact, under a gradient step and under a chosen update."""
    return pd.concat(
        ripples(probe, queries, changes, sizes).assign(relation=relation, subject=subject, update=update)
        for relation, subject, queries in false_facts()
        for update, (changes, sizes) in UPDATES.items()
    )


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


TABLES = [edits, report_cards]
