"""The false facts of the stored gradient steps, and what logic asks of each wording."""

from collections.abc import Iterator

import pandas as pd

from lpakit.facts import load_pairs
from lpakit.paths import DATA

FalseFact = tuple[str, str, dict[str, tuple[str, str]]]  # relation, subject and the named wordings
EDITS_PER_RELATION = 4
# What logic asks of each wording's score when the fact is raised.
SHOULD = {
    "fact": "should rise",
    "paraphrase": "should rise",
    "converse": "should rise",
    "two hops": "should rise",
    "negation": "should fall",
    "negated paraphrase": "should fall",
    "denial": "should fall",
    "other subject": "should stay",
    "third subject": "should stay",
    "other subject's two hops": "should stay",
    "unrelated": "should stay",
    "second unrelated": "should stay",
}


def false_facts() -> Iterator[FalseFact]:
    """Twenty false facts, each as its relation, its subject and its twelve named wordings.

    A subject of the two-hop set is given the answers of the row two below it.
    """
    wordings = pd.read_csv(DATA / "edit_wordings.csv", index_col="query")
    for relation, pairs in load_pairs("two-hop").groupby("relation", sort=False):
        templates = wordings.loc[wordings.relation == relation, ["prompt", "target"]]
        rows = list(pairs.itertuples())
        for start in range(EDITS_PER_RELATION):
            own, _, donor, other, third = rows[start : start + 5]
            slots = {
                r"\[X\]": own.subject,
                r"\[Y\]": donor.target,  # its new answer
                r"\[Z\]": donor.negated_target,  # what follows from that answer
                r"\[A\]": other.subject,
                r"\[B\]": third.subject,
            }
            filled = templates.replace(slots, regex=True).itertuples()
            yield relation, own.subject, {name: (prompt, target) for name, prompt, target in filled}
