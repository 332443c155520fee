"""Reports an unscheduled pod whose PodGroup does not exist, or a Pending Volcano Job that has none."""

from collections.abc import Iterator
from datetime import datetime

from reconciler.model import kinds
from reconciler.model.custom import CustomResource
from reconciler.model.meta import Ref
from reconciler.model.phrases import when
from reconciler.model.pod import Pod
from reconciler.model.podgroup import groups_named_by
from reconciler.model.policy import Policy
from reconciler.model.snapshot import Snapshot
from reconciler.planner.evidence import pod_link, workload_links
from reconciler.planner.finding import Finding, Impact, Link
from reconciler.planner.queues import jobs_without_group
from reconciler.planner.rule import Category, Rule

NAME = "missing-podgroup"
# PodGroups are listed before pods, so the snapshot may lack the group of a pod that is very new.
SETTLE_SECONDS = 60
_KINDS = {kind.group: kind for kind in kinds.POD_GROUPS}


def find(snapshot: Snapshot, policy: Policy, now: datetime) -> Iterator[Finding]:
    settle = min(SETTLE_SECONDS, policy.min_age_seconds, policy.stuck_after_seconds)
    for pod in snapshot.all(Pod):
        if pod.spec.node_name or not pod.active or pod.age_seconds(now) < settle:
            continue
        for group, namespace, name in groups_named_by(pod):
            kind = _KINDS[group]
            if (group, namespace, name) in snapshot.pod_groups or snapshot.gaps([kind], namespace):
                continue
            unsaved = kind.key in snapshot.coverage.assumed_empty
            state = "is not in the file, which contains no PodGroup" if unsaved else "does not exist"
            yield Finding(
                rule=NAME,
                object=pod.ref,
                summary=f"Pod {pod.name} cannot be scheduled: its PodGroup {name} {state}.",
                evidence=(
                    f"The pod was created at {when(pod.metadata.creation_timestamp)}, and has no node.",
                    f"Namespace {namespace} has no PodGroup named {name} ({kind.key}).",
                ),
                withheld=(
                    "Fleetkeeper does not know the missing group's size or queue. Recreate the PodGroup "
                    "yourself. If Volcano created the group, delete the pod instead, so that its "
                    "replacement gets a new group.",
                ),
                impact=Impact(blocked_replicas=1),
                chain=(
                    pod_link(pod),
                    Link(Ref(kind.name, namespace, name, "", f"{group}/{kind.versions[0]}"), "missing", True),
                    *workload_links(snapshot.workload_of(pod)),
                ),
            )
            break
    for job in jobs_without_group(snapshot):
        # A Job that has pods is reported through those pods, above.
        has_pods = any(pod.active for pod in snapshot.pods_of(job.uid))
        if job.age_seconds(now) >= policy.stuck_after_seconds and not has_pods:
            yield _job_finding(job)


def _job_finding(job: CustomResource) -> Finding:
    return Finding(
        rule=NAME,
        object=job.ref,
        summary=f"Volcano Job {job.name} cannot start: it has no PodGroup.",
        evidence=(
            f"The Job was created at {when(job.metadata.creation_timestamp)}, is Pending, and has no pod.",
            f"No PodGroup in {job.namespace} belongs to the Job, so the Job is not in queue "
            f"{job.waits_in_queue}.",
        ),
        withheld=(
            "Volcano's controller should create the PodGroup. Look at the Job's events and at that "
            "controller's log. If the controller runs and reports nothing, delete and recreate the Job.",
        ),
        impact=Impact(blocked_replicas=1, queue=job.waits_in_queue),
        chain=(Link(job.ref, "Pending, with no PodGroup", at_fault=True),),
    )


RULE = Rule(
    NAME,
    title="Missing PodGroup",
    icon="queue",
    category=Category.PRESSING,
    reads=(*kinds.POD_GROUPS, kinds.POD, kinds.CUSTOM),
    find=find,
)
