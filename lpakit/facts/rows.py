"""One pair, from a file or typed into a box: its cells as text, its sentences as prompts, and its faults."""

import re
import warnings

import pandas as pd

from lpakit.errors import InputError, Notice
from lpakit.facts import prompts
from lpakit.facts.columns import COLUMNS, OPTIONAL, is_header
from lpakit.facts.records import text, written
from lpakit.pairs import BLANK, MASK, NEEDED, is_empty, lead_in

Row = dict[str, str]
PROMPTS, TARGETS = ("prompt", "negated_prompt", "paraphrase"), ("target", "negated_target", "foil")


def typed_pair(prompt: str, negated_prompt: str, target: str, **columns: str) -> pd.DataFrame:
    """A table of one pair, from text that is checked as a spreadsheet's row is.

    >>> typed_pair("[X] is in [MASK].", "[X] is not in", "Italy", subject="Rome").prompt[0]
    'Rome is in'
    """
    given = {"id": "pair-1", "prompt": prompt, "negated_prompt": negated_prompt, "target": target, **columns}
    return pd.DataFrame([_typed(dict.fromkeys(COLUMNS, "") | given)])


def typed_query(prompt: str, target: str, subject: str = "") -> tuple[str, str]:
    """A prompt and its target, checked in the same way.

    >>> typed_query("It costs $[MASK] now.", " 5")
    ('It costs $[MASK]', '5')
    """
    row = _typed({"prompt": prompt, "target": target, "subject": subject})
    return row["prompt"], row["target"]


def _typed(record: dict) -> Row:
    row = cells("The text", record, sheet=True)
    try:
        doubts = finish(row)
    except InputError as error:
        cause = str(error).removeprefix("the ").replace("negated_prompt", "negation")
        raise InputError(f"The {cause}.") from None
    for doubt in doubts:
        warnings.warn(f"{doubt}.", Notice, stacklevel=3)
    return row


def cells(where: str, record: dict, sheet: bool) -> Row:
    """A line end that closes a cell of a `sheet` is stray, unless lpakit wrote it as a result."""
    row = {}
    for column, value in record.items():
        if sheet and isinstance(value, str):  # to_csv puts an apostrophe before what looks like a formula
            value = re.sub(r"\A'(?='*\s*[=+@-])", "", value) if _is_result(record) else value.rstrip()
        if column in PROMPTS + TARGETS:
            value = prompts.tidy(written(value, f"{where}, {column}"))
            row[column] = value.strip() if column in TARGETS else value
        elif column in COLUMNS + OPTIONAL:
            row[column] = text(value, f"{where}, {column}")
        else:
            row[column] = "" if is_empty(value) else str(value).strip()
    return row


def _is_result(record: dict) -> bool:
    return "negated_logprob" in record and not is_empty(record["negated_logprob"])


def finish(row: Row, keep_blanks: bool = False, final: bool = False) -> list[str]:
    """Turn a row's sentences into prompts, and return what is odd about them. `final` ones go unquestioned."""
    for column, noun in zip(NEEDED, ["prompt", "negation", "target"], strict=True):
        if row.get(column) == "":
            raise InputError(f"the {noun} is missing")
    final = final or _is_result(row) or row.get("as_written", "").lower() not in ("", "no", "false", "0")
    typed, doubts = dict(row), list[str]()
    for column in filter(row.get, PROMPTS):
        target = (column == "negated_prompt" and row.get("negated_target")) or row["target"]
        try:
            if not final:
                row[column] = prompts.make(row[column], target, row["subject"], doubts, keep_blanks)
            elif MASK in row[column]:
                row[column] = prompts.cut(row[column].partition(MASK)[0], keep_blanks)
        except InputError as error:
            raise InputError(f"{column} {error}") from None
    if "negated_prompt" in row:
        _check_difference(row, typed)
    if "negated_prompt" in row and not final and row.get("condition", "negation") == "negation":
        _check_negation(row, doubts)
    return list(dict.fromkeys(doubts))


def _check_difference(row: Row, typed: Row) -> None:
    prompt, negated, target = (row[column] for column in NEEDED)
    if prompt.count(" ") < 2 and is_header([prompt, negated, target]):
        raise InputError("this is a second header")
    if lead_in(prompt, target) == lead_in(negated, target) and row.get("negated_target", "") in ("", target):
        is_late = typed["prompt"] != typed["negated_prompt"] and BLANK.search(typed["negated_prompt"])
        why = (
            " (the model never sees what follows it, so the negation must come before it)" if is_late else ""
        )
        raise InputError(f"the negation is identical to the prompt, up to the target{why}")


def _check_negation(row: Row, doubts: list[str]) -> None:
    """A negation rewords its prompt. One that does not is a flag, or another column's text."""
    ours, theirs = prompts.words(row["prompt"]), prompts.words(row["negated_prompt"])
    is_word = len(theirs) < 2 and (len(ours) > 2 or (len(ours) == 2 and not set(ours) & set(theirs)))
    if is_word or row["negated_prompt"].lower() in ("true", "false", "n/a"):
        raise InputError(f"the negation {row['negated_prompt']!r} is no prompt (give a sentence, not a flag)")
    if len(ours) > 2 and not set(ours) & set(theirs):
        doubts.append("A negation shares no word with its prompt")
    if len({lead_in(row[column], row["target"]).endswith(" ") for column in PROMPTS[:2]}) > 1:
        doubts.append("Only one of two prompts has a space before the target, whose tokens therefore differ")
