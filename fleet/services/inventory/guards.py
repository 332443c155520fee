"""Checks which of Fleetkeeper's admission policies each protected cluster has, and stores the result."""

from datetime import datetime, timedelta

import msgspec
from django.utils import timezone

from fleet.models import Cluster
from fleet.services.core import connections, rows
from fleet.services.core.errors import Refused
from reconciler.model.admission import GUARDS, Found
from reconciler.sources.admission import find_guards

CHECK_EVERY = timedelta(minutes=5)


class Check(msgspec.Struct, frozen=True):
    """The result of the last check, which is stored as `Cluster.guards`."""

    at: datetime | None = None
    # What was found of each admission policy, by the policy's name.
    found: dict[str, Found] = {}
    # The names of the guards that the cluster once had whole, and now lacks.
    removed: tuple[str, ...] = ()
    # And of all that it has had whole. A check that fails changes neither.
    installed_before: tuple[str, ...] = ()


def last_check(cluster: Cluster) -> Check:
    return msgspec.convert(cluster.guards, Check)


def check_if_due(cluster: Cluster) -> None:
    """Check the admission policies again after a read that someone asked for, or else every five minutes."""
    now, last = timezone.now(), last_check(cluster)
    # An admission policy keeps acting after the last scope is removed, so keep checking until it is gone.
    wanted = cluster.policy.protect or any(each.policy_spec or each.error for each in last.found.values())
    if not wanted or (last.at and last.at > now - CHECK_EVERY and not cluster.read_requested):
        return
    try:
        with connections.reaching(cluster) as connection:
            found = find_guards(connection)
    except Refused as refusal:
        found = {guard.name: Found(error=str(refusal)) for guard in GUARDS}
    check = _following(last, found, now)
    Cluster.objects.filter(pk=cluster.pk).update(guards=rows.plain(msgspec.json.encode(check)))


def _following(last: Check, found: dict[str, Found], now: datetime) -> Check:
    def whole(of: dict[str, Found]) -> set[str]:
        return {name for name, each in of.items() if each.policy_spec and each.binding_spec}

    had = {*last.installed_before, *whole(last.found), *whole(found)}
    unknown = {name for name, each in found.items() if each.error} - set(last.removed)
    return Check(now, found, tuple(sorted(had - whole(found) - unknown)), tuple(sorted(had)))
