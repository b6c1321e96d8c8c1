"""Negated LAMA: its download, and its layout in a folder or an archive."""

import re
import tarfile
import zipfile
import zlib
from collections.abc import Iterator, Mapping
from pathlib import Path

import pandas as pd
import pooch

from lpakit.errors import InputError, notice
from lpakit.facts import files
from lpakit.facts.columns import COLUMNS
from lpakit.facts.records import text
from lpakit.facts.templates import TEMPLATES, Templates, builtin_relations, fault, fill, usable
from lpakit.paths import cache_folder

URL = "https://dl.fbaipublicfiles.com/LAMA/negated_data.tar.gz"
SHA256 = "1a151058e6608e47983ea4c99c50bb69248c1c0763a04a3793b0a0b657aa0b61"
LICENCE = (
    "Negated LAMA is licensed CC BY-NC 4.0, for non-commercial use: Petroni et al. 2019, "
    "T-REx by Elsahar et al. 2018, negations by Kassner and Schütze 2020."
)
ARCHIVES = (".zip", ".tar", ".tar.gz", ".tgz")
_WANTED = re.compile(r"(^|/)(relations|TREx/[^./][^/]*)\.jsonl$")
Facts = Mapping[str, list[tuple[str, str]]]


def download() -> Path:
    """The official archive, fetched only if no intact copy is there."""
    path = cache_folder() / "negated_data.tar.gz"
    notice(LICENCE)
    try:
        downloader = pooch.HTTPDownloader(progressbar=True, timeout=30)
        pooch.retrieve(URL, f"sha256:{SHA256}", path.name, path.parent, downloader=downloader)
    except (OSError, ValueError) as error:
        cause = "failed" if isinstance(error, OSError) else "has the wrong hash, and was discarded"
        raise InputError(
            f"The download of Negated LAMA {cause} ({type(error).__name__}). Try again, or fetch "
            f"{URL} (75 MB) by hand, and either save it as {path} or give its path as the data."
        ) from None
    return path


def _members(path: Path) -> Iterator[tuple[str, bytes]]:
    """The files that matter, read in place: nothing is unpacked to disk."""
    if path.is_dir():
        for pattern in ("relations.jsonl", "TREx/*.jsonl", "*/relations.jsonl", "*/TREx/*.jsonl"):
            for file in sorted(path.glob(pattern)):
                if _WANTED.search(file.as_posix()):
                    yield file.name, file.read_bytes()
    elif zipfile.is_zipfile(path):
        with zipfile.ZipFile(path) as archive:
            for name in filter(_WANTED.search, archive.namelist()):
                yield name, archive.read(name)
    else:
        with tarfile.open(path) as tar:
            for member in tar:
                if member.isfile() and _WANTED.search(member.name):
                    yield member.name, tar.extractfile(member).read()  # type: ignore[union-attr]


def _field(record: dict, key: str, where: str) -> str:
    value = text(record.get(key), where)
    if not value:
        raise InputError(f"{where}: {key} is missing. Fill it in.")
    return value


def read(path: Path) -> tuple[dict[str, Templates], Facts]:
    """The relations and the facts of a folder or an archive."""
    relations: dict[str, Templates] = {}
    facts: dict[str, list[tuple[str, str]]] = {}
    try:
        for name, content in _members(path):
            stem = Path(name).stem
            if stem == "relations" and relations:
                raise InputError(f"{path} holds several data sets. Give the folder of one.")
            for line, record in files.read(name, content).items():
                where = f"{name}, {line}"
                if stem == "relations":
                    relations[_field(record, "relation", where)] = record
                else:
                    fact = _field(record, "sub_label", where), _field(record, "obj_label", where)
                    facts.setdefault(stem, []).append(fact)
    except (tarfile.TarError, zipfile.BadZipFile, zlib.error, EOFError, OSError):
        raise InputError(f"{path} is damaged or is no archive. Download it again.") from None
    if set(relations).isdisjoint(facts):
        raise InputError(
            f"{path} needs relations.jsonl and TREx/P*.jsonl, as in {URL}. Or give a single file."
        )
    if not any(relation.get("template_negated") for relation in relations.values()):
        raise InputError(
            f"{path} is plain LAMA, which has no negations. Use 'negated-lama', which is {URL}."
        )
    return relations, facts


def to_pairs(
    relations: Mapping[str, Templates], facts: Facts, keep_templates: bool
) -> pd.DataFrame:
    """Fill the templates in. A faulty one is reworded, kept or left out, with a notice."""
    rows, notes = [], []
    for name, relation in relations.items():
        if name not in facts:
            continue
        why = fault(relation, relations.values())
        if not why:
            wording = "original"
        elif keep_templates and all(usable(relation.get(key)) for key in TEMPLATES):
            wording = "faulty"
            notes.append(f"{name} is kept as it is: {why}")
        elif not keep_templates and name in builtin_relations():
            wording, relation = "lpakit", builtin_relations()[name]
            notes.append(f"{name} is given lpakit's wording: {why}")
        else:
            notes.append(f"{name} is left out: {why}")
            continue
        for number, (subject, target) in enumerate(facts[name]):
            prompts = [fill(relation[key], subject) for key in TEMPLATES]
            rows.append((f"{name}-{number}", name, subject, *prompts, target, wording))
    if notes:
        notice(f"Faulty templates. {'; '.join(notes)}. See the wording column.")
    unmatched = sorted(set(relations) ^ set(facts))
    if unmatched:
        notice(f"Left out, for want of facts or a template: {', '.join(unmatched)}.")
    if not rows:
        raise InputError("Every relation has faulty templates, so there is no pair. Mend them.")
    return pd.DataFrame(rows, columns=[*COLUMNS, "wording"])
