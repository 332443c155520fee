"""Trials in a protected namespace: outside changes cut across each plan, and workers die at random."""

import contextlib

from msgspec.structs import replace

from reconciler.executor.notes import Binding, renewing, writes_due
from reconciler.executor.pacing import write_notes
from reconciler.model import kinds
from reconciler.model.policy import Scope
from reconciler.planner.plan import Refusal
from reconciler.sources.extent import Extent
from reconciler.sources.live import read_snapshot
from tests.lab.objects import name_of
from tests.random_plans.sites import missing_is_fine
from tests.random_plans.trials import Trial
from tests.reconciler.executor.harness import EAGER, Crash, MemoryJournal, propose, ref_of

SETS = ("CloneSet", "StatefulSet")
NEEDED = (kinds.CLAIM, kinds.VOLUME, kinds.CLONE_SET, kinds.POD)


class ProtectedTrial(Trial):
    def __init__(self, site, connect):
        super().__init__(site, connect)
        self.policy = replace(EAGER, protect=(Scope((site.namespace,)),)).of_installation("trials")
        self._acted = False

    def journal_for(self, plan):
        def disturb(*_):
            # Once the scope is gone, nothing is promised of a change from outside.
            if self.policy.protect and self.site.chance(0.05):
                self._change_from_outside()
                self._protect()
            self._perhaps_die()

        return MemoryJournal(disturb, self._perhaps_die)

    def act(self, offers, volumes):
        self._protect()
        ephemeral = {
            f"{name_of(pod)}-{volume['name']}"
            for pod in self.site.lab.list("Pod", self.site.namespace)
            for volume in pod["spec"].get("volumes", ())
            if "ephemeral" in volume
        }
        lasting = [each for each in volumes if each["spec"]["claimRef"]["name"] not in ephemeral]
        yield from super().act(offers, lasting)
        self._change_from_outside()
        self._acted, self._to_tidy = True, ref_of(lasting[0]) if lasting else None

    def tidy(self):
        """With the scope still there, it must lift nothing. It is removed only once all has settled."""
        if self._acted and self.site.chance(0.6):
            self.policy = EAGER.of_installation("trials")
            self.site.story.append("SCOPE removed")
        yield from super().tidy()

    def _apply(self, plan):
        with contextlib.suppress(Refusal):
            yield from super()._apply(propose(self.connection, plan.request, self.policy))

    def _protect(self):
        """Each death loses the turn, and the next one starts from a new read."""
        while True:
            snapshot = read_snapshot(self.connection, self.policy, Extent(self.site.namespace, kinds=NEEDED))
            with contextlib.suppress(Crash):
                due = [Binding.of(each.claim) for each in writes_due(snapshot, self.policy)]
                write_notes(self.connection, due, renewing(snapshot, self.policy), self._perhaps_die)
                return

    def _perhaps_die(self, *_):
        if self.site.chance(0.08):
            raise Crash

    def _change_from_outside(self):
        site, lab = self.site, self.site.lab
        change = site.pick(scale=3, update=3, delete_set=2, delete_claim=3, label_claim=2, delete_namespace=1)
        among = ("PersistentVolumeClaim",) if change.endswith("claim") else SETS
        found = [each for kind in among for each in lab.list(kind, site.namespace)]
        target = site.random.choice(found) if found else None
        site.story.append(f"OUTSIDE {change} {name_of(target) if target else ''}")
        if target is None or change == "delete_namespace":
            if namespace := lab.get("Namespace", "", site.namespace):
                lab.delete(namespace)
        elif change == "scale":
            site.change(target, {"replicas": max(target["spec"]["replicas"] - 2, 0)})
        elif change == "update":
            site.change_template(target, terminationGracePeriodSeconds=site.random.randrange(1, 30))
            if target["kind"] == "CloneSet":
                site.change(target, {"updateStrategy": {"paused": False}})
        elif change == "label_claim":
            with missing_is_fine():
                lab.patch(target, {"metadata": {"labels": {"changed": site.name("by")}}})
        else:
            lab.delete(target)
