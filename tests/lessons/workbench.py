SWEEP = {"editor": ["LoRA"], "prompt": [], "subject": [], "target": [], "size": [0.05]}
SWEEP |= {
    "first": [],
    "second": [second.options[-1]],
    "relation": [],
    "converse": [],
    "names": ["Plato, Kant"],
}
