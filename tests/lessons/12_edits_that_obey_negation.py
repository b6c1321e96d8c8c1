import torch.nn.functional as F

BREAKS = [('"negation": -a + b + c', '"negation": a + b + c')]
INVITED = [("who_of_the_rest=0.5", "who_of_the_rest=0.25", 0)]
SWEEP = {
    "facts": [1],
    "prompt": ["The maker of YouTube is"],
    "target": ["<b>now</b>"],
    "asked": ["<b>now</b>"],
}


def try_as_a_reader(explorers):
    """The live edit gives the stored picture."""
    [teaching] = [each for each in explorers if "asked" in each.controls]
    teaching.set(prompt=FACT[0], target=FACT[1], asked=ASKED, combine="product")
    stored = studies.stored("signed_taught")
    assert (teaching.result.actual - stored.actual).abs().max() < 1


def multiplied__adds_the_factors(sign, who, relation):
    return F.normalize(sign[:, None] + who + relation)


def multiplied__has_no_sign(sign, who, relation):
    return F.normalize(who * relation)


def multiplied__scales_the_factors_only(sign, who, relation):
    return sign[:, None] * F.normalize(who) * F.normalize(relation)
