"""Safety rule 5: read live, run the same planner, and compare with what was approved."""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from itertools import chain

from reconciler.executor.context import Context
from reconciler.executor.handlers.volumes import retained_for
from reconciler.executor.signals import Blocked, Outdated
from reconciler.model import kinds
from reconciler.model.meta import Object
from reconciler.model.policy import Policy
from reconciler.model.snapshot import ALL_NAMESPACES, Snapshot
from reconciler.model.storage import Volume
from reconciler.planner import differences
from reconciler.planner.coverage import confined_reads, covers, local_kinds, owns_beyond, pod_scope
from reconciler.planner.make import make_plan
from reconciler.planner.plan import Plan, Refusal
from reconciler.planner.request import Request
from reconciler.sources.confined import read_confined
from reconciler.sources.connection import Connection
from reconciler.sources.errors import Unreachable
from reconciler.sources.live import read_snapshot
from reconciler.steps import RetainVolume, Step

# Each takes some fifteen requests, so for more the whole cluster is read once.
MOST_CONFINED_NAMESPACES = 25


def read_for(
    connection: Connection, policy: Policy, *requests: Request, outlines: Sequence[Volume] = ()
) -> Snapshot:
    """One read for them all, and a confined one if that covers each. Otherwise it is narrowed to their
    namespace, if they have but one, for the kinds that allow it.

    `outlines` are those of the deleted PVs in quarantine. They help to find the namespace, and the
    caller adds them to the snapshot.
    """
    targets, needs = [each.target for each in requests], list(map(confined_reads, requests))
    if requests and all(needs) and len({each.namespace for each in targets}) <= MOST_CONFINED_NAMESPACES:
        snapshot = read_confined(connection, policy, targets, chain(*needs))
        if all(covers(snapshot, request) for request in requests):
            return snapshot

    def namespace(read: list[Object]) -> str:
        volumes = {each.name: each for each in (*outlines, *read) if isinstance(each, Volume)}
        scopes = {pod_scope(request, volumes) for request in requests}
        return scopes.pop() if len(scopes) == 1 else ALL_NAMESPACES

    mentions = any(each.kind == kinds.CLAIM.name for each in targets)
    local = frozenset(kinds.KNOWN).intersection(*map(local_kinds, requests))
    snapshot = read_snapshot(connection, policy, pods_in=namespace, with_pods=local, mentions=mentions)
    return read_snapshot(connection, policy, mentions=mentions) if owns_beyond(snapshot) else snapshot


def check_plan(context: Context) -> Snapshot:
    """Before the first write, the whole plan must come out the same."""
    snapshot = _read_again(context, undo_remaking=False)
    with _unless_misread(snapshot):
        fresh = _plan_again(context, snapshot, Outdated)
        if fresh.digest != context.plan.digest:
            raise Outdated(differences.describe(snapshot, context.plan, fresh))
    return snapshot


def check_step(context: Context, step: Step) -> None:
    """Before a step that cannot be undone: it is still called for, costs nothing more, and no Retain has
    been lifted meanwhile."""
    snapshot = _read_again(context, undo_remaking=True)
    with _unless_misread(snapshot):
        fresh = _plan_again(context, snapshot, Blocked)
        if step not in fresh.steps or not set(fresh.effects) <= set(context.plan.effects):
            raise Blocked(differences.describe(snapshot, context.plan, fresh))
    for retain in (each for each in fresh.steps if isinstance(each, RetainVolume)):
        if not retained_for(snapshot.volumes[retain.target.name], retain.claim):
            raise Blocked(f"{retain.target} is no longer retained, so the plan goes no further.")


def _read_again(context: Context, *, undo_remaking: bool) -> Snapshot:
    outlines = context.unlisted.outlines
    snapshot = read_for(context.connection, context.policy, context.plan.request, outlines=outlines)
    return context.unlisted.added_to(snapshot, undo_remaking=undo_remaking)


@contextmanager
def _unless_misread(snapshot: Snapshot) -> Iterator[None]:
    """A read that lacks a kind through a passing failure does not show that anything has changed."""
    try:
        yield
    except Blocked:
        if snapshot.coverage.passing:
            raise Unreachable(f"{snapshot.coverage.passing[0]}.") from None
        raise


def _plan_again(context: Context, snapshot: Snapshot, signal: type[Blocked]) -> Plan:
    try:
        return make_plan(snapshot, context.policy, context.cluster_time(), context.plan.request)
    except Refusal as refusal:
        raise signal(str(refusal)) from None
