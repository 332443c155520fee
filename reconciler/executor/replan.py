"""Works a plan out again from a live read, and compares it with the approved plan (safety rule 5)."""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from functools import partial
from itertools import chain
from typing import NamedTuple

from reconciler.executor import lockstep
from reconciler.executor.context import Context
from reconciler.executor.handlers.volumes import retained_for
from reconciler.executor.reader import Reader
from reconciler.executor.signals import Blocked, Outdated
from reconciler.model import kinds
from reconciler.model.kinds import Kind
from reconciler.model.meta import Object, Ref
from reconciler.model.pod import Pod
from reconciler.model.policy import Policy
from reconciler.model.snapshot import ALL_NAMESPACES, Snapshot
from reconciler.model.storage import Volume
from reconciler.planner import differences
from reconciler.planner.coverage import confined_reads, covers, local_kinds, owns_beyond, pod_scope
from reconciler.planner.make import make_plan
from reconciler.planner.plan import Plan, Refusal
from reconciler.planner.request import Request
from reconciler.sources.confined import FetchNamed, list_named
from reconciler.sources.connection import Connection
from reconciler.sources.errors import Unreachable
from reconciler.sources.extent import Extent
from reconciler.sources.listing import Fetch, Listing, list_kind
from reconciler.sources.live import read_snapshot
from reconciler.steps import DeleteClaim, RetainVolume, Step

# Reading one namespace takes about fifteen requests, so for more than this the whole cluster is read once.
MOST_CONFINED_NAMESPACES = 25


def read_for(
    connection: Connection,
    policy: Policy,
    *requests: Request,
    outlines: Sequence[Volume] = (),
    pods: Fetch = list_kind,
) -> Snapshot:
    """Return one live snapshot that serves all the requests, and is no wider than they need.

    `outlines` stand for the PVs in quarantine whose objects were deleted. They are used here only to find the
    namespace, and the caller adds them to the snapshot. `pods` fetches the pods if the read is confined to
    certain PVCs. A wider read always lists them.
    """
    snapshot = _read_confined(connection, policy, requests, pods, list_named)
    if snapshot is not None and all(covers(snapshot, request) for request in requests):
        return snapshot
    return _read_widely(connection, policy, requests, outlines)


def _read_confined(
    connection: Connection, policy: Policy, requests: Sequence[Request], pods: Fetch, named: FetchNamed
) -> Snapshot | None:
    """Read only what bears on the requests' PVCs. Return None if they are not all fit for such a read."""

    def fetch(connection: Connection, kind: Kind, api_version: str, namespace: str) -> Listing:
        return (pods if kind == kinds.POD else list_kind)(connection, kind, api_version, namespace)

    targets, needs = [each.target for each in requests], list(map(confined_reads, requests))
    if requests and all(needs) and len({each.namespace for each in targets}) <= MOST_CONFINED_NAMESPACES:
        extent = Extent(kinds=set(chain(*needs)), claims=targets)
        return read_snapshot(connection, policy, extent, fetch=fetch, fetch_named=named)
    return None


def _read_widely(
    connection: Connection, policy: Policy, requests: Sequence[Request], outlines: Sequence[Volume]
) -> Snapshot:
    def namespace(read: list[Object]) -> str:
        volumes = {each.name: each for each in (*outlines, *read) if isinstance(each, Volume)}
        scopes = {pod_scope(request, volumes) for request in requests}
        return scopes.pop() if len(scopes) == 1 else ALL_NAMESPACES

    mentions = any(each.target.kind == kinds.CLAIM.name for each in requests)
    local = frozenset(kinds.KNOWN).intersection(*map(local_kinds, requests))
    snapshot = read_snapshot(connection, policy, Extent(namespace, local, mentions=mentions))
    return read_snapshot(connection, policy, Extent(mentions=mentions)) if owns_beyond(snapshot) else snapshot


class _Replanned(NamedTuple):
    snapshot: Snapshot
    plan: Plan | Refusal


def check_plan(context: Context) -> Snapshot:
    """Raise Outdated unless a live read gives the approved plan. Return that read.

    This is called before the plan's first write.
    """
    snapshot, fresh = _read_and_plan(context, context.lists.current, undo_remaking=False)
    with _unless_misread(snapshot):
        if isinstance(fresh, Refusal):
            raise Outdated(str(fresh))
        if fresh.digest != context.plan.digest:
            raise Outdated(differences.describe(snapshot, context.plan, fresh))
    return snapshot


