SWEEP = {
    "editor": ["LoRA"],
    "prompt": ["The old capital of France is"],
    "subject": ["capital"],
    "target": ["Nice"],
    "size": [0.05],
    "facts_of_each_relation": [1],
    "first": [first.options[2]],
    "second": [second.options[-1]],
    "relation": ["wiser than"],
    "converse": ["later than"],
    "names": ["Plato, Kant"],
}


def try_as_a_reader(explorers):
    grader = next(each for each in explorers if "names" in each.controls)
    grader.controls["names"].value = "Plato, Newton, Einstein,"
    grader.redraw()
    live, kept = grader.result[2], stored_card()[2]
    assert np.allclose(live.error, kept.error, atol=1e-3), "a last comma changes the grade"

    sentences = "\n".join(
        "{} | {}".format(*studies.worded(AGES, "cloze")[n]) for n in (1, 4, 7, 10)
    )
    measured, _ = cosine_matrix(chooser.probe, sentences, None, "euclidean")
    assert np.allclose(measured, stored_matrix()[0], atol=1e-3)

    editor = next(each for each in explorers if "editor" in each.controls)
    editor.controls["editor"].value = "LoRA"
    editor.redraw()
    assert "SmolLM2-135M-Instruct: LoRA" in editor.figure.layout.title.text
    lines.value += "\nCows drink | water"
    assert "lpakit-stale" in editor.picture._dom_classes
    lines.value += "\nOwls hunt at night | night"
    editor.redraw()
    assert "In line 9" in editor.status.value, editor.status.value
    lines.value = LINES
    editor.controls["target"].value = ""
    editor.redraw()
    assert "The box “new target” is empty" in editor.status.value
