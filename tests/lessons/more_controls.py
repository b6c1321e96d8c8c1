BREAKS = [("(1 / scales - 1)", "(scales - 1)", 2)]
INVITED = [
    ("own_facts = 0", "own_facts = 1", 1),
]
SWEEP = {"factor": [0.1]}
