"""The columns of a table of pairs, each with the other titles that people give it.

To add a column, add a line to the table of its kind. That decides how its cells are checked.
"""

import re
from collections.abc import Iterable
from functools import lru_cache

from lpakit.errors import InputError
from lpakit.pairs import NEEDED

# Text that a model reads. It is cut at its blank, and its subject is filled in.
PROMPTS = {
    "prompt": ["sentence", "cloze", "masked_sentence"],
    "negated_prompt": [
        "negation",
        "negated",
        "negated_sentence",
        "negated_cloze",
        "masked_negation",
        "second_prompt",
    ],
    "paraphrase": [],
    "neutral_prompt": [],
}
# Text that is scored.
TARGETS = {
    "target": ["answer", "object", "obj_label"],
    "negated_target": ["second_target", "negation_target", "negated_answer", "negation_answer"],
    "foil": [],
    "new_target": [],
}
# Names, by which rows are told apart, grouped or steered.
LABELS = {
    "id": [],
    "relation": ["predicate_id", "relation_id"],
    "subject": ["sub_label"],
    "condition": [],
    "as_written": [],
}
COLUMNS = ["id", "relation", "subject", *NEEDED]  # those that every table of pairs gets
REVERSAL = {"child", "parent", "parent_type"}  # those of the published reversal-curse pairs


def key(title: object) -> str:
    """A title or a label in snake case.

    >>> key(" Negated Prompt "), key("negatedPrompt")
    ('negated_prompt', 'negated_prompt')
    """
    spaced = re.sub(r"(?<=[a-z])(?=[A-Z])", "_", str(title or ""))
    return re.sub(r"[\W_]+", "_", spaced).strip("_").lower()


def _loosely(title: object) -> str:
    """A title without its capitals, spacing, plural and any note in brackets."""
    return re.sub(r"(?s)\(.*|_x000d_|[\W_]", "", str(title).lower()).removesuffix("s")


_MEANINGS = {
    _loosely(title): name
    for name, others in (PROMPTS | TARGETS | LABELS).items()
    for title in [name, *others]
}


def _meanings(titles: Iterable) -> list[str | None]:
    return [_MEANINGS.get(_loosely(title)) for title in titles]


@lru_cache(256)
def column_names(name: str, header: tuple) -> list[str]:
    """lpakit's name for each title. Of two titles with one meaning, only an exact one counts.

    >>> column_names("a.csv", ("Prompts", "negatedprompt", "Answer (one word)", "Note"))
    ['prompt', 'negated_prompt', 'target', 'Note']
    """
    names, seen = [], set()
    meanings = _meanings(header)
    for title, meaning in zip(header, meanings, strict=True):
        if key(title) in seen:
            raise InputError(f"{name} has two columns called {key(title)}. Rename or remove one.")
        seen.add(key(title) or title)
        if meaning and (key(title) == meaning or meanings.count(meaning) == 1):
            names.append(meaning)
        else:
            names.append(str(title).strip())
    return names


def is_header(row: Iterable) -> bool:
    """Whether a row names two of the three columns that are needed."""
    return len(set(_meanings(row)).intersection(NEEDED)) >= 2
