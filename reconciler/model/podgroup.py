"""PodGroups of Volcano and of scheduler-plugins, and how a pod names one."""

from collections.abc import Iterator

from reconciler.model.meta import Object, Ref, Wire, group_of
from reconciler.model.pod import Pod
from reconciler.model.quantity import Quantity

VOLCANO = "scheduling.volcano.sh"
DEFAULT_QUEUE = "default"
SCHEDULER_PLUGINS = "scheduling.x-k8s.io"
VOLCANO_ANNOTATION = "scheduling.k8s.io/group-name"
VOLCANO_OWN_ANNOTATION = "scheduling.volcano.sh/group-name"
SCHEDULER_PLUGINS_LABEL = "scheduling.x-k8s.io/pod-group"


class PodGroupSpec(Wire, frozen=True):
    queue: str = ""
    min_resources: dict[str, Quantity] | None = None


class PodGroupStatus(Wire, frozen=True):
    phase: str = ""


class PodGroup(Object, frozen=True):
    api_version: str = ""
    spec: PodGroupSpec = PodGroupSpec()
    status: PodGroupStatus = PodGroupStatus()

    @property
    def ref(self) -> Ref:
        return self.ref_as(self.api_version, "PodGroup")

    @property
    def key(self) -> tuple[str, str, str]:
        return group_of(self.api_version), self.namespace, self.name


def groups_named_by(pod: Pod) -> list[tuple[str, str, str]]:
    """Return the keys of the PodGroups that the pod names explicitly."""
    names = {
        VOLCANO: pod.metadata.annotations.get(VOLCANO_ANNOTATION),
        SCHEDULER_PLUGINS: pod.metadata.labels.get(SCHEDULER_PLUGINS_LABEL),
    }
    return [(group, pod.namespace, name) for group, name in names.items() if name]


def groups_joined_by(pod: Pod) -> list[tuple[str, str, str]]:
    """Return the keys of the pod's PodGroups, including any that Volcano has yet to annotate it with."""
    keys = groups_named_by(pod)
    if name := pod.metadata.annotations.get(VOLCANO_OWN_ANNOTATION):
        keys.append((VOLCANO, pod.namespace, name))
    if VOLCANO_ANNOTATION not in pod.metadata.annotations:
        owner = pod.controller
        keys.append((VOLCANO, pod.namespace, f"podgroup-{owner.uid if owner else pod.uid}"))
    return keys


def possible_members(pods: list[Pod], group_names: set[str]) -> Iterator[Pod]:
    """Yield every pod for which `groups_joined_by` could return one of these names. This is a fast filter."""
    uids = {name.removeprefix("podgroup-") for name in group_names}
    for pod in pods:
        meta = pod.metadata
        owner = pod.controller
        if (
            (owner.uid if owner else meta.uid) in uids
            or meta.annotations.get(VOLCANO_ANNOTATION) in group_names
            or meta.annotations.get(VOLCANO_OWN_ANNOTATION) in group_names
            or meta.labels.get(SCHEDULER_PLUGINS_LABEL) in group_names
        ):
            yield pod
