"""CloneSets in the middle of an update, and short ways to ask the planner about them."""

import copy

from reconciler.model.policy import Policy
from reconciler.model.workload import HOLD_ANNOTATION
from reconciler.planner.make import make_plan
from reconciler.planner.previews import scale_down
from tests import builders as b

HOOK = {"preDelete": {"labelsHandler": {"drain": "true"}}}
HOOKED = {"labels": {"drain": "true"}}
MARKED = {"labels": {"apps.kruise.io/specified-delete": "true"}}
PREPARING = {"labels": {"drain": "true", "lifecycle.apps.kruise.io/state": "PreparingDelete"}}
HELD = {"annotations": {HOLD_ANNOTATION: "1"}, "paused": True}
_ROLLING = (
    "partition",
    "maxSurge",
    "maxUnavailable",
    "paused",
    "type",
    "priorityStrategy",
    "scatterStrategy",
)


def web(old=0, new=0, old_pending=0, new_pending=0, *, pods=None, local=False, spread=(), **fields):
    """The set, then its pods `web-old0`, `web-newpending1`, …, each alone on a node and newer than the last.

    `pods` maps such an id to more arguments for that pod.
    """
    counts = {"old": old, "new": new, "oldpending": old_pending, "newpending": new_pending}
    strategy = {key: fields.pop(key) for key in _ROLLING if key in fields}
    fields.setdefault("replicas", sum(counts.values()))
    status = {"updateRevision": "web-r2", "replicas": sum(counts.values())}
    owner = b.clone_set(status=status, **{"updateStrategy": strategy} | fields)
    owner["spec"]["template"]["spec"]["topologySpreadConstraints"] = [{"topologyKey": key} for key in spread]
    manifests = [owner]
    for place, name in enumerate(f"{state}{n}" for state, count in counts.items() for n in range(count)):
        given = {"node": None if "pending" in name else f"node-{name}", "age": 9 * b.DAY - place}
        given |= (pods or {}).get(name, {})
        revision = "web-r1" if name.startswith("old") else "web-r2"
        given["labels"] = {"controller-revision-hash": revision} | given.get("labels", {})
        manifests += b.member(owner, name, on=given["node"] if local else None, **given)
    return manifests


def revisions(owner, change, *, claims_hashes=("1", "1")):
    """Its two ControllerRevisions. `change` is what the new one's container has instead."""
    container = {"name": "app", "image": "app:1", "resources": {"limits": {"cpu": "1"}}}
    made = []
    for name, each, digest in zip(("r1", "r2"), (container, container | change), claims_hashes, strict=True):
        marks = {"kruise.io/cloneset-volumeclaimtemplate-hash": digest}
        revision = b.manifest("apps/v1", "ControllerRevision", f"web-{name}", owner=owner, annotations=marks)
        made.append(revision | {"data": {"spec": {"template": {"spec": {"containers": [each]}}}}})
    return made


def managed(manifests, manager, spec_fields):
    changed = copy.deepcopy(manifests)
    changed[0]["metadata"]["managedFields"] = [{"manager": manager, "fieldsV1": {"f:spec": spec_fields}}]
    return changed


def preview(manifests, replicas, strategy="controller", *, now=b.NOW, **coverage):
    """Of the first manifest."""
    snapshot = b.snapshot(manifests, **coverage)
    return scale_down.preview(
        snapshot, snapshot.workloads[manifests[0]["metadata"]["uid"]], replicas, strategy, now
    )


def plan(manifests, request, *arguments, now=b.NOW, unread=()):
    snapshot = b.snapshot(manifests, unread=unread)
    return make_plan(snapshot, Policy(), now, request(b.ref(manifests[0]), *arguments))


def ids(named):
    """`old1` for the pod `web-old1`, its claim or its volume, given as a name or as a Ref."""
    return sorted(getattr(each, "name", each).rpartition("-")[2] for each in named)


def fates(result):
    return {pod.name.rpartition("-")[2]: pod.fate for pod in result.pods if pod.fate != "kept"}


def reason(result, suffix):
    return next(pod.reason for pod in result.pods if pod.name.endswith(f"-{suffix}"))


def warning(result, topic):
    return " ".join(notice.text for notice in result.warnings if notice.topic == topic)


def steps(made, kind):
    return [step for step in made.steps if isinstance(step, kind)]


def outline(made):
    """The kinds of its steps in order, each run of one kind once."""
    kinds = [type(step).__name__ for step in made.steps]
    return [kind for place, kind in enumerate(kinds) if not place or kinds[place - 1] != kind]
