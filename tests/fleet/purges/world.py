"""A namespace of the real control plane under a standing purge with no quarantine time.

Reads and workers take their turns only when a test says so. After a PVC is deleted, the first read notes its
last state, the second approves the purge, and the workers' next turn destroys the PV.
"""

import contextlib

from fleet.models import Cluster, Plan, QuarantinedVolume
from fleet.services.admin import clusters, scopes
from fleet.services.approvals import decisions, purging
from fleet.services.loop import applying, reconcile
from reconciler.model.decode import decode_object
from reconciler.model.policy import Policy
from reconciler.sources.permissions import role_rules
from tests.lab.objects import phase_of
from tests.lab.product import SHORT_WAITS
from tests.lab.waiting import eventually


class Killed(BaseException):
    """The process died. It is no Exception, so that nothing can tidy up after it."""


class World:
    def __init__(self, lab, namespace, admin):
        self.lab, self.namespace, self.admin = lab, namespace, admin
        scope = {"namespaces": [namespace], "quarantine_seconds": 0}
        longer = {"namespaces": [namespace], "selector": "tier=gold", "quarantine_seconds": 86400}
        policy = SHORT_WAITS | {"protect": [scope, longer], "breaker_claims": 1000}
        kubeconfig = lab.user(role_rules(Policy(), writes=True)).kubeconfig.read_text()
        self.cluster = clusters.register_inline(None, "live", kubeconfig, allow_writes=True, policy=policy)
        for each in (scope, longer):
            purging.save(admin, self.cluster, scopes.checked(each), "live")

    def read(self, *, by_list=False):
        if by_list:
            reconcile.request_reconcile(None, self.cluster)
        with contextlib.suppress(Killed):
            assert reconcile.reconcile(self.cluster.pk)
        # A dead worker's lease runs out.
        Cluster.objects.update(lease_until=None)
        self.cluster.refresh_from_db()
        assert (self.cluster.error, self.cluster.protection_error) == ("", "")

    def work(self):
        """Run every approved plan to its end."""

        def all_ended():
            for plan in Plan.objects.active():
                with contextlib.suppress(Killed):
                    applying.run(plan.pk)
                Plan.objects.update(lease_until=None)
            return not Plan.objects.active()

        eventually(all_ended)

    def carry_out(self, plan):
        decisions.approve(self.admin, plan, plan.digest, plan.confirmation)

    def bound(self, name):
        def found():
            claim = self.lab.get("PersistentVolumeClaim", self.namespace, name)
            return claim if claim and phase_of(claim) == "Bound" else None

        return eventually(found)

    def delete(self, claim):
        """Delete a PVC, and wait until its PV has been released or destroyed."""
        self.lab.delete(claim)
        self.released(claim)

    def released(self, claim):
        self.lab.wait_gone(claim)
        eventually(lambda: (volume := self.lab.volume_of(claim)) is None or phase_of(volume) == "Released")

    def row(self, claim):
        return QuarantinedVolume.objects.get(name=claim["spec"]["volumeName"])

    def note(self, claim):
        return decode_object(self.lab.volume_of(claim)).retention

    def destroyed(self):
        """The PVs that the provisioner has destroyed, once it has had its chance at every one."""
        self.lab.settle()
        return set(self.lab.destroyed_volumes)

    def scale(self, workload, replicas):
        self.lab.wait_ready(self.lab.patch(workload, {"spec": {"replicas": replicas}}))
