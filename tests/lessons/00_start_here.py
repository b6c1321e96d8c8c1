"""Lesson 0: a broken formula, and a harmless edit of each explorer."""

BREAKS = [('0.1 * gradients["fact"]', '0.1 * gradients["negation"]')]
INVITED = [
    ("step = 0.1 *", "step = 0.3 *", 0),
    ("stored_negations(model), cosine", "stored_negations(model).head(3), cosine", 0),
]


def try_as_a_reader(explorers):
    [arrows] = [each for each in explorers if "angle" in each.controls]
    arrows.touch(-0.7, 0.01)
    assert "falls 100% as far" in arrows.figure.layout.title.text
    [histogram] = [each for each in explorers if "cosine" in each.controls]
    histogram.set(model=SMALL)
    histogram.touch(-0.5, 10)  # there is no bar here, so the nearest is chosen
    assert "Bob Marley" in histogram.canvas.figure and "No pair" in histogram.canvas.figure
