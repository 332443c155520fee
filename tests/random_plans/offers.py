"""Every plan that a person could be offered for a namespace, and a seeded choice among them."""

from collections import defaultdict

from reconciler.model.storage import Volume
from reconciler.model.workload import Workload
from reconciler.planner.make import make_plan
from reconciler.planner.plan import Refusal
from reconciler.planner.request import FixFinding, HoldUpdates, LiftHold, Purge, Restore, Scale
from reconciler.planner.scan import scan
from tests.reconciler.executor.harness import EAGER

# The odds of a kind, if not 1: less for those that most namespaces offer, and more for those that few do.
ODDS = {
    "scale": 0.5,
    "hold-updates": 0.3,
    "orphan-claim quarantine": 0.3,
    "lift-hold": 3,
    "lost-volume release": 5,
    "rollout-risk keep-claims": 5,
    "rollout-risk resume": 5,
    "stuck-pod delete": 3,
}


def kind_of(request):
    if isinstance(request, FixFinding):
        return f"{request.rule} {request.remedy}"
    return request.__struct_config__.tag


class Offers:
    def __init__(self, snapshot, now):
        self.snapshot, self.now = snapshot, now
        self._requests = defaultdict(list)
        for namespace, request in self._everything():
            self._requests[namespace].append(request)

    def choose(self, namespace, random):
        """A plan, or None if every request is refused."""
        by_kind = defaultdict(list)
        for request in sorted(self._requests[namespace], key=lambda each: (kind_of(each), each.target.name)):
            by_kind[kind_of(request)].append(request)
        while kinds := [kind for kind, requests in by_kind.items() if requests]:
            requests = by_kind[random.choices(kinds, [ODDS.get(kind, 1) for kind in kinds])[0]]
            try:
                return make_plan(
                    self.snapshot, EAGER, self.now, requests.pop(random.randrange(len(requests)))
                )
            except Refusal:
                continue
        return None

    def _everything(self):
        for finding in scan(self.snapshot, EAGER, self.now).findings:
            for remedy in finding.remedies:
                yield finding.namespace, FixFinding(finding.object, finding.rule, remedy.name)
        for volume in self.snapshot.all(Volume):
            if volume.quarantined:
                yield volume.claim_namespace, Restore(volume.ref)
                yield volume.claim_namespace, Restore(volume.ref, replace=True)
                yield volume.claim_namespace, Purge(volume.ref)
        for workload in self.snapshot.all(Workload):
            requests = [HoldUpdates(workload.ref), LiftHold(workload.ref)] + [
                Scale(workload.ref, replicas, strategy, destroy_data)
                for replicas in range(workload.replicas or 0)
                for strategy in ("controller", "keep-healthy")
                for destroy_data in (False, True)
            ]
            yield from ((workload.namespace, request) for request in requests)
