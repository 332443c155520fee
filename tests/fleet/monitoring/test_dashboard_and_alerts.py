"""The shipped Grafana dashboard and alert rules name only metrics, labels and values that are served."""

import json
import re
from collections import defaultdict
from pathlib import Path

import pytest
import yaml
from prometheus_client.parser import text_string_to_metric_families

from tests.fleet.staged_reads import read

DOCS = Path(__file__).parents[3] / "docs"


@pytest.fixture
def served(cluster, with_token, viewer):
    """The values of each label of each metric."""
    read(cluster)
    found = defaultdict(lambda: defaultdict(set))
    for family in text_string_to_metric_families(with_token(viewer).get("/metrics").text):
        for sample in family.samples:
            labels = found[sample.name]
            for label, value in sample.labels.items():
                labels[label].add(value)
    return dict(found)


def faults(served, expression, text=""):
    """`text` is the legend or summary, which may quote labels."""
    selectors = re.findall(r"(fleetkeeper_\w+)(?:\{(.*?)\})?", expression)
    if unknown := [name for name, _ in selectors if name not in served]:
        return unknown
    found = [] if selectors else ["no metric"]
    for name, matchers in selectors:
        for label, values in re.findall(r'(\w+)(?:=~|!=|=)"(.*?)"', matchers):
            known = served[name].get(label, set())
            found += [
                value for value in values.split("|") if value not in known and not (known and "$" in value)
            ]
    grouped = [label for labels in re.findall(r"by \((.*?)\)", expression) for label in labels.split(", ")]
    quoted = re.findall(r"(?:\$labels\.|\{\{)(\w+)", text)
    labels = {label for name, _ in selectors for label in served[name]}
    return found + [label for label in (*grouped, *quoted) if label not in labels]


def test_the_alerts_and_the_dashboard_use_what_is_served(served):
    [group] = yaml.safe_load((DOCS / "alerts.yaml").read_text())["groups"]
    dashboard = json.loads((DOCS / "grafana.json").read_text())
    queries = [(rule["expr"], rule["annotations"]["summary"]) for rule in group["rules"]]
    queries += [
        (t["expr"], t.get("legendFormat", "")) for each in dashboard["panels"] for t in each["targets"]
    ]
    queries += [(each["query"], "") for each in dashboard["templating"]["list"] if each["type"] == "query"]

    assert len(queries) > 25
    assert [(query, found) for query in queries if (found := faults(served, *query))] == []
    manual = (DOCS / "operations.md").read_text()
    assert [name for name in served if f"`{name.removeprefix('fleetkeeper_')}`" not in manual] == []

    wrong = {
        "fleetkeeper_saved_bytes": ["fleetkeeper_saved_bytes"],
        'fleetkeeper_bound_bytes{cover=~"protected|safe"}': ["safe"],
        'fleetkeeper_lost_bytes{namespace=~"$namespace"}': ["$namespace"],
        "sum by (cluster, owner) (fleetkeeper_findings)": ["owner"],
    }
    assert {query: faults(served, query) for query in wrong} == wrong
