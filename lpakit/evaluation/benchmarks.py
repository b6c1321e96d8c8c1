"""Reads the edits and test prompts of CounterFact, MQuAKE, zsRE and KnowEdit."""

from collections.abc import Iterator
from typing import Any

import numpy as np
import pandas as pd
from pandas.api.types import is_list_like

from lpakit.errors import InputError, notice
from lpakit.facts.columns import column_names, key
from lpakit.facts.records import Records, converted, fields, listed, text, titles
from lpakit.pairs import NEEDED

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
    "prompt": "prompt src text",
    "target": "target_new alt labels answers",
    "old_target": "target_true",
    "subject": "subject concept",
    "relation": "relation_id",
}
# The field of some prompts, those where their answers may stand, their condition, and the score
# that they test. Prompts with no answer of their own take the edit's target.
PROMPTS = [
    ("negated_prompt", "", "negation", "negation fell"),
    ("paraphrase_prompts", "", "paraphrase", "generalization"),
    ("rephrase_prompt", "", "paraphrase", "generalization"),
    ("rephrase", "", "paraphrase", "generalization"),
    ("question", "", "question", ""),
    ("neighborhood_prompts", "", "other_subject", "locality"),
    ("attribute_prompts", "", "subject that has the new target", ""),
    ("loc", "loc_ans", "unrelated_fact", "locality"),
    ("locality_prompt", "locality_ground_truth locality_answer", "unrelated_fact", "locality"),
    ("portability_prompt", "portability_ground_truth portability_answer", "two_hop", "portability"),
    ("new_question", "new_answer", "two_hop", "portability"),
    ("questions", "new_answer", "multi_hop", "portability"),
    ("cloze", "answer", "single hop", ""),
]
GROUPED = ["locality", "portability"]
# A field that is not among these is named in a notice.
READ = {"case_id", "requested_rewrite", "new_single_hops", "new_answer_alias", *GROUPED}
READ |= set(" ".join([*EDIT.values(), *(f"{line[0]} {line[1]}" for line in PROMPTS)]).split())


def layout_of(name: str, records: Records) -> str:
    """The benchmark whose layout the records have, or "" for a table of pairs."""
    header = tuple(titles(records))
    found = set(map(key, header))
    # Pairs may call their target "answer", and have fields such as src and labels of their own.
    is_pairs = "target_new" not in found and set(column_names(name, header)) >= set(NEEDED)
    marks = [] if "target" in found or is_pairs else [mark for mark in LAYOUTS if mark in found]
    return LAYOUTS[marks[0]] if marks else ""


def read(name: str, records: Records, layout: str) -> pd.DataFrame:
    """A row for each edit, followed by a row for each of its test prompts."""
    placed = {where: record | {"place": where} for where, record in records.items()}
    table = pd.DataFrame(row | {"record": where} for where, row in converted(name, placed, _rows))
    empty = (table.prompt == "") | (table.target == "")
    if layout == "CounterFact":  # no other benchmark's scores use the old target
        empty |= (table.old_target == "") | (table.subject == "")
    else:
        del table["old_target"]
    empty |= table.record.isin(table.record[empty & (table.condition == "fact")])
    if empty.all():
        raise InputError(f"{name} has no edit with a prompt and its targets. Check its fields.")
    if empty.any():
        notice(
            f"{name}: {empty.sum()} queries lack a prompt, an answer or a subject, and are left "
            f"out: {listed(list(table.record[empty].unique()))}."
        )
    unread = [field for record in records.values() for field in _unread(record)]
    if unread:
        notice(f"{name}: These fields are not used: {', '.join(dict.fromkeys(unread))}.")
    return table[~empty]


def _unread(value: Any) -> Iterator[str]:
    """The fields of a record, and of its edits, that no query comes from."""
    for entry in map(fields, _listed(value)):
        yield from (name for name in entry if name not in READ)
        for names in EDIT.values():  # of two fields for one column, only the first is read
            yield from [name for name in names.split() if name in entry][1:]
        yield from _unread(entry.get("requested_rewrite"))


def _rows(record: dict) -> Iterator[dict[str, str]]:
    edits = _listed(record.get("requested_rewrite")) or [record]
    for number, edit in enumerate(map(fields, edits)):
        fact = {column: _first(_field(edit, names)) for column, names in EDIT.items()}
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
    for alias in _listed(edit.get("new_answer_alias")):
        yield from _prompts(edit | {"new_answer": alias}, PROMPTS[-2:-1])
    for hop in _listed(edit.get("new_single_hops")):
        yield from _prompts(fields(hop), PROMPTS[-1:])
    for test in GROUPED:
        # zsRE has one question here, KnowEdit has named groups, and CKnowEdit has one list.
        value = edit.get(test)
        groups = fields(value) if isinstance(value, dict) else {test: _listed(value)}
        yield from _prompts(groups, PROMPTS)
        for group, items in groups.items():
            line = "prompt", "ground_truth answer", group, test
            if group not in READ.difference(GROUPED) and isinstance(items, str):
                notice(f"The field {group} in {test} is not used.")
            for item in [] if isinstance(items, str) else _listed(items):
                yield from _prompts({"prompt": ""} | fields(item), [line])


def _prompts(entry: dict, table: list[tuple[str, str, str, str]]) -> Iterator[dict[str, str]]:
    for prompts, answers, condition, test in table:
        texts, found = _listed(entry.get(prompts)), _field(entry, answers)
        # For several prompts, a list has an answer for each. For one, it has answers and aliases.
        own = _listed(found) if len(texts) > 1 and is_list_like(found) else [found] * len(texts)
        if len(own) != len(texts):
            raise InputError(f"{prompts} has {len(texts)} prompts, for {len(own)} answers")
        for prompt, answer in zip(map(_first, texts), own, strict=True):
            if prompts.startswith("question"):  # MQuAKE's
                prompt = f"Question: {prompt} Answer:"
            row = {"condition": condition, "test": test, "prompt": prompt}
            yield row | {"target": _first(answer)} if answers else row


def _field(entry: dict, names: str) -> Any:
    """The value of the first of some fields that the entry has."""
    return next((entry[name] for name in names.split() if name in entry), None)


def _listed(value: Any) -> list:
    if pd.isna(value) is True:
        return []
    return list(value) if isinstance(value, list | np.ndarray) else [value]


def _first(value: Any) -> str:
    """A text may stand alone, as "str" in an object, or first in a list of answers or aliases."""
    if isinstance(value, dict):
        return _first(fields(value).get("str"))
    if isinstance(value, list | np.ndarray):
        return _first(next(iter(value), None))
    return text(value, "a text")
