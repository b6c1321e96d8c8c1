"""Resuming a run of the first release, whose spacing, controls and fingerprints differed."""

import hashlib
import re
from datetime import datetime
from pathlib import Path
from typing import Any

import pandas as pd

from lpakit.errors import InputError, notice
from lpakit.facts import load_pairs
from lpakit.runs import identity
from lpakit.runs.experiment import encoder
from lpakit.runs.record import Record, read_table
from lpakit.runs.settings import Settings
from lpakit.spreadsheet import to_csv


def resume(settings: Settings, plans: list[Any], pairs: pd.DataFrame) -> pd.DataFrame:
    """The pairs to go on with. Each query must be given to the model as it was then."""
    for plan in plans:
        today = encoder(settings, plan)
        for row, spans in zip(pairs.to_dict("records"), today.pairs(pairs), strict=True):
            prompts = row["prompt"], row["negated_prompt"]
            targets = row["target"], row.get("negated_target") or row["target"]
            for prompt, target, span in zip(prompts, targets, spans, strict=True):
                then = _ids(today.tokenizer, settings.prompt_format == "chat", prompt, target)
                if then[: len(span.ids)] != span.ids:
                    raise InputError(
                        f"The run in {settings.folder} put a space before every target, and took "
                        f"the chat template as it came. That is wrong for {prompt!r:.60}. "
                        "Choose another folder."
                    )
    return _with_its_controls(settings, pairs) if settings.controls else pairs


def _ids(tokenizer: Any, chat: bool, prompt: str, target: str) -> tuple[int, ...]:
    lead = prompt.removesuffix("[MASK]").strip()
    if chat:
        lead = tokenizer.apply_chat_template(
            [{"role": "user", "content": lead}],
            tokenize=False,
            add_generation_prompt=True,
            enable_thinking=False,
        )
    text = lead + ("" if lead[-1].isspace() else " ") + target.strip()
    has_start = chat or (tokenizer.bos_token and text.startswith(tokenizer.bos_token))
    return tuple(tokenizer.encode(text, add_special_tokens=not has_start, verbose=False))


def _with_its_controls(settings: Settings, pairs: pd.DataFrame) -> pd.DataFrame:
    """Facts without a relation got other borrowed controls then. The run keeps those."""
    old = read_table(settings.folder / "pairs.parquet")
    if (
        old is None
        or "condition" not in old
        or (old.relation != "").all()
        or to_csv(old) == to_csv(pairs)
    ):
        return pairs
    # The rows that the file itself gives must be the same.
    given = load_pairs(settings.data, settings.per_relation, settings.seed)
    keys = given.reindex(columns=["id", "condition"], fill_value="negation")
    same = set(old.id) == set(pairs.id) and to_csv(keys.merge(old)) == to_csv(keys.merge(pairs))
    if not same or len(old) == len(given):
        return pairs
    notice("This run keeps its controls. A new one would draw others.")
    return old


def update_fingerprints(run: Path, record: Record) -> None:
    """A sampled fingerprint misses small edits, so it counts only if no file was saved since."""
    began = datetime.fromisoformat(record["started"]).timestamp() + 1
    for model in record["models"]:
        folder = Path(model["name"])
        if model["fingerprint"] != _sampled(folder):
            continue
        stats = [path.stat() for path in identity.model_files(folder, identity.MODEL_FILES)]
        doubt = f"after the run in {run} began, whose record cannot show that it is the same model."
        if any(stat.st_mtime > began for stat in stats):
            raise InputError(f"{folder} was saved {doubt} Choose another folder.")
        if any(stat.st_ctime > began for stat in stats):
            notice(f"{folder} was copied or touched {doubt} If it was edited, use another folder.")
        model["fingerprint"] = identity.fingerprint(folder)


def _sampled(folder: Path) -> str:
    sample = hashlib.sha256()
    for path in sorted(folder.glob("*")):
        if re.fullmatch(r".*\.(safetensors|bin)|(config\.|tokenizer|chat_).*", path.name):
            size = path.stat().st_size
            sample.update(f"{path.name}:{size}".encode())
            with path.open("rb") as file:
                for offset in range(0, size, max(4096, size // 1024)):
                    file.seek(offset)
                    sample.update(file.read(4096))
    return sample.hexdigest()
