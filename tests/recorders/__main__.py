"""Record scale-downs or manifest changes from a real Kruise: `python -m tests.recorders --help`."""

import argparse
import gzip
import json
import sys
from pathlib import Path

from tests.lab.real_controllers import start_real_lab
from tests.recorders import changes, scaledowns

# The cases of one batch run side by side, so that they share the waits for the controllers to rest.
BATCH = 12


def main():
    parser = argparse.ArgumentParser(prog="python -m tests.recorders")
    parser.add_argument("what", choices=("scaledowns", "changes"))
    parser.add_argument("output", type=Path, help="such as tests/cases/changes-kruise-1.9.jsonl.gz")
    parser.add_argument("--real", type=Path, required=True, metavar="DIR", help="as for make test-real")
    parser.add_argument("--count", type=int, default=72, help="how many scale-downs to record")
    parser.add_argument("--seed", type=int, default=0, help="the seed of the first scale-down")
    options = parser.parse_args()

    if options.what == "changes":
        record, cases = changes.record, changes.every_case()
    else:
        record, cases = scaledowns.record, range(options.seed, options.seed + options.count)
    recordings = []
    with start_real_lab(options.real.resolve(), volcano=False) as lab:
        for start in range(0, len(cases), BATCH):
            recordings += record(lab, cases[start : start + BATCH])
            print(f"Recorded {len(recordings)} of {len(cases)}.", file=sys.stderr)
    lines = "".join(json.dumps(each, separators=(",", ":")) + "\n" for each in recordings)
    options.output.write_bytes(gzip.compress(lines.encode(), mtime=0))


if __name__ == "__main__":
    main()
