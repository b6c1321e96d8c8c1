import numpy as np

BREAKS = [
    ("np.outer(delta, u) / (u @ key)", "np.outer(delta, u) / (u @ u)", 0),
    ("np.linalg.solve(moment, key)", "moment @ key", 0),
    ("/ np.linalg.norm(actual)", "/ np.linalg.norm(predicted)", 0),
]
OWN = """
mine = {"fact": "The Big Ben is in", "negation": "The Big Ben is not in"}
edits.loc[len(edits)] = [99, "", "Big Ben", "fact", mine["fact"], "Rome"]
edits.loc[len(edits)] = [99, "", "Big Ben", "negation", mine["negation"], "Rome"]
assert len(edit_and_watch(chooser.probe, 99, "LoRA")[0]) == 2
"""
INVITED = [("edits = studies.false_edits()", f"edits = studies.false_edits(){OWN}", 0)]
SWEEP = {"fact": [5], "editor": ["fine-tuning"], "size": [0.05]}


def dose__does_not_whiten(key, other, moment):
    return key @ other / (key @ key)


def dose__multiplies_by_the_moment(key, other, moment):
    return key @ moment @ other / (key @ moment @ key)


def dose__is_a_cosine(key, other, moment):
    inverse = np.linalg.inv(moment)
    return key @ inverse @ other / np.sqrt((key @ inverse @ key) * (other @ inverse @ other))


def bent__only_clips(before, predicted):
    return min(predicted, -before)


def bent__adds_the_prediction_to_the_odds(before, predicted):
    return -np.logaddexp(0, np.log1p(-np.exp(before)) - before - predicted) - before


def bent__gives_the_new_score(before, predicted):
    chance = np.exp(before)
    return -np.logaddexp(0, np.log((1 - chance) / chance) - predicted / (1 - chance))
