"""Applies a workload with kubectl, applies a change to it, and notes which PVCs were then deleted."""

import json
from dataclasses import dataclass
from functools import partial

from tests.lab import manifests
from tests.lab.objects import claims_of, name_of, timestamp, uid_of
from tests.recorders.observing import VERSIONS, dump, living, strategies, wait_for_rest

REMOVED = None
IMAGE = {"image": "app.invalid/app:2"}
ENV = {"env": [{"name": "MODE", "value": "b"}]}
IN_PLACE = {"policy": "InPlaceIfPossible"}
HOST_PORT = {"ports": [{"containerPort": 80, "hostPort": 80}]}
# Each has the keywords of the manifests that are applied in turn. The last one is the change.
CLONESET_CHANGES = {
    "nothing": ({}, {}),
    "image": ({}, {"container": IMAGE}),
    "checksum": ({}, {"pod_annotations": {"checksum": "b"}}),
    "cpu-respelled": ({}, {"container": {"resources": {"requests": {"cpu": "500m"}}}}),
    "default-spelled": ({}, {"pod": {"restartPolicy": "Always"}, "policy": "ReCreate"}),
    "pull-policy-spelled": ({}, {"container": {"imagePullPolicy": "IfNotPresent"}}),
    "host-port-spelled": (
        {"pod": {"hostNetwork": True}},
        {"pod": {"hostNetwork": True}, "container": HOST_PORT},
    ),
    "claim-size": ({}, {"size": "2Gi"}),
    "fewer": ({}, {"replicas": 2}),
    "replicas-removed": ({}, {"replicas": None}),
    "image-in-place": (IN_PLACE, IN_PLACE | {"container": IMAGE}),
    "env-in-place": (IN_PLACE, IN_PLACE | {"container": ENV}),
    "in-place-dropped": (IN_PLACE, {"container": IMAGE}),
    "env-paused": ({}, {"container": ENV, "paused": True}),
    "env-partition": ({}, {"container": ENV, "partition": 2}),
    "unpaused": ({}, {"container": ENV, "paused": True}, {"container": ENV}),
    "reuse-off-with-spare": ({"reuse": True}, {"reuse": False}),
    "reuse-dropped-with-spare": ({"reuse": True}, {}),
    "removed": ({}, REMOVED),
}
# These also go from the first API version to the second in the change itself.
MIGRATIONS = {
    "nothing": ({}, {}),
    "nothing-with-spare": ({}, {}),
    "reuse-dropped-with-spare": CLONESET_CHANGES["reuse-dropped-with-spare"],
    "image-in-place": CLONESET_CHANGES["image-in-place"],
    "in-place-dropped": CLONESET_CHANGES["in-place-dropped"],
    "unpaused": CLONESET_CHANGES["unpaused"],
}
SERVER_SIDE = ("replicas-removed", "in-place-dropped", "unpaused", "reuse-dropped-with-spare")
DELETING = {"persistentVolumeClaimRetentionPolicy": {"whenScaled": "Delete", "whenDeleted": "Delete"}}
STATEFULSET_CHANGES = {
    "fewer": ({}, {"replicas": 2}),
    "fewer-deleting": (DELETING, DELETING | {"replicas": 2}),
    "removed": ({}, REMOVED),
    "removed-deleting": (DELETING, REMOVED),
}
STATEFULSETS = {"statefulset": "apps/v1", "advanced": "apps.kruise.io/v1beta1"}


@dataclass
class Change:
    name: str
    manifests: list
    server_side: bool = False

    @property
    def namespace(self):
        return self.manifests[0]["metadata"]["namespace"]


