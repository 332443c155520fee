"""The state of a cluster's admission policies, in words."""

import shlex
from typing import Any

import yaml

from fleet.models import Cluster, User
from fleet.services.reports import admission
from reconciler.model.admission import RETAIN, State

_WORDS = {
    State.INSTALLED: ("Installed", "ok"),
    State.DIFFERENT: ("Does not match", "warn"),
    State.MISSING: ("Not installed", "warn"),
    State.UNSUPPORTED: ("Not supported", "muted"),
    State.UNKNOWN: ("Not known", "muted"),
}


def summary(user: User, cluster: Cluster) -> dict[str, Any] | None:
    """Return the context of the admission policies' card, or None if none is to be installed or removed."""
    report = admission.of_cluster(user, cluster)
    states = {each.name: each.state for each in report.policies}
    left_behind = not cluster.policy.protect and states[RETAIN.name] is State.DIFFERENT
    if cluster.uploaded or not (cluster.policy.protect or left_behind):
        return None
    wanting = report.manifests and not {State.INSTALLED, State.UNSUPPORTED}.issuperset(states.values())
    command = f"fleetkeeper guard --cluster {shlex.quote(cluster.name)} | kubectl apply -f -"
    return {
        "report": report,
        "rows": [
            {"policy": each, "title": _WORDS[each.state][0], "tone": _WORDS[each.state][1]}
            for each in report.policies
        ],
        "install": command if wanting else "",
        "manifests": yaml.safe_dump_all(report.manifests, sort_keys=False, width=100) if wanting else "",
        "removal": RETAIN.removal if left_behind else "",
    }
