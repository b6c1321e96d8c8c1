"""Reads the edits and test prompts of CounterFact, MQuAKE, zsRE and KnowEdit."""

from collections.abc import Iterator
from typing import Any

import numpy as np
import pandas as pd

from lpakit.errors import InputError, notice
from lpakit.facts.columns import key
from lpakit.facts.records import Records, converted, fields, text, titles

# The first of these fields that a file has tells its layout.
LAYOUTS = {
    "new_answer": "MQuAKE",
    "requested_rewrite": "CounterFact",
    "src": "zsRE",
    "target_new": "KnowEdit",
    "labels": "KnowEdit",
}
# Where each column of an edit may stand, in the record or in its requested_rewrite.
EDIT = {
    "prompt": ["prompt", "src", "text"],
    "target": ["target_new", "alt", "labels", "answers"],
    "old_target": ["target_true"],
    "subject": ["subject", "concept"],
    "relation": ["relation_id"],
}
# The field of some prompts, that of their answers, their condition, and the score that they test.
# Prompts with no answer of their own take the edit's target.
PROMPTS = [
    ("negated_prompt", "", "negation", "negation fell"),
    ("paraphrase_prompts", "", "paraphrase", "generalization"),
    ("rephrase_prompt", "", "paraphrase", "generalization"),
    ("rephrase", "", "paraphrase", "generalization"),
    ("question", "", "question", ""),
    ("neighborhood_prompts", "", "other_subject", "locality"),
    ("attribute_prompts", "", "subject that has the new target", ""),
    ("loc", "loc_ans", "unrelated_fact", "locality"),
    ("locality_prompt", "locality_ground_truth", "unrelated_fact", "locality"),
    ("new_question", "new_answer", "two_hop", "portability"),
    ("questions", "new_answer", "multi_hop", "portability"),
    ("questions", "new_answer_alias", "multi_hop", "portability"),
    ("cloze", "answer", "single hop", ""),
]


def layout_of(records: Records) -> str:
    """The benchmark whose layout the records have, or "" for a table of pairs."""
    found = set(map(key, titles(records)))
    marks = [] if "target" in found else [mark for mark in LAYOUTS if mark in found]
    return LAYOUTS[marks[0]] if marks else ""


def read(name: str, records: Records, layout: str) -> pd.DataFrame:
    """A row for each edit, followed by a row for each of its test prompts."""
    placed = {where: record | {"place": where} for where, record in records.items()}
    table = pd.DataFrame(row | {"record": where} for where, row in converted(name, placed, _rows))
    empty = (table.prompt == "") | (table.target == "")
    if layout == "CounterFact":  # no other benchmark's scores use the old target
        empty |= table.old_target == ""
    else:
        del table["old_target"]
    empty |= table.record.isin(table.record[empty & (table.condition == "fact")])
    if empty.all():
        raise InputError(f"{name} has no edit with a prompt and its targets. Check its fields.")
    if empty.any():
        places = ", ".join(table.record[empty].unique()[:10])
        notice(
            f"{name}: {empty.sum()} queries lack a prompt or an answer, and are left out: {places}."
        )
    return table[~empty]


def _rows(record: dict) -> Iterator[dict[str, str]]:
    edits = _listed(record.get("requested_rewrite", record))
    if not edits:
        raise InputError("it has no edit")
    for number, edit in enumerate(map(fields, edits)):
        fact = {
            column: _first(next((edit[name] for name in names if name in edit), None))
            for column, names in EDIT.items()
        }
        fact["id"] = _first(record.get("case_id")) or record["place"]
        if number == 0:  # it also takes the prompts that test all of a record's edits together
            edit = record | edit
        else:
            fact["id"] += f", edit {number + 1}"
        for row in [{"condition": "fact", "test": "efficacy"}, *_tests(edit)]:
            row = fact | row
            yield row | {"prompt": row["prompt"].replace("{}", fact["subject"] or "{}")}


def _tests(edit: dict) -> Iterator[dict[str, str]]:
    """What each test prompt has in place of its edit's own."""
    yield from _prompts(edit, PROMPTS)
    for hop in _listed(edit.get("new_single_hops")):
        yield from _prompts(fields(hop), PROMPTS[-1:])
    for test in ("locality", "portability"):
        groups = fields(edit.get(test) or {})
        yield from _prompts(groups, PROMPTS)  # zsRE has one question here, and KnowEdit has groups
        for group, items in groups.items():
            for item in _listed(items):
                if isinstance(item, dict):
                    yield from _prompts(fields(item), [("prompt", "ground_truth", group, test)])


def _prompts(entry: dict, table: list[tuple[str, str, str, str]]) -> Iterator[dict[str, str]]:
    for prompts, answers, condition, test in table:
        texts = _listed(entry.get(prompts))
        if answers == "ground_truth" and len(texts) > 1:
            raise InputError("several prompts share an entry, so their answers are unclear")
        for prompt in map(_first, texts):
            if prompts.startswith("question"):  # MQuAKE's
                prompt = f"Question: {prompt} Answer:"
            row = {"condition": condition, "test": test, "prompt": prompt}
            found = entry.get(answers)
            if not answers:
                yield row
            elif answers.endswith("alias"):
                yield from (row | {"target": _first(alias)} for alias in _listed(found))
            else:
                yield row | {"target": _first(found)}


def _listed(value: Any) -> list:
    if value is None:
        return []
    return list(value) if isinstance(value, list | np.ndarray) else [value]


def _first(value: Any) -> str:
    """A text may stand alone, as "str" in an object, or first in a list of answers or aliases."""
    if isinstance(value, dict):
        return _first(fields(value).get("str"))
    if isinstance(value, list | np.ndarray):
        return _first(next(iter(value), None))
    return text(value, "a text")
