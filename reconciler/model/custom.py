"""Reduces a custom resource to the facts that matter for PVCs and PodGroups. Its spec is never kept."""

import re
from collections.abc import Iterator
from typing import Any

import msgspec

from reconciler.model import deployers, kinds
from reconciler.model.claim_mentions import ClaimKey, at, claim_key, claims_in, items, words_in
from reconciler.model.keys import DEFINITION, Key
from reconciler.model.kinds import Kind
from reconciler.model.meta import Meta, Object, Ref, group_of
from reconciler.model.podgroup import DEFAULT_QUEUE
from reconciler.model.policy import Policy
from reconciler.model.workload import Target

# These kinds are always read, and a remedy that needs them is withheld if they could not be. Other custom
# kinds are read only where they may matter.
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
    "kubeflow.org": (
        "JAXJob",
        "MPIJob",
        "Notebook",
        "PaddleJob",
        "PyTorchJob",
        "TFJob",
        "Workspace",
        "XGBoostJob",
    ),
    "kubevirt.io": ("VirtualMachine", "VirtualMachineInstance"),
    "leaderworkerset.x-k8s.io": ("LeaderWorkerSet",),
    "ray.io": ("RayCluster", "RayCronJob", "RayJob", "RayService"),
    "serving.knative.dev": ("Service",),
    "serving.kserve.io": (
        "ClusterServingRuntime",
        "InferenceService",
        "LLMInferenceService",
        "ServingRuntime",
        "TrainedModel",
    ),
    "snapshot.storage.k8s.io": ("VolumeSnapshot",),
    "sparkoperator.k8s.io": ("ScheduledSparkApplication", "SparkApplication"),
    "tekton.dev": ("Pipeline", "PipelineRun", "Task", "TaskRun"),
    "tensorboard.kubeflow.org": ("Tensorboard",),
    "trainer.kubeflow.org": ("ClusterTrainingRuntime", "TrainJob", "TrainingRuntime"),
    "volsync.backube": ("ReplicationDestination", "ReplicationSource"),
}
BUILT_IN = tuple(
    Kind(group, name, f"{name.lower()}s", versions=()) for group, names in _TABLE.items() for name in names
)

# A Volcano Job that is Aborted can be resumed, so that phase is not here.
_LAST_PHASES = frozenset({"succeeded", "complete", "completed", "failed", "error", "terminated"})
_LAST_CONDITIONS = ("Succeeded", "Complete", "Completed", "Failed")
_SIZE_NOTE = re.compile("replica|scale", re.IGNORECASE)
# The annotations that are not dropped: those by which tools track an object, or are told to keep it.
_KEPT_ANNOTATIONS = (
    "meta.helm.sh/",
    "helm.sh/",
    "fleetkeeper.io/",
    "kustomize.toolkit.fluxcd.io/",
    *(f"argocd.argoproj.io/{name}" for name in ("tracking-id", "sync-options", "hook")),
)


class CustomResource(Object, frozen=True):
    api_version: str
    kind: str
    claims: tuple[ClaimKey, ...] = ()
    # The PVCs that it is still snapshotting or cloning.
    copying: tuple[ClaimKey, ...] = ()
    # For a VolumeSnapshot that is ready, the name of its PVC.
    snapshot_of: str = ""
    finished: bool = False
    replicas: int | None = None
    scales: Target | None = None
    # `mentions` has the PVCs whose name appears as the resource's own name or in any of its fields. That is
    # known only once the resource is in a Snapshot. Until then, `words` has a hash of each value that could
    # be a PVC's name, since the values themselves may be secret.
    mentions: tuple[ClaimKey, ...] = ()
    words: tuple[int, ...] = ()
    # For an Argo CD Application: whether its status lists the objects in Git, and which of them are PVCs.
    lists_resources: bool = False
    declares: tuple[ClaimKey, ...] = ()
    # For a Volcano Job that is Pending, and so should have a PodGroup: its queue.
    waits_in_queue: str = ""
    # For a deployer: the objects that its status lists, the Helm release that it installs, and whether it
    # deploys to a cluster that may not be this one.
    inventory: tuple[Key, ...] = ()
    release: Key | None = None
    remote: bool = False
    # Whether it tells its operator to set the reclaim policy of PVs to Delete.
    undoes_retain: bool = False

    @property
    def ref(self) -> Ref:
        return self.ref_as(self.api_version, self.kind)

    @property
    def is_argo_application(self) -> bool:
        return (group_of(self.api_version), self.kind) == deployers.APPLICATION


def with_words_resolved(resource: CustomResource, claims: dict[int, ClaimKey]) -> CustomResource:
    """Return the resource with its `words` replaced by `mentions` of the PVCs that they match.

    `claims` maps a hash to each PVC's key. The hashes are valid only within this process.
    """
    if not resource.words:
        return resource
    mentions = sorted(claims[word] for word in resource.words if word in claims)
    return msgspec.structs.replace(resource, words=(), mentions=tuple(mentions))


def size_notes(metadata: Meta) -> dict[str, int]:
    """Return the annotations that seem to record a replica count, with their numbers.

    A tool that scales a workload down for a while records the size to return to, under a key of its own.
    """
    return {
        key: int(value)
        for key, value in metadata.annotations.items()
        if len(value) < 10 and value.strip().isdecimal() and _SIZE_NOTE.search(key.rpartition("/")[2])
    }


