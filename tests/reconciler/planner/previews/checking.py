"""Changes recorded from real controllers, as material to vary, and a short way to check one."""

import copy
import gzip
import io
import json
from datetime import datetime
from pathlib import Path

from reconciler.model.manifest import Originals
from reconciler.planner.previews.check.report import check
from reconciler.sources.dump import read_dump
from reconciler.sources.manifests import read_change
from tests import builders as b


def cases_in(name):
    with gzip.open(Path(__file__).parents[3] / "cases" / name, "rt") as lines:
        return {case["name"]: case for case in map(json.loads, lines)}


CASES = cases_in("changes.jsonl.gz")
LAST_APPLIED = "kubectl.kubernetes.io/last-applied-configuration"


def files(content):
    if not isinstance(content, str):
        content = json.dumps({"apiVersion": "v1", "kind": "List", "items": list(b.flatten([content]))})
    return [("the file", io.BytesIO(content.encode()))]


def checked(manifests, cluster, base=None, *, now=b.NOW, namespace="", veiled=False):
    originals = Originals()
    change = read_change(files(manifests), None if base is None else files(base), namespace=namespace)
    return check(read_dump(files(cluster), originals=originals), originals, change, now, veiled=veiled)


def replayed(case):
    namespace = (case.get("options") or ["-n", ""])[1]
    now = datetime.fromisoformat(case["at"])
    return checked(
        case["manifest"] or [], case["snapshot"]["items"], case["base"], now=now, namespace=namespace
    )


def overlaid(manifest, lines):
    if not (isinstance(manifest, dict) and isinstance(lines, dict)):
        return lines
    return manifest | {key: overlaid(manifest.get(key), value) for key, value in lines.items()}


class Recorded:
    """A case before its change: `manifest` starts as the one that was last applied."""

    def __init__(self, name="cloneset-image-2"):
        case = copy.deepcopy(CASES[name])
        self.base, self.manifest = case["base"], copy.deepcopy(case["base"])
        self.items, self.now = case["snapshot"]["items"], datetime.fromisoformat(case["at"])
        self.live, self.spec = self.items[0], self.manifest["spec"]
        self.namespace = self.live["metadata"]["namespace"]
        self.pod = self.spec["template"]["spec"]
        self.container = self.pod["containers"][0]

    def all(self, kind):
        return [item for item in self.items if item["kind"] == kind]

    def without(self, kind):
        self.items = [item for item in self.items if item["kind"] != kind]

    def deployed_by(self, manager, operation):
        del self.live["metadata"]["annotations"][LAST_APPLIED]
        for entry in self.live["metadata"]["managedFields"]:
            if "subresource" not in entry:
                entry.update(manager=manager, operation=operation)
                del entry["fieldsV1"]["f:metadata"]

    def scaled_by_another(self):
        entries = self.live["metadata"]["managedFields"]
        for entry in entries:
            entry["fieldsV1"].get("f:spec", {}).pop("f:replicas", None)
        fields = {"f:spec": {"f:replicas": {}}}
        entries.append({"manager": "hpa", "operation": "Update", "subresource": "scale", "fieldsV1": fields})

    def check(self, *more, base=None, veiled=False):
        return checked([self.manifest, *more], self.items, base, now=self.now, veiled=veiled)

    def check_removal(self, *more):
        return checked([], self.items, [self.base, *more], now=self.now)
