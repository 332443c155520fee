"""Checks whether the pods of a restored application are running."""

from reconciler.model.pod import Pod
from reconciler.planner.requests.restore.applications import Applications


def lacks_ready_pod(applications: Applications, name: str, *, expected: bool = False) -> bool:
    """Return whether a pod is meant to mount the PVC now, or is `expected` to, and no Ready pod does."""
    pods = applications.snapshot.pods_naming(applications.namespace, name)
    wanted = expected or is_meant_to_be_mounted(applications, name)
    return wanted and not any(pod.active and pod.ready for pod in pods)


def is_meant_to_be_mounted(applications: Applications, name: str) -> bool:
    """Return whether a pod that should stay up names the PVC, or a workload is about to make one."""
    sets, claim = applications.sets(name), applications.claim(name)
    clone_sets = (each for each in sets if each.kind == "CloneSet" and claim and claim.owned_by(each.uid))
    if applications.awaits_pod(name) or any(map(applications.use.is_short, clone_sets)):
        return True
    return applications.use.wanting(applications.namespace, name) is not None or any(
        not user.deleting if isinstance(user, Pod) else user not in sets and user.replicas
        for user in applications.users(name)
    )