def check_step(context: Context, step: Step) -> None:
    """Raise Blocked unless a step that cannot be undone is still right, going by a live read.

    The new plan must still contain the step and have no further effects, and its PVs must still be retained.

    The guard of a PVC's deletion lists the pods anyway, as its last read. So a large namespace's pods are not
    listed here too. The check uses the pods last seen, and the guard finishes it with its own list, through
    `context.finish_recheck`.
    """
    lists, namespace = context.lists, step.target.namespace
    shares_list = isinstance(step, DeleteClaim) and lists.knows(kinds.POD, namespace)
    replanned = _read_and_plan(context, lists.last_seen if shares_list else lists.listed, undo_remaking=True)
    _require_step(context, step, replanned)

    def finish(pods: list[Pod]) -> None:
        again = partial(_plan_with_pods, replanned.snapshot, namespace, pods)
        key = ("plan with pods", replanned.snapshot, *((p.uid, p.metadata.resource_version) for p in pods))
        if changed := lockstep.shared(key, again, context):
            _require_step(context, step, changed)

    context.finish_recheck = finish if shares_list else None


def _require_step(context: Context, step: Step, replanned: _Replanned) -> None:
    snapshot, fresh = replanned
    with _unless_misread(snapshot):
        if isinstance(fresh, Refusal):
            raise Blocked(str(fresh))
        if step not in fresh.steps or not set(fresh.effects) <= set(context.plan.effects):
            raise Blocked(differences.describe(snapshot, context.plan, fresh))
    for retain in (each for each in fresh.steps if isinstance(each, RetainVolume)):
        if not retained_for(snapshot.volumes[retain.target.name], retain.claim):
            raise Blocked(f"{retain.target} is no longer retained, so the plan goes no further.")


def _read_and_plan(context: Context, pods: Fetch, *, undo_remaking: bool) -> _Replanned:
    """Make the plan again from a live read, which the plans of a batch share.

    Only the plans that a confined read does not cover go on to a wider one. So the others neither wait for
    that read nor suffer from its gaps.
    """
    connection, policy = context.connection, context.policy

    def plan_on(read: Snapshot, contexts: list[Context]) -> list[_Replanned | Exception]:
        # The plans of a batch all have the same `unlisted`.
        return _plan_each(context.unlisted.added_to(read, undo_remaking=undo_remaking), contexts)

    def confined(contexts: list[Context]) -> Sequence[_Replanned | Exception | None]:
        read = _read_confined(
            connection, policy, [each.plan.request for each in contexts], pods, partial(_get_named, contexts)
        )
        if read is None:
            return [None] * len(contexts)
        covered = {i: each for i, each in enumerate(contexts) if covers(read, each.plan.request)}
        answers = dict(zip(covered, plan_on(read, [*covered.values()]), strict=True)) if covered else {}
        return [answers.get(i) for i in range(len(contexts))]

    def widely(contexts: list[Context]) -> list[_Replanned | Exception]:
        requests = [each.plan.request for each in contexts]
        return plan_on(_read_widely(connection, policy, requests, context.unlisted.outlines), contexts)

    if replanned := lockstep.shared(("plan again", pods, undo_remaking), confined, context):
        return replanned
    return lockstep.shared(("plan again widely", undo_remaking), widely, context)


def _get_named(
    contexts: list[Context], connection: Connection, kind: Kind, api_version: str, names: list[str]
) -> list[Object]:
    """Fetch a confined read's named objects, and give the plans the whole PVs for their Retain steps."""
    if kind != kinds.VOLUME:
        return list_named(connection, kind, api_version, names)
    refs = (Ref(kind.name, "", name, "") for name in names)
    found = Reader(connection).each_named(refs, Volume)
    for context in contexts:
        context.checked_volumes = found
    return [live.object for live in found.values()]


def _plan_with_pods(
    snapshot: Snapshot, namespace: str, pods: list[Pod], contexts: list[Context]
) -> Sequence[_Replanned | Exception | None]:
    """Make the plans again with these as the namespace's pods. Give None for each if they are unchanged."""
    earlier = {each.uid: each for each in snapshot.objects_in(namespace) if isinstance(each, Pod)}
    if earlier == {pod.uid: pod for pod in pods}:
        return [None] * len(contexts)
    others = (each for each in snapshot.objects if each.uid not in earlier)
    newer = Snapshot([*others, *pods], snapshot.coverage).with_shared_disks(snapshot.shared_elsewhere)
    return _plan_each(newer, contexts)


def _plan_each(snapshot: Snapshot, contexts: list[Context]) -> list[_Replanned | Exception]:
    # Using the same time for all the plans lets the planner run each rule only once.
    now = contexts[0].cluster_time()

    def plan(context: Context) -> _Replanned:
        try:
            return _Replanned(snapshot, make_plan(snapshot, context.policy, now, context.plan.request))
        except Refusal as refusal:
            return _Replanned(snapshot, refusal)

    return lockstep.separately(plan, contexts)


@contextmanager
def _unless_misread(snapshot: Snapshot) -> Iterator[None]:
    """Turn Blocked into Unreachable, so that the plan waits, if a kind temporarily failed to be read.

    Such an incomplete read does not prove that anything has changed.
    """
    try:
        yield
    except Blocked:
        if snapshot.coverage.passing:
            raise Unreachable(f"{snapshot.coverage.passing[0]}.") from None
        raise
