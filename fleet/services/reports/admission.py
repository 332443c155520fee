"""Whether a cluster has the admission policies for its scopes, and the manifests that would install them."""

from datetime import datetime
from typing import Any

import msgspec

from fleet.models import Cluster, Role, User
from fleet.services.core import access
from fleet.services.inventory import guards
from reconciler.model import admission
from reconciler.model.admission import Found, State


class AdmissionPolicy(msgspec.Struct):
    name: str
    purpose: str
    state: State
    # What the cluster's version means for it, or why its state is unknown.
    caveat: str


class Admission(msgspec.Struct):
    # None until a read has followed the first scope.
    checked_at: datetime | None
    policies: list[AdmissionPolicy]
    # For the scopes as they are now. There are none without a scope.
    manifests: list[dict[str, Any]]


def of_cluster(user: User, cluster: Cluster) -> Admission:
    """Compare the last check with the present scopes. It takes a role on the whole cluster, as they do."""
    access.require(user, Role.VIEWER, cluster)
    check, policy = guards.last_check(cluster), cluster.policy
    policies = []
    for guard in admission.GUARDS:
        found = check.found.get(guard.name, Found(error="The cluster has not been checked yet."))
        caveat = found.error or admission.caveat(guard, found)
        state = admission.state_of(guard, found, policy)
        policies.append(AdmissionPolicy(guard.name, guard.purpose, state, caveat))
    manifests = admission.supported_manifests(check.found, policy) if policy.protect else []
    return Admission(check.at, policies, manifests)
