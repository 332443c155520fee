"""Reads a snapshot of a live cluster. Objects are read before those that use them (safety rule 2)."""

from collections.abc import Collection, Iterable, Sequence
from functools import cache

import msgspec

from reconciler.model import kinds
from reconciler.model.custom import custom_kinds
from reconciler.model.decode import MALFORMED
from reconciler.model.kinds import Kind
from reconciler.model.memo import recall
from reconciler.model.meta import Object
from reconciler.model.policy import Policy
from reconciler.model.snapshot import ALL_NAMESPACES, Coverage, Snapshot, Unread
from reconciler.sources.confined import Confinement, FetchNamed, list_named
from reconciler.sources.connection import Connection, Query
from reconciler.sources.discovery import Discovery
from reconciler.sources.errors import (
    ClusterError,
    NotKubernetes,
    TimedOut,
    Unreachable,
    ends_the_read,
)
from reconciler.sources.extent import EVERYTHING, Extent
from reconciler.sources.listing import Fetch, list_kind, list_near
from reconciler.sources.survey import FetchNear, OwnerKind, Survey, namespaces_with_unused_claims, owner_kinds

# Kruise's two workload kinds both time out when its webhook hangs. More time-outs in a row than that mean
# that the cluster itself is failing.
MOST_TIMEOUTS_IN_A_ROW = 2


def _custom_kinds(policy: Policy) -> list[Kind]:
    # The core group has no custom kinds, and a policy must not be a way to ask for Secrets.
    return [kind for kind in custom_kinds(policy) if kind.group]


def kinds_in_order(policy: Policy, only: Iterable[Kind] | None = None) -> list[Kind]:
    custom = _custom_kinds(policy)
    ordered = [*kinds.READ_FIRST, *kinds.READ_SECOND, *custom, *kinds.READ_LAST]
    if only is None:
        return ordered
    wanted = set(only)
    return [kind for kind in ordered if kind in wanted or (kinds.CUSTOM in wanted and kind in custom)]


def read_snapshot(
    connection: Connection,
    policy: Policy,
    extent: Extent = EVERYTHING,
    *,
    forbidden: Collection[str] = (),
    earlier: Snapshot | None = None,
    fetch: Fetch = list_kind,
    fetch_near: FetchNear = list_near,
    fetch_named: FetchNamed = list_named,
) -> Snapshot:
    """Return a snapshot of what the extent covers.

    Custom kinds that are known to be `forbidden` are not requested. `earlier` is the previous snapshot, which
    may have cached which custom kinds the same objects require.

    A kind that fails is recorded as unread. ClusterError is raised if the cluster cannot be reached, trusted
    or signed in to.
    """
    discovery = Discovery(connection)
    confinement = Confinement(extent.claims, discovery.groups, fetch, fetch_named) if extent.claims else None
    namespace = extent.namespace
    if confinement:
        fetch, namespace = confinement.fetch, confinement.only_namespace
    objects: list[Object] = []
    read: dict[str, str] = {}
    failed: dict[str, str] = {}
    passing: list[Unread] = []
    timeouts = 0
    near = cache(lambda: namespace(objects) if callable(namespace) else namespace)
    for kind in kinds_in_order(policy, extent.kinds):
        place = ALL_NAMESPACES
        try:
            if served := discovery.find(kind):
                local = extent.local is None or kind in extent.local
                if served.kind.namespaced and local and not confinement:
                    place = near()
                objects += fetch(connection, served.kind, served.api_version, place).objects
                timeouts = 0
        except ClusterError as error:
            timeouts += isinstance(error, TimedOut)
            if ends_the_read(error) or timeouts > MOST_TIMEOUTS_IN_A_ROW:
                raise
            if isinstance(error, Unreachable):
                # This raises if the whole cluster is unreachable, and not just this kind.
                Discovery(connection)
            failed[kind.key] = str(error).removesuffix(".")
            passing += [Unread(kind.key, failed[kind.key])] * error.passing
        else:
            read[kind.key] = place
    coverage = _coverage(read, failed, [kind.key for kind in _custom_kinds(policy)])
    survey = Survey(connection, discovery, fetch_near, kinds_in_order(policy), forbidden)
    if extent.kinds is None or kinds.CUSTOM in extent.kinds:
        within, mentions = near(), extent.mentions and kinds.POD.key in read
        memory = earlier or Snapshot((), coverage)
        owners, unused = recall(memory, _to_survey, tuple(objects), within, mentions)
        unused = {name for name in unused if within in ("", name) and not policy.excludes(name)}
        objects += survey.read(owners, within, unused)
    coverage = msgspec.structs.replace(
        coverage,
        clock_skew=connection.clock_skew,
        unlisted=tuple(sorted(survey.unlisted)),
        failed=tuple(survey.failed[key] for key in sorted(survey.failed)),
        passing=(*passing, *(survey.failed[key] for key in sorted(survey.passing))),
    )
    return Snapshot(objects, confinement.recorded_in(coverage) if confinement else coverage)


def _to_survey(
    _: Snapshot, objects: Sequence[Object], namespace: str, mentions: bool
) -> tuple[set[OwnerKind], set[str]]:
    """Return the custom kinds that own these objects and, with `mentions`, the namespaces of unused PVCs."""
    owned = [item for item in objects if item.metadata.namespace == namespace] if namespace else objects
    return owner_kinds(owned, namespace), namespaces_with_unused_claims(objects) if mentions else set()


def _coverage(read: dict[str, str], failed: dict[str, str], custom: list[str]) -> Coverage:
    """Return the read's coverage. The custom kinds are merged into one, which is read only if all are."""
    if all(key in read for key in custom):
        read[kinds.CUSTOM.key] = max(read[key] for key in custom)
    if reasons := [f"{key}: {failed[key]}" for key in custom if key in failed]:
        more = f" (and {len(reasons) - 3} more kinds)" if len(reasons) > 3 else ""
        failed[kinds.CUSTOM.key] = "; ".join(reasons[:3]) + more
    return Coverage(
        read={key: place for key, place in read.items() if key not in custom},
        unread=tuple(Unread(key, reason) for key, reason in failed.items() if key not in custom),
    )


def list_objects(
    connection: Connection, kind: Kind, api_version: str, namespace: str = "", **query: Query
) -> list[Object]:
    return list_kind(connection, kind, api_version, namespace, **query).objects


def cluster_identity(connection: Connection) -> str:
    """Return the UID of the kube-system namespace, which identifies the cluster for its whole life."""
    try:
        uid = msgspec.json.decode(connection.get("/api/v1/namespaces/kube-system"), type=Object).uid
    except MALFORMED:
        uid = ""
    if not uid:
        raise NotKubernetes(connection.server)
    return uid
