"""A stand-in for Kruise's CloneSet controller.

It leaves out surge, lifecycle hooks, minReadySeconds and the finer ranks of a scale-in.
"""

import secrets
import time

from tests.lab.api import ApiError
from tests.lab.manifests import owner_reference
from tests.lab.objects import (
    annotations_of,
    is_deleted,
    is_finished,
    is_owned_by,
    is_ready,
    labels_of,
    name_of,
    namespace_of,
    phase_of,
    timestamp,
    uid_of,
)
from tests.lab.standins.cloneset_spec import (
    INSTANCE_ID,
    REVISION,
    SPECIFIED_DELETE,
    differ_only_in_images,
    new_instance,
    new_revision,
    revision_labels,
    template_of,
    wishes_of,
)
from tests.lab.standins.mirror import losing_races

BACK_OFF_SECONDS = 37


class CloneSetStandIn:
    def __init__(self, api, mirror):
        self.api = api
        self.mirror = mirror
        self._blocked = {}  # CloneSet UID: (when to try again, what it was blocked on)

    def run(self):
        touched = self.mirror.take_touched_namespaces()
        for cloneset in self.mirror.all("CloneSet"):
            if not self.mirror.may_touch("cloneset", cloneset):
                continue
            retry_at, cause = self._blocked.get(uid_of(cloneset), (None, None))
            due = retry_at is not None and time.monotonic() >= retry_at
            if due or namespace_of(cloneset) in touched:
                with losing_races():
                    self._reconcile(cloneset, None if due else cause)

    def _reconcile(self, known, blocked_on):
        cloneset = self.api.refresh(known)
        if not cloneset or is_deleted(cloneset) or not self.mirror.may_touch("cloneset", cloneset):
            return
        turn = Turn(self.api, cloneset)
        # A change to the set or its pods ends the back-off. A change to a claim's owners does not.
        cause = (cloneset["spec"], annotations_of(cloneset), turn.pod_versions)
        if cause == blocked_on:
            return
        self._blocked.pop(uid_of(cloneset), None)
        failure = turn.act()
        turn.report(failure)
        if failure:
            self._blocked[uid_of(cloneset)] = (time.monotonic() + BACK_OFF_SECONDS, cause)


