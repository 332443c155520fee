"""Reports whether a cluster has the admission policies that its scopes need, and their manifests."""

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
    # A limit that comes from the cluster's Kubernetes version, or why the policy's state is unknown.
    caveat: str


class Admission(msgspec.Struct):
    # None until the cluster has been read with at least one protection scope.
    checked_at: datetime | None
    policies: list[AdmissionPolicy]
    # The manifests for the current protection scopes. Empty if there are no scopes.
    manifests: list[dict[str, Any]]


def of_cluster(user: User, cluster: Cluster) -> Admission:
    """Return the state of each admission policy, by comparing the last check with the current scopes.

    Like the scopes themselves, this needs a role on the whole cluster.
    """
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