def custom_kinds(policy: Policy) -> tuple[Kind, ...]:
    """Return the custom kinds to read: the built-in ones, and those that the policy adds.

    A policy gives only `plural.group`. API discovery supplies the kind's name and whether it is namespaced.
    """
    known = {kind.key for kind in (*kinds.KNOWN, *BUILT_IN)}
    added = (key.partition(".") for key in dict.fromkeys(policy.custom_kinds) if key not in known)
    return (*BUILT_IN, *(Kind(group, "", plural, versions=()) for plural, _, group in added))


def undoes_retain(key: Key, resource: dict[str, Any]) -> bool:
    """Return whether the resource's operator may set a PV's policy back to Delete, undoing a Retain."""
    spec = resource.get("spec")
    asked = at(spec, "enablePVReclaim") is True or at(spec, "pvReclaimPolicy") == "Delete"
    return key.group == "pingcap.com" and asked


def reduce_custom(manifest: dict[str, Any]) -> CustomResource:
    """Return the facts that are kept of a custom resource's manifest.

    Raise msgspec.ValidationError if the metadata is malformed. The spec may have any shape.
    """
    metadata = msgspec.convert(manifest.get("metadata"), Meta)
    api_version, kind = str(manifest.get("apiVersion", "")), str(manifest.get("kind", ""))
    spec, status = manifest.get("spec"), manifest.get("status")
    claims = set() if kind == DEFINITION[1] else claims_in(spec, metadata.namespace)
    copying: set[ClaimKey] = set()
    snapshot_of = waits_in_queue = ""
    # Whether to search all fields for PVC names. That is skipped for kinds whose meaning is known.
    says_more = kinds.is_custom_group(group_of(api_version)) and not group_of(api_version).endswith(
        "snapshot.storage.k8s.io"
    )
    synced: list[object] = []
    match group_of(api_version), kind:
        case "snapshot.storage.k8s.io", "VolumeSnapshot" if at(status, "readyToUse") is True:
            claims, snapshot_of = set(), min((name for _, name in claims), default="")
        case "snapshot.storage.k8s.io", "VolumeSnapshot":
            claims, copying = set(), claims
        case "cdi.kubevirt.io", "DataVolume":
            copying = set() if at(status, "phase") == "Succeeded" else claims
            claims, says_more = {(metadata.namespace, metadata.name)}, False
        case "argoproj.io", "Application":
            synced, says_more = items(at(status, "resources")), False
        case "batch.volcano.sh", "Job" if at(status, "state", "phase") in (None, "", "Pending"):
            queue = at(spec, "queue")
            waits_in_queue = queue if queue and isinstance(queue, str) else DEFAULT_QUEUE
        case "kubeflow.org", "Workspace":
            claims |= set(claim_key(at(spec, "podTemplate", "volumes", "home"), metadata.namespace))
    key = Key(group_of(api_version), kind, metadata.namespace, metadata.name)
    replicas = at(spec, "replicas")
    target_kind, target_name = (at(spec, "scaleTargetRef", field) for field in ("kind", "name"))
    # Most annotations are dropped too, since some operators keep a copy of the spec in one.
    sizes = size_notes(metadata)
    notes = {k: v for k, v in metadata.annotations.items() if k in sizes or k.startswith(_KEPT_ANNOTATIONS)}
    return CustomResource(
        metadata=msgspec.structs.replace(metadata, annotations=notes),
        api_version=api_version,
        kind=kind,
        claims=tuple(sorted(claims)),
        copying=tuple(sorted(copying)),
        snapshot_of=snapshot_of,
        waits_in_queue=waits_in_queue,
        # An Argo Rollout reports Completed after each update but keeps running, so replicas rule it out.
        finished=not replicas and _finished(group_of(api_version), status),
        replicas=replicas if type(replicas) is int and 0 <= replicas < 2**31 else None,
        scales=Target("", str(target_kind), target_name) if isinstance(target_name, str) else None,
        words=tuple(sorted(map(hash, words_in(manifest, metadata.namespace)))) if says_more else (),
        lists_resources=bool(synced),
        declares=tuple(sorted(_declared_claims(synced))),
        inventory=tuple(sorted(deployers.inventory_of(key.type, status))),
        release=deployers.release_of(key, spec) if key.type == deployers.HELM_RELEASE else None,
        remote=key.type in deployers.DEPLOYERS and bool(deployers.remote_destination(spec)),
        undoes_retain=undoes_retain(key, manifest),
    )


def _declared_claims(synced: list[object]) -> Iterator[ClaimKey]:
    for resource in synced:
        # A PVC that awaits pruning is no longer in Git.
        if at(resource, "kind") == "PersistentVolumeClaim" and not at(resource, "requiresPruning"):
            yield from claim_key(at(resource, "name"), at(resource, "namespace"))


def _finished(group: str, status: object) -> bool:
    phase = (
        at(status, "state", "phase")  # Volcano
        or at(status, "applicationState", "state")  # Spark
        or at(status, "jobDeploymentStatus")  # KubeRay
        or at(status, "phase")
    )
    if isinstance(phase, str):
        return phase.lower() in _LAST_PHASES
    # Tekton reports a failure as Succeeded: False.
    ends = ("True", "False") if group == "tekton.dev" else ("True",)
    return any(
        at(condition, "type") in _LAST_CONDITIONS
        and at(condition, "status") in ends
        # An MPIJob that lost a worker reports Failed, but keeps running until it has a completion time.
        and (at(condition, "reason") != "MPIJobEvicted" or at(status, "completionTime"))
        for condition in items(at(status, "conditions"))
    )
