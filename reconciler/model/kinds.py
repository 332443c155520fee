"""The kinds that Fleetkeeper reads, in the order that it reads them."""

import re

import msgspec

from reconciler.model.meta import group_of

NAMESPACE_NAME = re.compile(r"[a-z0-9]([a-z0-9-]{0,61}[a-z0-9])?")


class Kind(msgspec.Struct, frozen=True):
    group: str
    name: str
    plural: str
    # The API versions that Fleetkeeper understands, best first. If empty, the server's preferred one is used.
    versions: tuple[str, ...] = ("v1",)
    namespaced: bool = True

    @property
    def key(self) -> str:
        """Return the kind's name as kubectl writes it, such as `pods` or `clonesets.apps.kruise.io`."""
        return f"{self.plural}.{self.group}" if self.group else self.plural

    def path(self, api_version: str, namespace: str = "") -> str:
        root = f"/apis/{api_version}" if self.group else f"/api/{api_version}"
        return f"{root}/namespaces/{namespace}/{self.plural}" if namespace else f"{root}/{self.plural}"


# Every cluster has these, so their kinds are listed whatever discovery says.
BUILT_IN_GROUPS = frozenset({"", "apps", "autoscaling", "batch", "policy", "storage.k8s.io"})
_NOT_CUSTOM = re.compile(
    # Kubernetes' own.
    r"[a-z]*|(admissionregistration|api(extensions|registration)|authentication|(rbac\.)?authorization"
    r"|certificates|coordination|discovery|events|(flowcontrol|internal)\.apiserver|networking|node|resource"
    r"|scheduling|storage|storagemigration)\.k8s\.io"
    # These groups keep a report or record for each pod, PVC or package. Such an object names a PVC without
    # using it.
    r"|(.*\.)?metrics\.k8s\.io|cilium\.io|aquasecurity\.github\.io|wgpolicyk8s\.io|openreports\.io"
    r"|reports\.kyverno\.io|packages\.operators\.coreos\.com"
)
_KRUISE = ("v1beta1", "v1alpha1")

CLAIM = Kind("", "PersistentVolumeClaim", "persistentvolumeclaims")
VOLUME = Kind("", "PersistentVolume", "persistentvolumes", namespaced=False)
VOLCANO_GROUP = Kind("scheduling.volcano.sh", "PodGroup", "podgroups", ("v1beta1",))
SCHEDULER_PLUGINS_GROUP = Kind("scheduling.x-k8s.io", "PodGroup", "podgroups", ("v1alpha1",))
CLONE_SET = Kind("apps.kruise.io", "CloneSet", "clonesets", _KRUISE)
ADVANCED_STATEFUL_SET = Kind("apps.kruise.io", "StatefulSet", "statefulsets", _KRUISE)
STATEFUL_SET = Kind("apps", "StatefulSet", "statefulsets")
DEPLOYMENT = Kind("apps", "Deployment", "deployments")
REPLICA_SET = Kind("apps", "ReplicaSet", "replicasets")
DAEMON_SET = Kind("apps", "DaemonSet", "daemonsets")
REPLICATION_CONTROLLER = Kind("", "ReplicationController", "replicationcontrollers")
CRON_JOB = Kind("batch", "CronJob", "cronjobs")
JOB = Kind("batch", "Job", "jobs")
REVISION = Kind("apps", "ControllerRevision", "controllerrevisions")
AUTOSCALER = Kind("autoscaling", "HorizontalPodAutoscaler", "horizontalpodautoscalers", ("v2", "v1"))
SCALED_OBJECT = Kind("keda.sh", "ScaledObject", "scaledobjects", ("v1alpha1",))
DISRUPTION_BUDGET = Kind("policy", "PodDisruptionBudget", "poddisruptionbudgets")
UNAVAILABLE_BUDGET = Kind("policy.kruise.io", "PodUnavailableBudget", "podunavailablebudgets", _KRUISE)
ATTACHMENT = Kind("storage.k8s.io", "VolumeAttachment", "volumeattachments", namespaced=False)
POD = Kind("", "Pod", "pods")
NODE = Kind("", "Node", "nodes", namespaced=False)
NAMESPACE = Kind("", "Namespace", "namespaces", namespaced=False)
# Stands for all the kinds in the table in `custom.py`. It counts as read only if they all were.
CUSTOM = Kind("", "CustomResource", "custom resources")

POD_GROUPS = (VOLCANO_GROUP, SCHEDULER_PLUGINS_GROUP)
AUTOSCALERS = (AUTOSCALER, SCALED_OBJECT)
WORKLOADS = (
    CLONE_SET,
    ADVANCED_STATEFUL_SET,
    STATEFUL_SET,
    DEPLOYMENT,
    REPLICA_SET,
    DAEMON_SET,
    REPLICATION_CONTROLLER,
    CRON_JOB,
    JOB,
)
SCALABLE = (CLONE_SET, ADVANCED_STATEFUL_SET, STATEFUL_SET, DEPLOYMENT, REPLICA_SET)

# Objects are read before the objects that use them, so that a pod that appears during the read is not missed.
READ_FIRST = (CLAIM, VOLUME, *POD_GROUPS)
READ_SECOND = (*WORKLOADS, REVISION, *AUTOSCALERS, DISRUPTION_BUDGET, UNAVAILABLE_BUDGET, ATTACHMENT)
READ_LAST = (POD, NODE, NAMESPACE)
KNOWN = (*READ_FIRST, *READ_SECOND, *READ_LAST)

_BY_NAME = {(kind.group, kind.name): kind for kind in KNOWN}


def kind_of(api_version: str, name: str) -> Kind | None:
    return _BY_NAME.get((group_of(api_version), name))


def is_custom_group(group: str) -> bool:
    """Return whether the API group may contain custom resources that use a PVC."""
    return not _NOT_CUSTOM.fullmatch(group)
