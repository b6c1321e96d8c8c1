"""CounterFact, MQuAKE, ParaRel and the reversal-curse pairs, as the pairs that each suits."""

from collections.abc import Iterator
from pathlib import Path
from typing import Any

import pandas as pd

from lpakit.errors import notice
from lpakit.facts import files, own
from lpakit.facts.columns import REVERSAL, is_header, key
from lpakit.facts.records import Records, converted, text, titles
from lpakit.facts.templates import builtin_facts, fill, usable

Rows = Iterator[dict[str, Any]]


def _counterfact(record: dict) -> Rows:
    """A true fact against its paraphrase, and against another subject that has the same target."""
    edit = record["requested_rewrite"]
    fact = {
        "id": record["case_id"],
        "relation": edit["relation_id"],
        "subject": edit["subject"],
        "prompt": edit["prompt"].replace("{}", edit["subject"]),
        "target": edit["target_true"]["str"],
        "new_target": edit["target_new"]["str"],
    }
    for condition, field in [
        ("paraphrase", "paraphrase_prompts"),
        ("other_subject", "neighborhood_prompts"),
    ]:
        prompts = [prompt for prompt in record[field] if prompt != fact["prompt"]]
        if prompts:
            yield fact | {"condition": condition, "negated_prompt": prompts[0]}


def _mquake(record: dict) -> Rows:
    """The first hop against the question that chains all the hops."""
    first, hops = record["single_hops"][0], len(record["single_hops"])
    yield {
        "id": record["case_id"],
        "relation": record["orig"]["triples"][0][1],
        "subject": record["orig"]["triples_labeled"][0][0],
        "condition": "two_hop" if hops == 2 else "multi_hop",
        "prompt": first["cloze"],
        "target": first["answer"],
        "negated_prompt": f"Question: {record['questions'][0]} Answer:",
        "negated_target": record["answer"],
        "hops": hops,
    }


def _reversal(record: dict) -> Rows:
    """A child's parent against that parent's child."""
    child, parent, role = (text(record[name], name) for name in ("child", "parent", "parent_type"))
    if not (child and parent and role):
        raise KeyError("child, parent or parent_type")
    role = role.lower()
    yield {
        "relation": role,
        "subject": child,
        "condition": "converse",
        "prompt": f"The {role} of {child} is",
        "target": parent,
        "negated_prompt": f"{parent} is the {role} of",
        "negated_target": child,
    }


def convert(name: str, records: Records) -> Records:
    """Records of a published data set as records of pairs. Any others give none."""
    fields = set(map(key, titles(records)))
    if "single_hops" in fields:
        reader = _mquake
    elif "requested_rewrite" in fields:
        reader = _counterfact
    elif len(fields & REVERSAL) >= 2 and not is_header(fields):
        reader = _reversal
    else:
        return {}
    return {f"{where} ({row['condition']})": row for where, row in converted(name, records, reader)}


def pararel_patterns(folder: Path) -> dict[str, Records]:
    """Each relation's patterns, if the folder is ParaRel's. LAMA's files have the same names."""
    patterns = {}
    for file in sorted(folder.glob("P[0-9]*.jsonl")):
        patterns[file.stem] = files.read_path(file)
        if "pattern" not in titles(next(iter(patterns.values()))):
            return {}
    return patterns


def _wordings(relation: str, records: Records) -> list[str]:
    """The prompts of those patterns that end at the target. Others could lose their relation."""
    patterns = (text(record.get("pattern"), relation) for record in records.values())
    ending = (each for each in patterns if usable(each) and each.rstrip(" .").endswith("[Y]"))
    return list(dict.fromkeys(fill(pattern, "[X]") for pattern in ending))


def pararel(patterns: dict[str, Records]) -> pd.DataFrame:
    """ParaRel has no facts, so each built-in fact sets its first pattern against another."""
    pairs, skipped = {}, []
    for relation, records in patterns.items():
        wordings = _wordings(relation, records)
        if len(wordings) < 2 or relation not in builtin_facts():
            skipped.append(relation)
            continue
        first, *others = wordings
        for number, (subject, target) in enumerate(builtin_facts()[relation]):
            name = f"{relation}-{number}"
            pairs[name] = {
                "id": name,
                "relation": relation,
                "subject": subject,
                "condition": "paraphrase",
                "prompt": fill(first, subject),
                "negated_prompt": fill(others[number % len(others)], subject),
                "target": target,
            }
    if skipped:
        notice(
            "Left out, for want of built-in facts or two patterns that end at [Y]: "
            f"{', '.join(skipped)}."
        )
    return own.to_pairs("ParaRel", pairs, final=True)