def every_case():
    cases = []

    def add(name, steps, build, build_last=None, *, server_side=False):
        builders = [build] * (len(steps) - 1) + [build_last or build]
        built = [
            None if step is REMOVED else each(f"change-{len(cases)}", **step)
            for each, step in zip(builders, steps, strict=True)
        ]
        cases.append(Change(name + "-server-side" * server_side, built, server_side))

    alpha, beta = (partial(_cloneset, version) for version in VERSIONS)
    for version, build in zip(VERSIONS, (alpha, beta), strict=True):
        for name, steps in CLONESET_CHANGES.items():
            add(f"{version}-{name}", steps, build)
        for name in SERVER_SIDE:
            add(f"{version}-{name}", CLONESET_CHANGES[name], build, server_side=True)
    # Kruise refuses OnDelete in v1alpha1.
    add("v1beta1-env-on-delete", ({"policy": "OnDelete"}, {"policy": "OnDelete", "container": ENV}), beta)
    for name, steps in MIGRATIONS.items():
        for server_side in (False, True):
            add(f"to-v1beta1-{name}", steps, alpha, beta, server_side=server_side)
    for kind, api_version in STATEFULSETS.items():
        for name, steps in STATEFULSET_CHANGES.items():
            add(f"{kind}-{name}", steps, partial(_statefulset, api_version))
    return cases


def record(lab, cases):
    for case in cases:
        lab.add_namespace(case.namespace)
        _apply(lab, case, case.manifests[0])
    for case in cases:
        lab.wait_ready(case.manifests[0])
        for manifest in case.manifests[1:-1]:
            _apply(lab, case, manifest)
        if "with-spare" in case.name:
            _leave_spare(lab, case.manifests[0])
    wait_for_rest(lab)
    recordings = [_before(lab, case) for case in cases]
    for case in cases:
        _apply(lab, case, case.manifests[-1])
    wait_for_rest(lab)
    for case, recording in zip(cases, recordings, strict=True):
        left = set(map(uid_of, living(lab, "PersistentVolumeClaim", case.namespace).values()))
        recording["deleted_claims"] = [
            f"{case.namespace}/{name_of(each)}"
            for each in recording["snapshot"]["items"]
            if each["kind"] == "PersistentVolumeClaim" and uid_of(each) not in left
        ]
        lab.delete(case.manifests[0])
    # The pods of the next batch may want the same ports of the nodes.
    wait_for_rest(lab)
    return recordings


def _cloneset(version, namespace, replicas=3, *, container=None, **fields):
    chosen = {key: fields.pop(key, None) for key in ("policy", "reuse", "paused", "partition")}
    fields |= strategies(version, **chosen)
    built = manifests.cloneset(namespace, "web", replicas, version=version, **fields)
    usual = {"ports": [{"containerPort": 80}], "resources": {"requests": {"cpu": "0.5"}}}
    built["spec"]["template"]["spec"]["containers"][0] |= usual | (container or {})
    if replicas is None:
        del built["spec"]["replicas"]
    return built


def _statefulset(api_version, namespace, replicas=3, **fields):
    return manifests.statefulset(namespace, "web", replicas, api_version=api_version, **fields)


def _apply(lab, case, manifest):
    if manifest is REMOVED:
        lab.delete(case.manifests[0])
    else:
        flags = ["--server-side", "--force-conflicts"] if case.server_side else []
        lab.kubectl("apply", *flags, "--filename=-", input=json.dumps(manifest))


def _leave_spare(lab, cloneset):
    """Give the set a PVC that no pod uses, as a pod that was deleted before a scale-down leaves one."""
    namespace = cloneset["metadata"]["namespace"]
    used = lab.get("PersistentVolumeClaim", namespace, claims_of(lab.pods_of(cloneset)[0])[0])
    labels = used["metadata"]["labels"] | {"apps.kruise.io/cloneset-instance-id": "spare"}
    owner = lab.refresh(cloneset)
    lab.bound_claim(namespace, "data-web-spare", labels=labels, owner=owner)


def _before(lab, case):
    *_, base, manifest = case.manifests
    # A read takes the newest version that the cluster serves, whichever one the manifests are in.
    newest = base["apiVersion"].replace(*VERSIONS)
    others = [
        each
        for kind in ("ControllerRevision", "Pod", "PersistentVolumeClaim")
        for each in lab.list(kind, case.namespace)
    ]
    others += [lab.volume_of(each) for each in others if each.get("spec", {}).get("volumeName")]
    snapshot = dump(lab.refresh(base | {"apiVersion": newest}), *others, *lab.list("Node"))
    return {"name": case.name, "at": timestamp(), "base": base, "manifest": manifest, "snapshot": snapshot}
