"""Remake the measured results in data/reference: python -m tools.reference [TABLE ...]"""

import json
import sys

import pandas as pd

from lpakit import GradientProbe, add_controls, load_pairs
from lpakit.catalogue import SMALL
from lpakit.gradients.loading import revision
from lpakit.paths import DATA
from lpakit.runs.provenance import hardware, versions
from tools import reference_cosine, reference_edits

MODELS = [SMALL, "openai-community/gpt2"]


def pairs(probe: GradientProbe) -> pd.DataFrame:
    """Negation with its six controls, then the converse and two-hop sets."""
    tables = [add_controls(load_pairs()), load_pairs("converse"), load_pairs("two-hop")]
    return probe.measure(pd.concat(tables, ignore_index=True))


TABLES = {table.__name__: table for table in [pairs, *reference_cosine.TABLES, *reference_edits.TABLES]}

if __name__ == "__main__":
    if unknown := set(sys.argv[1:]) - set(TABLES):
        sys.exit(f"There is no table {min(unknown)}. Name any of {', '.join(TABLES)}, or none for all.")
    probes = {model: GradientProbe(model) for model in MODELS}
    for name in sys.argv[1:] or TABLES:
        results = pd.concat([TABLES[name](probe).assign(model=model) for model, probe in probes.items()])
        results.to_parquet(DATA / "reference" / f"{name}.parquet", index=False, compression="zstd")
        record = {
            "revisions": {model: revision(model) for model in MODELS},
            "versions": versions(),
            "hardware": hardware(probes[SMALL].model),
        }
        (DATA / "reference" / f"{name}.json").write_text(json.dumps(record, indent=2) + "\n")
