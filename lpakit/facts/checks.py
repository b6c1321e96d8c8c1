"""What is refused in a typed row, and what is doubted. Each check yields its doubts."""

import re
import unicodedata
from collections.abc import Iterable, Iterator

from lpakit.errors import InputError
from lpakit.facts.columns import PROMPTS, TARGETS, is_header
from lpakit.facts.records import Row
from lpakit.pairs import BLANK, LETTER, NEEDED, lead_in, mentions, words

# Whatever stands in for missing words. Brackets that follow a name, as in a[i], are code.
SLOT = re.compile(
    rf"""(?<![\])\\]) (?<!{LETTER}) (?:
        (?P<sure> \{{{{1,3}} [\w\s.:!-]* \}}+                  # braces
            | [\[【] (?!INST|sic) [^\W\d] [\w\ -]* [\]】]      # [BLANK]
            | %(?:\(\w+\))?s\b                                # %s
            | < (?:[A-Z_]+|subject|\|mask\|) >                # <COUNTRY>
            | (?<!_) [_＿]{{2,}}+ (?!{LETTER})                # __
            | (?<!\S) (?:…+|\.{{3,}}) (?!\S) | \?{{3,}} )      # … or ???
        | < (?![sbip]>|think) [^\W\d] [\w\ -]* >              # <thing>, but no tag
        | [\[(（] (?:[\s.?_…]*|blank) [\])）]                  # ( )
        | [$@][a-z]{{3,}} | (?:_|MASK|XXX+)\b | [□■]+         # @placeholder, XXX
        | \#(?:N/A|[¡¿]?[^\W\da-z][^\sa-z]*[!?])              # a spreadsheet's error
        | (?<!\S) [-–—*.] (?:\ ?[-–—*.]){{2,80}}+ (?!\S)       # ---
    ) | …+ | \.{{3,}} | (?<=[^\W_]) __++\b""",
    re.VERBOSE,
)
TOO_LATE = "(the model never sees what follows it, so the negation must come before it)"
JOINED = "A cell looks like cells that stray quotation marks have joined, but is measured as one"
UNFILLED = "A target may be an unfilled slot or an error value, but is measured as text"
NEGATING = {"not", "never", "false", "untrue", "nicht", "nie", "niet", "ikke", "inte"}
# Cells that may not be what was meant: the columns, a pattern for the whole cell, and the doubt.
ODD: list[tuple[Iterable[str], str | re.Pattern, str]] = [
    (PROMPTS, r"(?s)\s.*", "A prompt starts with an indentation, which is measured"),
    (
        PROMPTS,
        r"(?s).*\s(?:is|are|was|were|not|in|of|by|to|at|from|the|[?*])\.",
        "A prompt ends in a full stop where its target would go, and the target is put after it",
    ),
    (
        PROMPTS,
        r"""(?s)(?!.*(?:\[MASK\]|___)).*(?:\s["“«.?]|\.\.|[(\[$€£#@/]|\w-|\b[ldLD]['’])""",
        "A prompt ends in a sign and gets a space before its target (to have none, write [MASK])",
    ),
    (
        PROMPTS,
        r"""["“](?:\\"|[^"“”])++["”]|['‘](?:[^'‘’]|\b['’]\b)++['’]""",
        "A prompt is all in quotation marks, which are measured",
    ),
    (
        ["negated_prompt"],
        r"(?i)(?:\w+ )?negat\w+(?: \w+)?|false \w+",
        "A row looks like a second header, but is measured",
    ),
    (
        PROMPTS | TARGETS,
        r"(?s).*?[^\W\d][,;\t][^\W\d][^,;\t\n]*+[,;\t](?! ).*",
        JOINED,
    ),
    (TARGETS, r"(?s).*\n(?:[^,;\t\n]*+[,;\t]){2}.*", JOINED),
    (TARGETS, SLOT, UNFILLED),
    (TARGETS, r"#[^\W\da-z][^\sa-z]+|Err:\d{3}", UNFILLED),  # #N/A in other languages: #YOK
    (
        TARGETS,  # a list, an empty cell, a year, a long number, and UTF-8 that was misread
        r"""\[['"].*\]|nan|NaN|\d{4}\.0|\d\.\d+E\+\d+|.*(?:Ã[\xa0-\xbf]|â€).*""",
        "A target looks as if a program had reformatted it, but is measured as it stands",
    ),
]


def odd_cells(row: Row) -> list[str]:
    for column in TARGETS:
        if BLANK.fullmatch(row.get(column, "")):
            raise InputError(f"the {column} is the unfilled slot {row[column]}")
    return [
        doubt
        for columns, pattern, doubt in ODD
        for column in columns
        if re.fullmatch(pattern, row.get(column, ""))
    ]


