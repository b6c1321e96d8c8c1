"""The sample sheet of the teacher's guide allows every control."""

import re
import warnings
from pathlib import Path

from lpakit import add_controls, load_pairs

PLAN = (Path(__file__).parents[2] / "docs" / "workshop.md").read_text(encoding="utf-8")


def test_the_sample_sheet_gives_each_fact_its_negation_and_six_controls(tmp_path):
    sheet = tmp_path / "my_facts.csv"
    sheet.write_text(re.search(r"```text\n(.*?)```", PLAN, re.DOTALL)[1], encoding="utf-8")
    with warnings.catch_warnings(action="error"):
        rows = add_controls(load_pairs(sheet))
    assert rows.groupby("id").condition.nunique().tolist() == [7] * 4
