BREAKS = [
    ("beta * prior - truth", "beta * prior + truth"),
    ("torch.eye(50)[0] - ", "torch.eye(50)[0] + ", 0),
]
INVITED = [("own_model = None", 'own_model = "distilbert/distilgpt2"', 1)]
