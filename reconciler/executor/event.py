"""The Kubernetes Event that an applied plan leaves, for people who look with kubectl."""

from reconciler.executor.context import Context
from reconciler.executor.manifests import Manifest
from reconciler.executor.progress import Ending


def event_for(context: Context, ending: Ending) -> Manifest:
    target = context.plan.request.target
    said = context.progress.message or context.plan.summary
    now = context.cluster_time().strftime("%Y-%m-%dT%H:%M:%SZ")
    return {
        "apiVersion": "v1",
        "kind": "Event",
        # One name for one plan, so that a worker that repeats this after a crash leaves no second Event.
        "metadata": {
            "name": f"fleetkeeper-plan-{context.plan_id}.{context.plan.digest[:16]}",
            "namespace": target.namespace or "default",
        },
        "involvedObject": {
            "apiVersion": target.api_version,
            "kind": target.kind,
            "namespace": target.namespace,
            "name": target.name,
            "uid": target.uid,
        },
        "type": "Normal" if ending == "succeeded" else "Warning",
        "reason": f"Plan{ending.capitalize()}",
        "message": f"Fleetkeeper plan {context.plan_id} {ending}: {said}"[:1024],
        "source": {"component": "fleetkeeper"},
        "firstTimestamp": now,
        "lastTimestamp": now,
        "count": 1,
    }
