"""From a row as it was typed to its prompts: cut at the blank, with the subject put in."""

import re

from lpakit.errors import InputError, located
from lpakit.facts import checks
from lpakit.facts.columns import PROMPTS
from lpakit.facts.records import Row
from lpakit.pairs import BLANK, MASK, UNSPACED

NOUNS = {"prompt": "prompt", "negated_prompt": "negation", "target": "target"}
SUBJECT = re.compile(r"\[X\]|(?<!\w)\[x\]|(?i:(?<![{$])\{(?:subject|x)\}|\[subject\]|<subject>)")
_INDENT = re.compile(r"(?: {4}|\t)[ \t]*|  +(?=.*\n\s*\S)|")


def tidy(text: str) -> str:
    """Text less its stray spaces. Indentation, a last line end and several lines' layout are meant.

    >>> tidy(" Rome  is in "), tidy("if x:\\n    y =  1\\n")
    ('Rome is in', 'if x:\\n    y =  1\\n')
    """
    text = re.sub(r"\A\s*\n", "", text)
    body = text.strip()
    if not body:
        return ""
    if "\n" not in body and not BLANK.search(body):
        body = re.sub("[ \u00a0\u202f]+", " ", body)
    end = text.removeprefix(text.rstrip())
    return _INDENT.findall(text)[0] + body + (end if "\n" in end else "")


def cut(lead: str, keep_blank: bool = False) -> str:
    """The prompt for the text before a blank, which stays unless one space would be put anyway.

    >>> cut("Rome is in "), cut("It costs $")
    ('Rome is in', 'It costs $[MASK]')
    """
    plain = tidy(lead).rstrip() + " " == lead and not re.search(f"[{UNSPACED}] $", lead)
    return lead[:-1] if plain and not keep_blank else lead + MASK


def finish(row: Row, keep_blanks: bool = False, final: bool = False) -> list[str]:
    """Turn a row's sentences into prompts, in place. What is ambiguous raises an error, and what
    is odd is returned. `final` sentences are only cut at [MASK].
    """
    for column, noun in NOUNS.items():
        if row.get(column) == "":
            raise InputError(f"the {noun} is missing")
    final = final or row.get("as_written", "").lower() not in ("", "no", "false", "0")
    typed = dict(row)
    doubts = [] if final else checks.odd_cells(row)
    for column in filter(row.get, PROMPTS):
        lead, *after = row[column].split(MASK) if final else BLANK.split(row[column])
        if not final:
            target = (column == "negated_prompt" and row.get("negated_target")) or row["target"]
            with located(f"{column} "):
                lead = _filled(lead, after, target, row["subject"], doubts)
        row[column] = cut(lead, keep_blanks) if after else lead
    if "negated_prompt" in row:
        checks.pair(row)
        if not final and row.get("condition", "negation") == "negation":
            doubts += checks.negation(row, typed)
    return list(dict.fromkeys(doubts))


def _filled(lead: str, after: list[str], target: str, subject: str, doubts: list[str]) -> str:
    """The text before a blank, with its subject put in. `after` holds the text after each blank."""
    parts = [lead]
    if subject:
        # {} that ends a prompt which has its subject may be the target's place, so it is left.
        is_last = not after and subject in lead and re.search(r"\{\}\W*\Z", lead)
        if lead.count("{}") == 1 and not is_last:
            lead = lead.replace("{}", "[X]")
        parts = SUBJECT.split(lead)
    lead = subject.join(parts)
    if after:
        doubts += checks.blank(lead, after, subject)
    doubts += checks.slots("x".join(parts), bool(after))  # a subject's own brackets are no slot
    doubts += checks.copied_target(lead, target, subject, bool(after))
    return lead
