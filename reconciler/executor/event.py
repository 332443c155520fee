"""Builds the Kubernetes Event that records an applied plan, for people who look with kubectl."""

from datetime import datetime

from reconciler.executor.context import Context
from reconciler.executor.manifests import Manifest
from reconciler.executor.progress import Ending
from reconciler.model import kinds
from reconciler.model.meta import Ref
from reconciler.steps import FinishRestore


def event_for(context: Context, ending: Ending) -> Manifest:
    plan, said = context.plan, context.progress.message or context.plan.summary
    restored = next((step.target for step in plan.steps if isinstance(step, FinishRestore)), None)
    return event(
        restored or plan.request.target,
        # The name depends only on the plan, so a worker that repeats this after a crash adds no second Event.
        f"fleetkeeper-plan-{context.plan_id}.{plan.digest[:16]}",
        f"Plan{ending.capitalize()}",
        f"Fleetkeeper plan {context.plan_id} {ending}: {said}",
        context.cluster_time(),
        warning=ending != "succeeded",
    )


def event(about: Ref, name: str, reason: str, message: str, at: datetime, *, warning: bool) -> Manifest:
    """Return the manifest of an Event about an object.

    An Event about a namespace is put in that namespace. If `about` has a UID, the namespace may be under
    deletion, so the Event goes in `default`.
    """
    namespace = about.name if about.kind == kinds.NAMESPACE.name and not about.uid else about.namespace
    now = at.strftime("%Y-%m-%dT%H:%M:%SZ")
    return {
        "apiVersion": "v1",
        "kind": "Event",
        "metadata": {"name": name, "namespace": namespace or "default"},
        "involvedObject": {
            "apiVersion": about.api_version,
            "kind": about.kind,
            "namespace": namespace,
            "name": about.name,
            "uid": about.uid,
        },
        "type": "Warning" if warning else "Normal",
        "reason": reason,
        "message": message[:1024],
        "source": {"component": "fleetkeeper"},
        "firstTimestamp": now,
        "lastTimestamp": now,
        "count": 1,
    }
