"""Stages applications that were deleted and came back empty, and asks for their restore."""

from dataclasses import dataclass, field

from reconciler.executor.notes import Binding, renewing, writes_due
from reconciler.executor.pacing import write_notes
from reconciler.model.policy import Policy, Scope
from reconciler.model.restoring import RESTORE_FINALIZER, RESTORING_ANNOTATION
from reconciler.planner.request import Restore
from reconciler.planner.requests.restore.choice import Subject, choose
from reconciler.planner.requests.restore.plan import applications_in, request_for
from reconciler.planner.scan import scan
from reconciler.sources.extent import Extent
from reconciler.sources.live import read_snapshot
from tests.lab import manifests as m
from tests.lab.objects import annotations_of, claims_of, is_deleted, is_ready, name_of, phase_of
from tests.lab.waiting import eventually
from tests.reconciler.executor.harness import EAGER, Clock

TWO = ("data", "wal")


def shop(namespace, **clone_set):
    """A StatefulSet and a CloneSet of two pods with two PVCs each, and a Deployment with one."""
    return [
        m.statefulset(namespace, "db", 2, claim_templates=TWO),
        m.cloneset(namespace, "web", 2, claim_templates=TWO, **clone_set),
        m.claim(namespace, "uploads"),
        m.deployment(namespace, "app", claims=["uploads"]),
    ]


def database(namespace, **fields):
    return [m.statefulset(namespace, "db", 2, claim_templates=TWO, **fields)]


def web(namespace, **fields):
    return [m.cloneset(namespace, "web", 2, claim_templates=TWO, **fields)]


def rules_reported(connection, namespace):
    snapshot = read_snapshot(connection, EAGER, Extent(namespace, mentions=False))
    return {
        each.rule for each in scan(snapshot, EAGER, Clock()(), ["data-in-quarantine", "stuck-claim"]).findings
    }


def protect(connection, namespace):
    policy = Policy(protect=(Scope((namespace,)),))
    snapshot = read_snapshot(connection, policy, Extent(namespace, mentions=False))
    due = [Binding.of(each.claim) for each in writes_due(snapshot, policy)]
    assert not write_notes(connection, due, renewing(snapshot, policy)).errors


def restoring(connection, namespace, *subject, **options):
    """Return the request that `fleetkeeper restore` would make."""
    snapshot = read_snapshot(connection, EAGER, Extent(namespace, mentions=False))
    volumes = [each.volume.ref for each in choose(applications_in(snapshot, namespace), Subject(*subject))]
    return request_for(volumes, Restore(volumes[0], replace=True, **options))


@dataclass
class Application:
    lab: object
    namespace: str
    manifests: list
    # By the name of each PVC before the deletion, its PV.
    earlier: dict = field(default_factory=dict)

    def apply(self):
        for created in [self.lab.create(each) for each in self.manifests]:
            if "replicas" in created["spec"]:
                self.lab.wait_ready(created)

    def delete(self):
        self.earlier = self.volumes()
        for each in self.manifests:
            self.lab.delete(self.lab.refresh(each))
        eventually(lambda: not self.lab.list("Pod", self.namespace))
        for claim in self.claims():
            self.lab.delete(claim)
        for name in self.earlier.values():
            eventually(lambda name=name: phase_of(self.lab.get("PersistentVolume", "", name)) == "Released")

    def claims(self):
        return self.lab.list("PersistentVolumeClaim", self.namespace)

    def volumes(self):
        return {name_of(each): each["spec"].get("volumeName") for each in self.claims()}

    def mounted(self):
        """Return the PVs of the Ready pods."""
        volumes, pods = self.volumes(), self.lab.list("Pod", self.namespace)
        return {
            volumes.get(n) for pod in pods if is_ready(pod) and not is_deleted(pod) for n in claims_of(pod)
        }

    def restart_pods(self):
        for pod in self.lab.list("Pod", self.namespace):
            self.lab.delete(pod, grace=0)

    def is_whole(self):
        """Return whether the pods run on just the earlier PVs, with nothing of the restore left."""
        volumes = [self.lab.get("PersistentVolume", "", name) for name in self.earlier.values()]
        return (
            self.volumes() == self.earlier
            and self.mounted() == set(self.earlier.values())
            and not any(RESTORE_FINALIZER in each["metadata"]["finalizers"] for each in self.claims())
            and not any(RESTORING_ANNOTATION in annotations_of(each) for each in volumes)
        )


def deleted(lab, namespace, connection, manifests):
    application = Application(lab, namespace, manifests)
    application.apply()
    # No workload's readiness shows that a bare PVC is bound, and only a bound one is protected.
    eventually(lambda: all(phase_of(each) == "Bound" for each in application.claims()))
    protect(connection, namespace)
    application.delete()
    return application


def came_back_empty(lab, namespace, connection, manifests):
    application = deleted(lab, namespace, connection, manifests)
    application.apply()
    return application
