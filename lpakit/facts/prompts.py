"""From text as it was typed to a prompt: cut at its blank, with its subject put in, and checked."""

import re

from lpakit.errors import InputError
from lpakit.pairs import BLANK, LETTER, MASK, UNSPACED, mentions

SUBJECT = re.compile(r"\[X\]|(?<!\w)\[x\]|(?i:(?<!\{)\{(?:subject|x)\}|\[subject\]|<subject>)")
# Whatever stands in for missing words. Brackets that follow a name, as in a[i], are code.
_SLOT = re.compile(
    rf"""(?<![\])\\]) (?<!{LETTER}) (?:
        (?P<sure> \{{+ \s* \w* \s* \}}+ | \[ (?!INST|sic) [^\W\d] [\w\ ]* \] | < (?:[A-Z_]+|subject) >
            | (?<!_) [_＿]{{2,}}+ (?!{LETTER}) | (?<!\S) (?:…+|\.{{3,}}) (?!\S) | %s\b | \?{{3,}} )
        | < (?![sbip]>|think) [^\W\d] [\w\ -]* > | [\[(（] [\s.?_…]* [\])）] | \$[a-z]{{3,}} | (?:_|MASK|XXX+)\b
    ) | …+ | \.{{3,}} | \b[^\W_]+ __+\b""",
    re.VERBOSE,
)
_INDENT = re.compile(r"(?: {4}|\t)[ \t]*|  +(?=.*\n\s*\S)")


def tidy(text: str) -> str:
    """Text less its stray spaces. Indentation, a last line end and the layout of several lines are meant.

    >>> tidy(" Rome  is in "), tidy("if x:\\n    y =  1\\n")
    ('Rome is in', 'if x:\\n    y =  1\\n')
    """
    text = re.sub(r"\A\s*\n", "", text)
    body, indent, end = text.strip(), _INDENT.match(text), text[len(text.rstrip()) :]
    if "\n" not in body and not BLANK.search(body):
        body = re.sub("[ \u00a0\u202f]+", " ", body)
    return body and (indent[0] if indent else "") + body + (end if "\n" in end else "")


def words(text: str) -> list[str]:
    """In a script without spaces, each character counts as a word."""
    return re.findall(rf"{LETTER}+|\w", text.removesuffix(MASK).casefold().replace("_", " "))


def cut(lead: str, keep_blank: bool = False) -> str:
    """The prompt for the text before a blank. It keeps the blank, unless one space would be put there anyway.

    >>> cut("Rome is in "), cut("It costs $")
    ('Rome is in', 'It costs $[MASK]')
    """
    plain = tidy(lead).rstrip() + " " == lead and not re.search(f"[{UNSPACED}] $", lead)
    return lead[:-1] if plain and not keep_blank else lead + MASK


def make(text: str, target: str, subject: str, doubts: list[str], keep_blank: bool = False) -> str:
    """The prompt that was meant. What is ambiguous raises an error, and what is odd is added to `doubts`."""
    before, *after = BLANK.split(text)
    if len(after) > 1:
        raise InputError("has more than one [MASK]")
    if after and not before.strip():
        raise InputError("has no text before [MASK]")
    if BLANK.fullmatch(target):
        raise InputError(f"has the unfilled slot {target} for a target")
    if before[:1].isspace():
        doubts.append("A prompt starts with an indentation, which is measured")
    # A lone {} is the subject, unless it ends a prompt that has its subject: then it may be the target's place.
    lone = before.count("{}") == 1 and (after or words(before.partition("{}")[2]) or subject not in before)
    parts = SUBJECT.split(before.replace("{}", "[X]") if lone else before) if subject else [before]
    _check_slots("x".join(parts), bool(after), doubts)
    if lone and subject and mentions("".join(parts), subject):
        doubts.append("A prompt names its subject and also has {}, which was filled with it")
    before = subject.join(parts)
    if not after:
        _check_target(before, target, subject, doubts)
        return before
    _check_blank(before, after[0], subject, doubts)
    return cut(before, keep_blank)


def _check_blank(before: str, after: str, subject: str, doubts: list[str]) -> None:
    named_late = SUBJECT.search(after) or "{}" in after or (subject and mentions(after, subject))
    if named_late and not (subject and subject.casefold() in before.casefold()):
        raise InputError("names its subject after the target, where a left-to-right model never sees it")
    if len(words(after)) > max(len(words(before)), 2):
        doubts.append("Most of a sentence follows its blank, where a left-to-right model never sees it")
    if re.match(LETTER, before[-1]):
        doubts.append("A blank has no space before it, so the target is joined to the last word")


def _check_slots(text: str, has_blank: bool, doubts: list[str]) -> None:
    for slot in _SLOT.finditer(text):
        rest = text[slot.end() :]
        if (slot["sure"] and "\n" not in rest.rstrip()) or not (has_blank or re.search(r"[\w\n]", rest)):
            raise InputError(
                f"has the unfilled slot or unknown blank {slot[0]} (write [MASK] for the target, and [X] with a "
                "subject in the same row; if it is text, put yes in a column as_written)"
            )
        doubts.append("A prompt has brackets or a sign that may be an unfilled slot, but is measured as text")


def _check_target(prompt: str, target: str, subject: str, doubts: list[str]) -> None:
    """Without a blank, the text may be a whole sentence, in which the model can read the answer."""
    bare = target.rstrip(".!。") or target
    found = mentions(prompt, bare, re.IGNORECASE if len(bare) > 2 else 0)
    if found and not re.search(r"\bor $", prompt[: found[-1].start()]):
        if re.fullmatch(r"""[ .!。！"'”’»」)*]*""", prompt[found[-1].end() :]):
            raise InputError("ends with its target (write [MASK] where the target goes)")
        if re.fullmatch(r"[^.!?。\n]*[.!。！]", prompt):
            raise InputError("is a whole sentence with its target in it (write [MASK] where the target goes)")
        if len(found) > len(mentions(subject, bare, re.IGNORECASE)):
            doubts.append("A prompt holds its target already, which the model can copy")
    if re.search(r"""(?:\s["“«]|[(\[$€£#@/]|\w-|\b[ldLD]['’])\Z""", prompt[-3:]):
        doubts.append("A prompt gets a space before its target (write [MASK] there to have none)")
