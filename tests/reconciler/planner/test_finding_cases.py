"""Small cluster states modelled on public incident reports. Their verdicts are model-labelled.

`offer` is a finding with remedies, `explain` one with none, `quiet` no finding, and `no-offer` either of
the last two, which is also the verdict on every object that a case does not name.
"""

import io
import json
from collections import defaultdict
from datetime import datetime
from pathlib import Path

import pytest

from reconciler.model.policy import Policy
from reconciler.planner.scan import scan
from reconciler.sources.dump import read_dump

CASES = [
    json.loads(line) for line in (Path(__file__).parents[2] / "cases/findings.jsonl").read_text().splitlines()
]


@pytest.mark.parametrize("case", CASES, ids=lambda case: case["name"])
def test_case(case):
    snapshot = read_dump([("case.json", io.BytesIO(json.dumps(case["snapshot"]).encode()))])
    found = defaultdict(list)
    for finding in scan(snapshot, Policy(), datetime.fromisoformat(case["at"])).findings:
        found[str(finding.object).replace(" ", "/")].append(finding)
    expected = {name: {"verdict": "no-offer"} for name in found} | {e["object"]: e for e in case["expect"]}

    for name, want in expected.items():
        remedies = {remedy.name for finding in found[name] for remedy in finding.remedies}
        verdict = "offer" if remedies else "explain" if found[name] else "quiet"
        assert verdict in (("explain", "quiet") if want["verdict"] == "no-offer" else (want["verdict"],)), (
            name
        )
        assert "rule" not in want or want["rule"] in {finding.rule for finding in found[name]}
        assert remedies.issuperset(want.get("with", ()))
        assert remedies.isdisjoint(want.get("without", ()))
        assert all(finding.remedies or finding.withheld for finding in found[name])
