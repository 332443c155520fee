"""Small cluster states modelled on public incident reports. Their verdicts are model-labelled.

`offer` is a finding with remedies, `explain` one with none, and `quiet` no finding. An object that a case
does not name, other than a node, must have no remedy. `retain-volumes` can lose nothing, so it is no offer.
"""

import io
import json
from collections import defaultdict
from datetime import datetime
from pathlib import Path

import msgspec
import pytest

from reconciler.model.policy import Policy
from reconciler.planner.scan import scan
from reconciler.sources.dump import read_dump

FOLDER = Path(__file__).parents[2] / "cases"
ALLOWED = {
    "no-offer": {"explain", "quiet"},
    "shown": {"offer", "explain"},
    "any": {"offer", "explain", "quiet"},
}


def cases():
    for file in ("findings.jsonl", "incidents.jsonl", "more-incidents.jsonl"):
        for case in map(json.loads, (FOLDER / file).read_text().splitlines()):
            yield pytest.param(case, id=case["name"])


@pytest.mark.parametrize("case", list(cases()))
def test_case(case):
    snapshot = read_dump([("case.json", io.BytesIO(json.dumps(case["snapshot"]).encode()))])
    found = defaultdict(list)
    for finding in scan(snapshot, Policy(), datetime.fromisoformat(case["at"])).findings:
        found[str(finding.object).replace(" ", "/")].append(finding)
    expected = {name: {"verdict": "no-offer"} for name in found if not name.startswith("Node/")}
    expected |= {entry["object"]: entry for entry in case["expect"]}

    for name, want in expected.items():
        remedies = {remedy.name for finding in found[name] for remedy in finding.remedies}
        verdict = "offer" if remedies - {"retain-volumes"} else "explain" if found[name] else "quiet"
        assert verdict in ALLOWED.get(want["verdict"], {want["verdict"]}), name
        assert "rule" not in want or want["rule"] in {finding.rule for finding in found[name]}
        assert remedies.issuperset(want.get("with", ()))
        assert remedies.isdisjoint(want.get("without", ()))
        assert all(text in msgspec.json.encode(found[name]).decode() for text in want.get("names", ()))
        assert all(finding.remedies or finding.withheld for finding in found[name])
