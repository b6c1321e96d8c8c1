"""The capstone: a broken formula. Its study on another model is in tests/test_capstone.py."""

BREAKS = [("my_edit(gram[given, given], wanted)", "wanted / gram.diagonal()[given]")]
SWEEP = {"request": ["the fact alone"], "rise": [1]}