def blank(lead: str, after: list[str], subject: str) -> Iterator[str]:
    """A left-to-right model sees `lead`, and nothing `after` the blank."""
    if len(after) > 1:
        raise InputError("has more than one [MASK]")
    if not lead.strip():
        raise InputError("has no text before [MASK]")
    unseen = after[0]
    named_late = re.search(r"(?i)\[x\]|\{x?\}|[{\[<]subject", unseen) or (
        subject and mentions(unseen, subject)
    )
    if named_late and not (subject and subject.casefold() in lead.casefold()):
        raise InputError(
            "names its subject after the target, where a left-to-right model never sees it"
        )
    if len(words(unseen)) > max(len(words(lead)), 2):
        yield "Most of a sentence follows its blank, where a left-to-right model never sees it"
    if re.match(LETTER, lead[-1]):
        yield "A blank has no space before it, so the target is joined to the last word"


def slots(lead: str, has_blank: bool) -> Iterator[str]:
    """A slot is refused if it can hardly be text, or stands where the target would."""
    for slot in SLOT.finditer(lead):
        rest = lead[slot.end() :]
        is_last = not has_blank and not re.search(r"[\w\n]", rest)
        if is_last or (slot["sure"] and "\n" not in rest.rstrip()):
            raise InputError(
                f"has the unfilled slot or unknown blank {slot[0]} (write [MASK] for the target, "
                "and [X] with a subject in the same row; if it is text, put yes in a column "
                "as_written)"
            )
        yield "A prompt has a sign that may be an unfilled slot, but is measured as text"


def copied_target(lead: str, target: str, subject: str, has_blank: bool) -> Iterator[str]:
    """The model may be able to read the answer. Without a blank, the text may be a sentence."""
    lead, subject, target = map(_unaccented, (lead, subject, target.rstrip(".!。") or target))
    found = mentions(lead, target, re.IGNORECASE if len(target) > 2 else 0)
    if not found or lead[: found[-1].start()].endswith(" or "):  # the last of some choices
        return
    if not has_blank and not lead[found[-1].end() :].strip(""" .!。！"'”’»」)*"""):
        raise InputError("ends with its target (write [MASK] where the target goes)")
    if not has_blank and re.fullmatch(r"[^.!?。\n]*[.!。！]", lead):
        raise InputError(
            "is a whole sentence with its target in it (write [MASK] where the target goes)"
        )
    if len(found) > len(mentions(subject, target, re.IGNORECASE)):
        yield "A prompt holds its target already, which the model can copy"


def _unaccented(text: str) -> str:
    return re.sub("[\u0300-\u036f]", "", unicodedata.normalize("NFD", text))


def pair(row: Row) -> None:
    """Refuse a pair whose result would be trivial."""
    prompt, negated, target = cells = [row[column] for column in NEEDED]
    same_target = row.get("negated_target", "") in ("", target)
    if same_target and lead_in(prompt, target) == lead_in(negated, target):
        raise InputError(f"the negation is identical to the prompt, up to the target {TOO_LATE}")
    if prompt.count(" ") < 2 and is_header(cells):
        raise InputError("this is a second header")
    for column in ("target", "negated_target", "new_target"):
        if row.get("foil") and row["foil"] == row.get(column):
            raise InputError(f"the foil is the same as the {column}, so the score is always 0")


def negation(row: Row, typed: Row) -> Iterator[str]:
    """A negation rewords its prompt before the blank. `typed` is the row before it was cut."""
    first = lead_in(row["prompt"], row["target"])
    second = lead_in(row["negated_prompt"], row["target"])
    ours, theirs = words(first), words(second)
    if re.fullmatch(r"(?i)true|false|yes|n/a", second.strip()) or len(theirs) < 2 < len(ours):
        raise InputError(
            f"the negation {second.strip()!r} is no prompt (give a sentence, not a flag)"
        )
    # The words that only the negation has, and only after its blank.
    unseen = set(words(BLANK.split(typed["negated_prompt"])[-1]))
    unseen = unseen.difference(theirs, words(typed["prompt"]))
    if BLANK.search(typed["negated_prompt"]) and unseen:
        if unseen & NEGATING:
            raise InputError(f"the negation negates after its blank {TOO_LATE}")
        yield "A negation differs from its prompt after the blank, where the model never sees it"
    if 2 * len(set(ours).intersection(theirs)) < len(set(ours)):
        yield "A negation has less than half of its prompt's words, but is measured as it stands"
    if first != second and first.casefold() == second.casefold():
        yield "A negation differs from its prompt only in its capitals"
    if first.endswith(" ") != second.endswith(" "):
        yield "Only one of two prompts has a space before the target, whose tokens therefore differ"
