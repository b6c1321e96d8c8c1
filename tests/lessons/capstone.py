"""The capstone's study on another model is in tests/course/test_capstone.py."""

BREAKS = [("my_edit(gram[given, given], wanted)", "wanted / gram.diagonal()[given]")]
SWEEP = {"request": ["the fact alone"], "rise": [1]}
INVITED = [
    ("features.mean(axis=0)", "features[0] / 2", 0),
    ("rise * np.array", "-rise * np.array", 0),
]
