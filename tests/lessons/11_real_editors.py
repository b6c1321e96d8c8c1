import numpy as np

BREAKS = [
    ("return u / (u @ key)", "return u / (key @ key)", 1),
    ("part=rows.dose * responses", "part=responses", 1),
]
OWN = """subject, target = "Big Ben", "Lisbon"
prompts = {"fact": "The Big Ben is in", "negation": "The Big Ben is not in"}
queries = {"""
INVITED = [("queries = {", OWN, 6)]
SWEEP = {"editor": ["fine-tuning"], "compared_with": ["denial"]}


def try_as_a_reader(explorers):
    """The stored results are those of the cells, and the edited model writes what the text says."""
    assert all("New York" in line for line in edit_and_watch(chooser.probe, "ROME")[1])
    live, kept = parts(chooser.probe), stored_tokens().query("query in ['fact', 'negation']")
    assert np.allclose(live[["dose", "part"]], kept[["dose", "part"]], rtol=0.05, atol=0.02)
    moved = with_a_negation(chooser.probe).set_index("query").actual
    assert moved["negation"] < -1 < 1 < min(moved["fact"], moved["denial"])


def dose__does_not_whiten(key, other, moment):
    return key @ other / (key @ key)


def dose__multiplies_by_the_moment(key, other, moment):
    return key @ moment @ other / (key @ moment @ key)


def dose__is_a_cosine(key, other, moment):
    inverse = np.linalg.inv(moment)
    return key @ inverse @ other / np.sqrt((key @ inverse @ key) * (other @ inverse @ other))