class Turn:
    """One look at one CloneSet, read live so that nothing is ever done twice."""

    def __init__(self, api, cloneset):
        self.api = api
        self.cloneset = cloneset
        self.wishes = wishes_of(cloneset)
        self.selector = ",".join(map("=".join, cloneset["spec"]["selector"]["matchLabels"].items()))
        self.all_pods = self._owned("Pod")
        self.pod_versions = [pod["metadata"]["resourceVersion"] for pod in self.all_pods]
        self.pods = [pod for pod in self.all_pods if not is_deleted(pod) and not is_finished(pod)]
        self.claims = [claim for claim in self._owned("PersistentVolumeClaim") if not is_deleted(claim)]
        self.revisions = {name_of(each): each for each in self._owned("ControllerRevision")}
        wanted = new_revision(cloneset, len(self.revisions) + 1)
        if name_of(wanted) not in self.revisions:
            self.revisions[name_of(wanted)] = api.create(wanted)
        self.update = self.revisions[name_of(wanted)]
        self.current = self.revisions.get(cloneset.get("status", {}).get("currentRevision"), self.update)
        self.old = [pod for pod in self.pods if labels_of(pod).get(REVISION) != name_of(self.update)]
        self.new = [pod for pod in self.pods if labels_of(pod).get(REVISION) == name_of(self.update)]

    def act(self):
        """Take the next step, and return why it failed, if it did."""
        if not self.wishes.reuses_claims:
            self._drop_unused_claims()
        condemned = [pod for pod in self.pods if self._is_condemned(pod)]
        surplus = len(self.pods) - self.wishes.replicas
        if surplus < 0:
            return self._scale_out(-surplus)
        if condemned:
            self._delete_within_budget(condemned)
        elif surplus:
            from_old = min(surplus, max(len(self.old) - self.wishes.partition, 0))
            self._delete_within_budget(_ranked(self.old)[:from_old] + _ranked(self.new)[: surplus - from_old])
        elif self.wishes.updates:
            self._roll()
        return None

    def report(self, failure):
        ready, updated_ready = (sum(map(is_ready, pods)) for pods in (self.pods, self.new))
        rolled_out = len(self.new) == len(self.pods) == self.wishes.replicas
        before = self.cloneset.get("status", {})
        status = {
            "observedGeneration": self.cloneset["metadata"]["generation"],
            "labelSelector": self.selector,
            "replicas": len(self.pods),
            "readyReplicas": ready,
            "availableReplicas": ready,
            "updatedReplicas": len(self.new),
            "updatedReadyReplicas": updated_ready,
            "updatedAvailableReplicas": updated_ready,
            "expectedUpdatedReplicas": self.wishes.replicas - self.wishes.partition,
            "updateRevision": name_of(self.update),
            "currentRevision": name_of(self.update if rolled_out else self.current),
            "conditions": before.get("conditions", []),
        }
        if [each.get("message") for each in status["conditions"]] != ([failure] if failure else []):
            failed = {
                "type": "FailedScale",
                "status": "True",
                "message": failure,
                "lastTransitionTime": timestamp(),
            }
            status["conditions"] = [failed] if failure else []
        if status != before:
            self.api.patch(self.cloneset, {"status": status}, "status")
        self._forget_deleted_names()

    def _owned(self, kind):
        listed = self.api.list(kind, namespace_of(self.cloneset), labelSelector=self.selector)
        return [each for each in listed if is_owned_by(each, self.cloneset)]

    def _is_condemned(self, pod):
        return name_of(pod) in self.wishes.pods_to_delete or SPECIFIED_DELETE in labels_of(pod)

    def _forget_deleted_names(self):
        active = set(map(name_of, self.pods))
        left = [name for name in self.wishes.pods_to_delete if name in active]
        if left != self.wishes.pods_to_delete:
            version = {"resourceVersion": self.cloneset["metadata"]["resourceVersion"]}
            change = {"metadata": version, "spec": {"scaleStrategy": {"podsToDelete": left or None}}}
            self.api.patch(self.cloneset, change)

    def _unused_claims(self):
        used = set(map(_instance, self.pods))
        return [claim for claim in self.claims if _instance(claim) not in used]

    def _drop_unused_claims(self):
        lingering = {_instance(pod): pod for pod in self.all_pods}
        for claim in self._unused_claims():
            if pod := lingering.get(_instance(claim)):
                self.api.patch(claim, {"metadata": {"ownerReferences": [owner_reference(pod)]}})
            else:
                self.api.delete(claim)
            self.claims.remove(claim)

    def _scale_out(self, missing):
        free = sorted(set(map(_instance, self._unused_claims())))
        existing = set(map(name_of, self.claims))
        for index in range(missing):
            revision = self.current if index < self.wishes.partition - len(self.old) else self.update
            instance = free.pop() if free else secrets.token_hex(3)
            pod, claims = new_instance(self.cloneset, revision, instance)
            for each in [*(claim for claim in claims if name_of(claim) not in existing), pod]:
                try:
                    self.api.create(each)
                except ApiError as error:
                    if error.status != 409:
                        raise
                    return f'{each["kind"].lower()}s "{name_of(each)}" already exists'
        return None

    def _within_budget(self, pods):
        unavailable = sum(not is_ready(pod) and not self._is_condemned(pod) for pod in self.pods)
        budget = self.wishes.max_unavailable + len(self.pods) - self.wishes.replicas - unavailable
        return [pod for pod in pods if not is_ready(pod)] + list(filter(is_ready, pods))[: max(budget, 0)]

    def _delete_within_budget(self, pods):
        for pod in self._within_budget(pods):
            self.api.delete(pod)
            for claim in self.claims:
                if _instance(claim) == _instance(pod):
                    self.api.delete(claim)

    def _roll(self):
        for pod in self._within_budget(_ranked(self.old)[: max(len(self.old) - self.wishes.partition, 0)]):
            was = self.revisions.get(labels_of(pod).get(REVISION))
            if self.wishes.update_policy != "ReCreate" and was and differ_only_in_images(was, self.update):
                self._update_in_place(pod)
            elif self.wishes.update_policy != "InPlaceOnly":
                self.api.patch(pod, {"metadata": {"labels": {SPECIFIED_DELETE: "true"}}})

    def _update_in_place(self, pod):
        template = template_of(self.update)
        pairs = zip(pod["spec"]["containers"], template["spec"]["containers"], strict=True)
        meta = {
            "labels": labels_of(template) | revision_labels(self.update),
            "annotations": annotations_of(template),
        }
        containers = [running | {"image": wanted["image"]} for running, wanted in pairs]
        self.api.patch(pod, {"metadata": meta, "spec": {"containers": containers}})


def _instance(manifest):
    return labels_of(manifest).get(INSTANCE_ID)


def _ranked(pods):
    """The first to go comes first."""

    def worth(pod):
        cost = int(annotations_of(pod).get("controller.kubernetes.io/pod-deletion-cost", 0))
        return "nodeName" in pod["spec"], phase_of(pod) == "Running", is_ready(pod), cost

    return sorted(sorted(pods, key=lambda pod: pod["metadata"]["creationTimestamp"], reverse=True), key=worth)
