"""Custom resources, reduced to what they say of claims and PodGroups. Their specs are never held."""

from collections.abc import Iterator
from typing import Any

import msgspec

from reconciler.model import kinds
from reconciler.model.kinds import Kind
from reconciler.model.meta import Meta, Object, Ref, group_of
from reconciler.model.policy import Policy

# Namespace and name. An empty namespace, from a cluster-scoped object, stands for every namespace.
ClaimKey = tuple[str, str]

_TABLE = {
    "apps.kruise.io": ("AdvancedCronJob", "BroadcastJob", "DaemonSet", "SidecarSet", "UnitedDeployment"),
    "argoproj.io": (
        "Application",
        "ClusterWorkflowTemplate",
        "CronWorkflow",
        "Rollout",
        "Workflow",
        "WorkflowTemplate",
    ),
    "batch.volcano.sh": ("CronJob", "Job"),
    "cdi.kubevirt.io": ("DataSource", "DataVolume"),
    "jobset.x-k8s.io": ("JobSet",),
    "keda.sh": ("ScaledJob",),
    "kubeflow.org": ("JAXJob", "MPIJob", "Notebook", "PaddleJob", "PyTorchJob", "TFJob", "XGBoostJob"),
    "kubevirt.io": ("VirtualMachine", "VirtualMachineInstance"),
    "leaderworkerset.x-k8s.io": ("LeaderWorkerSet",),
    "ray.io": ("RayCluster", "RayJob", "RayService"),
    "serving.knative.dev": ("Service",),
    "serving.kserve.io": ("InferenceService",),
    "snapshot.storage.k8s.io": ("VolumeSnapshot",),
    "sparkoperator.k8s.io": ("ScheduledSparkApplication", "SparkApplication"),
    "tekton.dev": ("PipelineRun", "TaskRun"),
    "trainer.kubeflow.org": ("TrainJob",),
    "volsync.backube": ("ReplicationDestination", "ReplicationSource"),
}
BUILT_IN = tuple(
    Kind(group, name, f"{name.lower()}s", versions=()) for group, names in _TABLE.items() for name in names
)

# Spark spells it as the last part of a setting's name, so these are matched as endings.
_CLAIM_FIELDS = ("claimName", "ClaimName", "existingClaim", "pvcName", "sourcePVC", "destinationPVC")
_CLAIM_OBJECTS = frozenset({"dataVolume", "persistentVolumeClaim", "pvc"})
# A Volcano Job that is Aborted can be resumed, so that phase is not here.
_LAST_PHASES = frozenset({"succeeded", "complete", "completed", "failed", "error", "terminated"})
_LAST_CONDITIONS = ("Succeeded", "Complete", "Completed", "Failed")


class CustomResource(Object, frozen=True):
    api_version: str
    kind: str
    claims: tuple[ClaimKey, ...] = ()
    # The claims that it is still taking a snapshot or a clone of.
    copying: tuple[ClaimKey, ...] = ()
    finished: bool = False
    replicas: int | None = None

    @property
    def ref(self) -> Ref:
        return self.ref_as(self.api_version, self.kind)


def custom_kinds(policy: Policy) -> tuple[Kind, ...]:
    """The kinds to read. A policy gives only `plural.group`: discovery has the name and the scope."""
    known = {kind.key for kind in (*kinds.KNOWN, *BUILT_IN)}
    added = (key.partition(".") for key in dict.fromkeys(policy.custom_kinds) if key not in known)
    return (*BUILT_IN, *(Kind(group, "", plural, versions=()) for plural, _, group in added))


def reduce_custom(manifest: dict[str, Any]) -> CustomResource:
    """Raises msgspec.ValidationError if the metadata is malformed. A spec may have any shape."""
    metadata = msgspec.convert(manifest.get("metadata"), Meta)
    api_version, kind = str(manifest.get("apiVersion", "")), str(manifest.get("kind", ""))
    spec, status = manifest.get("spec"), manifest.get("status")
    claims = set(_claims_in(spec, metadata.namespace))
    copying: set[ClaimKey] = set()
    match group_of(api_version), kind:
        case "snapshot.storage.k8s.io", "VolumeSnapshot":
            claims, copying = set(), set() if _at(status, "readyToUse") is True else claims
        case "cdi.kubevirt.io", "DataVolume":
            copying = set() if _at(status, "phase") == "Succeeded" else claims
            claims = {(metadata.namespace, metadata.name)}
        case "argoproj.io", "Application":
            claims |= set(_synced_claims(status))
    replicas = _at(spec, "replicas")
    return CustomResource(
        # Annotations go too: some operators keep a copy of the spec in one.
        metadata=msgspec.structs.replace(metadata, annotations={}),
        api_version=api_version,
        kind=kind,
        claims=tuple(sorted(claims)),
        copying=tuple(sorted(copying)),
        # A Rollout reports Completed after each update, and runs on.
        finished=not replicas and _finished(group_of(api_version), status),
        replicas=replicas if type(replicas) is int and 0 <= replicas < 2**31 else None,
    )


def _at(value: object, *path: str) -> object:
    for key in path:
        value = value.get(key) if isinstance(value, dict) else None
    return value


def _items(value: object) -> list[object]:
    return value if isinstance(value, list) else []


def _key(name: object, namespace: object) -> Iterator[ClaimKey]:
    if name and isinstance(name, str) and isinstance(namespace, str):
        yield namespace, name


def _claims_in(spec: object, namespace: str) -> Iterator[ClaimKey]:
    pending = [spec]
    while pending:
        value = pending.pop()
        if not isinstance(value, dict):
            pending.extend(_items(value))
            continue
        if value.get("kind") == "PersistentVolumeClaim":
            yield from _key(value.get("name"), value.get("namespace") or namespace)
        for field, inner in value.items():
            if not isinstance(inner, str):
                pending.append(inner)
                if field in _CLAIM_OBJECTS:
                    yield from _key(_at(inner, "name"), _at(inner, "namespace") or namespace)
                elif field == "dataVolumeTemplates":
                    for template in _items(inner):
                        yield from _key(_at(template, "metadata", "name"), namespace)
            elif field in _CLAIM_OBJECTS or str(field).endswith(_CLAIM_FIELDS):
                yield from _key(inner, namespace)
            elif field in ("storageUri", "logspath") and inner.startswith("pvc://"):
                yield from _key(inner.split("/")[2], namespace)


def _synced_claims(status: object) -> Iterator[ClaimKey]:
    for resource in _items(_at(status, "resources")):
        if _at(resource, "kind") == "PersistentVolumeClaim":
            yield from _key(_at(resource, "name"), _at(resource, "namespace"))


def _finished(group: str, status: object) -> bool:
    phase = (
        _at(status, "state", "phase")  # Volcano
        or _at(status, "applicationState", "state")  # Spark
        or _at(status, "jobDeploymentStatus")  # KubeRay
        or _at(status, "phase")
    )
    if isinstance(phase, str):
        return phase.lower() in _LAST_PHASES
    # Tekton reports a failure as Succeeded: False.
    ends = ("True", "False") if group == "tekton.dev" else ("True",)
    return any(
        _at(condition, "type") in _LAST_CONDITIONS and _at(condition, "status") in ends
        for condition in _items(_at(status, "conditions"))
    )
