"""Reads what the recorders wrote."""

import gzip
import json
from pathlib import Path


def recordings(name):
    """Return the cases of `tests/cases/<name>.jsonl.gz`, by their names."""
    with gzip.open(Path(__file__).parents[1] / "cases" / f"{name}.jsonl.gz", "rt") as lines:
        return {case["name"]: case for case in map(json.loads, lines)}
