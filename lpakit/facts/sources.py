"""load_pairs: from a name, a path or a data frame to a table of pairs."""

import hashlib
import os
from pathlib import Path
from typing import Any

import pandas as pd

from lpakit.arguments import whole_number
from lpakit.errors import InputError, notice
from lpakit.facts import files, lama, own, published
from lpakit.facts.columns import COLUMNS, is_header
from lpakit.facts.records import MAX_BYTES, Records, of_frame, titles
from lpakit.facts.templates import builtin_facts, builtin_relations
from lpakit.paths import DATA

BUILTIN_FILES = {"converse": DATA / "converse.csv", "two-hop": DATA / "two_hop.csv"}
NAMES = "builtin, converse, two-hop or negated-lama"


def load_pairs(
    source: Any = "builtin",
    per_relation: int | str | None = None,
    seed: int = 0,
    *,
    keep_templates: bool = False,
    keep_blanks: bool = False,
) -> pd.DataFrame:
    """A table of pairs, with the columns id, relation, subject, prompt, negated_prompt and target.

    `source` is "builtin", "converse", "two-hop", "negated-lama", a file, a folder, an archive, an
    open file or a data frame. `per_relation` facts of each relation are drawn by `seed`. The
    default is 10 for LAMA, and else "all". `keep_templates` measures LAMA's faulty templates as
    they are, for comparison with the paper. `keep_blanks` leaves [MASK] in every cloze, so that a
    probe's `separator` applies to none of them.

    >>> load_pairs().shape
    (410, 6)
    """
    whole_number("seed", seed, 0)
    if isinstance(source, pd.DataFrame):
        pairs = _from_records("The data frame", of_frame("The data frame", source), keep_blanks)
    elif hasattr(source, "read") and hasattr(source, "name"):
        name, content = Path(source.name).name, source.read(MAX_BYTES + 1)
        content = content.encode() if isinstance(content, str) else content
        pairs = _from_records(name, files.read(name, content), keep_blanks)
    elif isinstance(source, str) and source == "builtin":
        relations = {name: builtin_relations()[name] for name in builtin_facts()}
        pairs = lama.to_pairs(relations, builtin_facts(), False)[COLUMNS]
    else:
        path = _path(source)
        patterns = published.pararel_patterns(path)
        if patterns:
            pairs = published.pararel(patterns)
        elif path.is_dir() or path.name.lower().endswith(lama.ARCHIVES):
            pairs = lama.to_pairs(*lama.read(path), keep_templates)
            per_relation = 10 if per_relation is None else per_relation
        else:
            pairs = _from_records(path.name, files.read_path(path), keep_blanks)
    return sample(pairs, per_relation, seed)


def _path(source: Any) -> Path:
    if not isinstance(source, str | os.PathLike) or source == "":
        raise InputError(f"Cannot read pairs from {source!r:.60}. Give a path, a table, {NAMES}.")
    if source == "negated-lama":
        return lama.download()
    path = BUILTIN_FILES.get(str(source), Path(source).expanduser())
    if not path.exists():
        raise InputError(f"There is no file or folder {path}. Check the path, or use {NAMES}.")
    return path


def _from_records(name: str, records: Records, keep_blanks: bool) -> pd.DataFrame:
    fields = set(titles(records))
    if fields >= {"pattern", "lemma"}:
        return published.pararel({Path(name).stem: records})
    if fields & {"template", "obj_label"} and not is_header(fields):
        raise InputError(
            f"{name} has no pairs. If it is a part of LAMA, give the folder of relations.jsonl. If "
            "not, give it the columns prompt, negated_prompt and target."
        )
    converted = published.convert(name, records)
    if converted:
        return own.to_pairs(name, converted, final=True)
    is_sheet = name.lower().endswith(files.DELIMITED + files.WORKBOOKS)
    return own.to_pairs(name, records, is_sheet, keep_blanks)


def sample(pairs: pd.DataFrame, count: Any, seed: int) -> pd.DataFrame:
    """The rows of `count` facts of each relation, or all the rows if it is None or "all".

    Facts are ranked by a hash, so a seed means the same everywhere, and a larger sample holds a
    smaller one.
    """
    if count in (None, "all"):
        return pairs
    whole_number("per_relation", count)
    facts = pairs.drop_duplicates("id")
    draws = [hashlib.sha256(f"{seed}:{name}".encode()).hexdigest() for name in facts.id]
    chosen = facts.assign(draw=draws).sort_values("draw").groupby("relation").head(count)
    sizes = chosen.groupby("relation").size()
    if sizes.min() < count:
        notice(
            f"Fewer than {count} facts, so all are used: {', '.join(sizes.index[sizes < count])}."
        )
    return pairs[pairs.id.isin(chosen.id)].reset_index(drop=True)
