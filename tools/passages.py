"""Make data/signed_passages.csv, on which the adapter is fitted: python -m tools.passages

It fills the labelled wordings of data/signed_fitting.csv with names, puts some of them behind that
file's own frames, and strings some into passages. No name is a subject of a tuning or test edit.
"""

import random
import re

import pandas as pd

from lpakit import DATA
from tools.questions import FACTS, WORDINGS, framed

FRAME = r"((?:It|There|People|Experts|I|We|Nobody|Do|Everyone|Remember|My)\b.*?\bthat) "
NOUNS = (
    "otter lantern cactus bicycle glacier teapot falcon compass walnut harbour anvil tulip kayak "
    "comet lizard cathedral saddle pebble mushroom telescope badger windmill kettle orchid canoe "
    "volcano spider helmet carrot lighthouse penguin chisel maple submarine ladder dolphin"
)
INITIALS = ["J. K. Rowling", "St. Louis", "T. S. Eliot", "Dr. Seuss", "Apollo 11", "Area 51"]
ENDINGS = [". "] * 5 + [".\n", "! ", "\n"]
LENGTHS = [1] * 10 + [2, 2, 2, 3, 6]  # sentences in a passage


def names() -> list[str]:
    held_out = FACTS.relation.isin(WORDINGS.relation)
    pool = [*FACTS.subject[~held_out], *FACTS.target[~held_out], *NOUNS.split(), *INITIALS]
    for file in ("converse.csv", "two_hop.csv"):
        table = pd.read_csv(DATA / file)
        pool += [*table.subject, *table.target]
    taken = {name.lower().removeprefix("the ") for name in FACTS.subject[held_out]}
    pool = [re.sub("^[Tt]he ", "", name) for name in pool]
    return sorted({name for name in pool if name.lower() not in taken})


def wordings(draw: random.Random) -> list[tuple[str, str, int]]:
    """(relation, wording, denials): all of the file, and 330 plain ones behind a frame."""
    table = pd.read_csv(DATA / "signed_fitting.csv").assign(denials=lambda t: (1 - t.sign) // 2)
    table["frame"] = table.prompt.str.extract(f"^{FRAME}")
    frames = list(table.dropna().drop_duplicates("frame").itertuples())
    plain = table[~table.prompt.str.contains(r" that |[?:,]|^I ")]
    found = list(zip(table.relation, table.prompt, table.denials, strict=True))
    for number in range(330):
        frame = frames[number % len(frames)]
        inner = draw.choice(list(plain[plain.denials == (draw.random() < 0.6)].itertuples()))
        wording = framed(frame.frame, inner.prompt)
        found.append((inner.relation, wording, frame.denials + inner.denials))
    return found


def main() -> None:
    draw, pool, rows = random.Random(0), names(), []
    left = wordings(draw)
    draw.shuffle(left)
    for passage in range(len(left)):
        for _ in range(min(len(left), draw.choice(LENGTHS))):
            relation, wording, denials = left.pop()
            subject, answer = draw.sample(pool, 2)
            if subject.islower() or draw.random() < 0.15:
                wording = wording.replace("[X]", "the [X]")
            prompt = (wording[0].upper() + wording[1:]).replace("[X]", subject)
            rows.append((passage, relation, denials, prompt, subject, answer))
    columns = ["passage", "relation", "denials", "prompt", "subject", "answer"]
    table = pd.DataFrame(rows, columns=columns)
    table["ending"] = draw.choices(ENDINGS, k=len(table))
    is_last = table.passage != table.passage.shift(-1)
    table["ending"] = table.ending.mask(is_last, ".")
    table.to_csv(DATA / "signed_passages.csv", index=False)


if __name__ == "__main__":
    main()
