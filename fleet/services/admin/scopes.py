"""Adds or removes one protection scope, without overwriting concurrent changes to the others."""

from collections.abc import Callable
from typing import Any

import msgspec
from django.db import transaction

from fleet.models import Cluster, Role, User
from fleet.services.admin import clusters
from fleet.services.core import access
from fleet.services.core.errors import Invalid, Refused
from reconciler.model.policy import Scope
from reconciler.model.validation import explain


def checked(given: Any) -> Scope:
    try:
        return msgspec.convert(given, Scope)
    except msgspec.ValidationError as error:
        raise Invalid(f"The scope is not valid. {explain(error, given)}") from None
    except UnicodeError as error:
        raise Invalid(f"The scope is not valid: {error}.") from None


def save(actor: User | None, cluster: Cluster, scope: Scope) -> None:
    """Add the scope, replacing any with the same conditions so that its quarantine time can be changed."""
    if cluster.uploaded:
        raise Refused("cluster-is-dump", f"{cluster} is an uploaded dump, so nothing in it can be protected.")
    _change(actor, cluster, lambda now: [*(each for each in now if str(each) != str(scope)), scope])


def remove(actor: User | None, cluster: Cluster, scope: Scope) -> None:
    def without(now: tuple[Scope, ...]) -> list[Scope]:
        rest = [each for each in now if str(each) != str(scope)]
        if len(rest) == len(now):
            raise Refused(
                "no-such-scope",
                f"{cluster} has no scope {scope}.",
                *(f"The cluster has {each}." for each in now),
            )
        return rest

    _change(actor, cluster, without)


@transaction.atomic
def _change(actor: User | None, cluster: Cluster, change: Callable[[tuple[Scope, ...]], list[Scope]]) -> None:
    access.require(actor, Role.ADMIN, cluster)
    cluster.refresh_from_db(from_queryset=Cluster.objects.select_for_update(no_key=True))
    clusters.update(actor, cluster, policy={"protect": msgspec.to_builtins(change(cluster.policy.protect))})
