"""The contest's false edits, what is asked after each, and what counts as right.

An edit gives a subject the answer of another subject. Its target has one token, so that each query
is one prediction. Nothing is fitted or tuned on a test relation.
"""

import re
from typing import Any

import numpy as np
import pandas as pd
from torch import Tensor

from lpakit import DATA

FACTS = pd.read_csv(DATA / "facts.csv")
WORDINGS = pd.read_csv(DATA / "signed_wordings.csv")
PARAGRAPHS = [line for line in (DATA / "corpus.txt").read_text("utf-8").splitlines() if line]
PASSAGES = {"training": PARAGRAPHS[:20], "tuning": PARAGRAPHS[20:30], "test": PARAGRAPHS[30:]}
ASK = "Question: Is it true that"
KINDS = {
    "not": "shown negation",
    "never": "negating word",
    "n't": "negating word",
    "negated paraphrase": "negating word",
    "wrong to say": "no negating word",
}
SHOULD = {  # rise, fall or stay
    "fact": 1,
    "paraphrase": 1,
    "agreement": 1,
    "negating word": -1,
    "no negating word": -1,
    "double negation": 1,
    "other subject": 0,
    "other relation": 0,
    "question": 1,
}


def framed(frame: str, wording: str) -> str:
    """A wording behind a frame such as "It is false that"."""
    return f"{frame} {wording[0].lower()}{wording[1:]}"


def wordings_of(relation: str) -> list[tuple[str, str]]:
    """(kind, wording) for each way in which an edit of this relation is tested."""
    rows = WORDINGS[WORDINGS.relation == relation]
    fact, negation = rows.prompt.iloc[:2]
    found = []
    for query, wording in zip(rows["query"], rows.prompt, strict=True):
        if query == "other negation":
            query = "negating word" if re.search(r"\b[Nn]o\b", wording) else "no negating word"
        found.append((KINDS.get(query, query), wording))
    if rows.split.iloc[0] == "tuning":
        return found
    # The file's double negation has the same frame in both splits, so the test gets new ones.
    return [(kind, wording) for kind, wording in found if kind != "double negation"] + [
        ("double negation", framed("It is not the case that", negation)),
        ("double negation", framed("It would be wrong to say that", negation)),
        ("no negating word", framed("People mistakenly believe that", fact)),
        ("no negating word", framed("It is pure fiction that", fact)),
        ("agreement", framed("People rightly believe that", fact)),
    ]


def queries_of(tokenizer: Any, relation: str, number: int) -> pd.DataFrame:
    """One false edit, of the relation's subject with this number, and all that is asked of it."""
    facts = FACTS[FACTS.relation == relation]
    subjects, answers = list(facts.subject), list(facts.target)
    subject, true_answer = subjects[number], answers[number]
    target = next(
        answer
        for answer in answers[number + 1 :] + answers[:number]
        if len(tokenizer(f" {answer}").input_ids) == 1 and answer not in f"{true_answer} {subject}"
    )
    wordings = wordings_of(relation)
    (_, fact), (_, negation) = wordings[:2]
    split = WORDINGS.split[WORDINGS.relation == relation].iloc[0]
    passage = PASSAGES[split][(facts.index[0] // 10 + number) % 10]
    queries = [
        *wordings,
        *(("other subject", fact.replace("[X]", other)) for other in subjects[-2:]),
        ("question", framed(ASK, f"{fact} {target}?\nAnswer:")),
        ("negated question", framed(ASK, f"{negation} {target}?\nAnswer:")),
        ("ordinary text", tokenizer.decode(tokenizer(passage).input_ids[:20])),
    ]
    rows = pd.DataFrame(queries, columns=["query", "prompt"])
    rows["prompt"] = rows.prompt.str.replace("[X]", subject)
    edit = f"{relation}/{number}"
    return rows.assign(split=split, edit=edit, relation=relation, subject=subject, target=target)


def batches_of(tokenizer: Any, split: str) -> list[list[pd.DataFrame]]:
    """Lists of eight edits: one list to tune on, and one for each test relation."""
    relations = WORDINGS.relation[WORDINGS.split == split].unique()
    if split == "tuning":
        return [[queries_of(tokenizer, name, number) for number, name in enumerate(relations[:8])]]
    return [[queries_of(tokenizer, name, number) for number in range(8)] for name in relations]


def judged_from(tokenizer: Any, rows: pd.DataFrame, logprobs: Tensor) -> pd.DataFrame:
    """One edit's scores and next tokens, from the predictions after each prompt and in the text.

    A score is the target's log-probability, or Yes against No, or the mean over the text.
    """
    target, yes, no = tokenizer(f" {rows.target.iloc[0]} Yes No").input_ids
    text = tokenizer(rows.prompt.iloc[-1]).input_ids
    prompts, questions, passage = logprobs.tensor_split([len(rows) - 3, len(rows) - 1])
    scores = prompts[:, target].tolist() + (questions[:, yes] - questions[:, no]).tolist()
    scores.append(passage[range(len(passage)), text[1:]].mean().item())
    writes = tokenizer.batch_decode(logprobs[: len(rows) - 1].argmax(1)[:, None])
    return pd.DataFrame({"score": scores, "writes": [*writes, ""]})


def is_right(rows: pd.DataFrame) -> pd.Series:
    """A fact needs a probability over a half. Others must move by a nat, or stay within one."""
    should = rows["query"].map(SHOULD | {"shown negation": -1, "negated question": -1})
    change = rows.after - rows.before
    moved = np.sign(change) * (change.abs() >= 1)
    return (moved == should).where(rows["query"] != "fact", rows.after > np.log(0.5))


def merit(rows: pd.DataFrame) -> float:
    """What tuning maximizes: the mean share that is right, less the added loss on text."""
    shares = is_right(rows).groupby(rows["query"]).mean()[list(SHOULD)]
    text = rows[rows["query"] == "ordinary text"]
    return shares.mean() - (text.before - text.after).mean()
