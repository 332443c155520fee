"""Checks what applying some manifests would destroy, within the namespaces that the viewer may see.

The check uses a live read of the cluster. The manifests are never stored.
"""

import io
from functools import partial

from django.utils import timezone

from fleet.models import Cluster, Role, User, Workload
from fleet.services.core import access, connections
from fleet.services.core.errors import Denied, Invalid
from fleet.services.inventory import snapshots
from reconciler.model.keys import Key
from reconciler.model.manifest import ChangeSet, Originals
from reconciler.model.meta import group_of
from reconciler.planner.previews.check import report
from reconciler.planner.previews.check.partial import check_in_part
from reconciler.planner.previews.check.shapes import Check
from reconciler.sources.concerned import read_concerned
from reconciler.sources.errors import BadFile
from reconciler.sources.manifests import Files, read_change


def check_manifests(
    actor: User, cluster: Cluster, manifests: str, base: str | None = None, namespace: str = ""
) -> Check:
    return _check(actor, cluster, _parsed(manifests, base, namespace, _likely_namespace(actor, cluster)))


def check_workload(actor: User, row: Workload, manifests: str) -> Check:
    change = _parsed(manifests, None, row.namespace, row.namespace)
    if Key(group_of(row.api_version), row.kind, row.namespace, row.name) not in change.manifests:
        raise Invalid(f"The text has no {row.ref}. Paste its manifest, or the whole of its chart's output.")
    return _check(actor, row.cluster, change)


def _likely_namespace(actor: User, cluster: Cluster) -> str:
    granted = {grant.namespace for grant in actor.grants.all() if grant.cluster_id in (None, cluster.pk)}
    return (granted.pop() if len(granted) == 1 else "") or "default"


def _parsed(manifests: str, base: str | None, namespace: str, fallback: str) -> ChangeSet:
    def file(name: str, text: str) -> Files:
        return [(name, io.BytesIO(text.encode(errors="replace")))]

    try:
        old = None if base is None else file("The base", base)
        return read_change(file("The text", manifests), old, namespace=namespace, fallback=fallback)
    except BadFile as error:
        raise Invalid(str(error)) from None


def _check(actor: User, cluster: Cluster, change: ChangeSet) -> Check:
    for namespace in change.reads:
        try:
            access.require(actor, Role.VIEWER, cluster, namespace)
        except Denied as denial:
            raise Denied(
                *denial.reasons,
                "Objects without a namespace are checked in the namespace given as `namespace`.",
            ) from None
    if cluster.uploaded:
        # A stored dump has no pod templates to compare, but it still shows what removing an object would
        # delete.
        snapshot, originals = snapshots.load(cluster), Originals()
    else:
        with connections.reaching(cluster) as connection:
            snapshot, originals = read_concerned(connection, change)
    now = snapshot.cluster_time(timezone.now())
    if not access.can(actor, Role.VIEWER, cluster):
        return check_in_part(
            snapshot, originals, change, now, partial(access.can, actor, Role.VIEWER, cluster)
        )
    # Hide the live manifests' values from everyone but admins, who have the cluster's credentials anyway.
    return report.check(snapshot, originals, change, now, veiled=not access.can(actor, Role.ADMIN, cluster))
