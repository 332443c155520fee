"""`fleetkeeper protect`, which sets existing PVs to Retain and saves a copy of each PVC on its PV."""

import contextlib
from collections import Counter
from collections.abc import Iterator
from datetime import UTC, datetime

import msgspec
import typer

from fleet.cli.direct import session
from fleet.cli.plan_report import PlanText, agreed, print_plan
from fleet.cli.terminal import fail, note, progress, say
from reconciler.executor.client import Client
from reconciler.executor.event import event
from reconciler.executor.notes import Binding, Due, renewing, writes_due
from reconciler.executor.pacing import NoteWrite, write_notes
from reconciler.executor.progress import Entry, StepProgress
from reconciler.executor.signals import Changed
from reconciler.model import globs, kinds
from reconciler.model.meta import Ref
from reconciler.model.namespace import Namespace
from reconciler.model.phrases import count, listed
from reconciler.model.policy import Policy, Scope
from reconciler.model.quantity import format_bytes
from reconciler.model.snapshot import Snapshot
from reconciler.model.storage import Claim
from reconciler.planner.claims.protection import UNKEPT, Cover, cover_of
from reconciler.sources.connection import Connection
from reconciler.sources.errors import ClusterError

NOT_ALL_PROTECTED = 1


def scope_of(namespaces: list[str], storage_classes: list[str], selector: str) -> Scope:
    try:
        return msgspec.convert(
            {"namespaces": namespaces, "storage_classes": storage_classes, "selector": selector}, Scope
        )
    except ValueError as error:
        fail(
            f"Give the names of namespaces, or globs such as 'shop-*', and a selector as kubectl's: {error}."
        )


def protect(connection: Connection, scope: Scope, *, yes: bool, dry_run: bool) -> None:
    policy = Policy(protect=(scope,))
    snapshot = _read(connection, policy, scope)
    due = [each for each in writes_due(snapshot, policy) if _is_in(scope, snapshot, each.claim)]
    left_out = list(_left_out(snapshot, policy, scope))
    if due:
        size = format_bytes(sum(each.volume.size for each in due))
        print_plan(
            PlanText(
                f"Sets {count(len(due), 'PV')} ({size}) to Retain, and saves a copy of each PVC in an "
                "annotation on its PV.",
                steps=(),
                effects=[f"The PV of {each.claim.ref} outlives that PVC." for each in due],
                notes=["PVs that are made later are not protected. Run this again, or use a server."],
                warnings=left_out,
            )
        )
        if dry_run:
            return
        agreed(f"Protect them in {connection.context or connection.server}?", yes=yes)
        _write(connection, snapshot, policy, due)
    # Read again, and report as protected only what the cluster now shows to be.
    snapshot = _read(connection, policy, scope) if due else snapshot
    volumes = [(c, snapshot.volume_of(c)) for c in snapshot.all(Claim) if _is_in(scope, snapshot, c)]
    retained = ((claim, volume) for claim, volume in volumes if volume and volume.retained_for(claim.uid))
    kept = [claim for claim, volume in retained if cover_of(snapshot, policy, claim, volume) not in UNKEPT]
    say(f"Protected: {count(len(kept), 'PV')} ({format_bytes(sum(claim.size for claim in kept))}).")
    if due:
        _leave_events(connection, Counter(claim.namespace for claim in kept))
    pending = [c.name for c, pv in volumes if pv and cover_of(snapshot, policy, c, pv) == Cover.PENDING]
    problems = [
        *_left_out(snapshot, policy, scope),
        *([f"Not protected: {listed(pending)}."] if pending else []),
    ]
    for text in problems:
        note(text)
    if problems:
        raise typer.Exit(NOT_ALL_PROTECTED)


def _read(connection: Connection, policy: Policy, scope: Scope) -> Snapshot:
    names = [each for each in scope.namespaces if kinds.NAMESPACE_NAME.fullmatch(each)]
    only = names[0] if len(scope.namespaces) == len(names) == 1 else ""
    # Nodes, and the operators that own StatefulSets, are needed to tell where Retain would not save the data.
    also = (kinds.NAMESPACE, kinds.NODE, kinds.STATEFUL_SET, kinds.CUSTOM)
    snapshot = session.read(connection, policy, only, (kinds.CLAIM, kinds.POD), also)
    known = [each.name for each in snapshot.all(Namespace)]
    for pattern in scope.namespaces if known else ():
        if not any(globs.matches(name, (pattern,)) for name in known):
            fail(f"There is no namespace {pattern} in {connection.context or connection.server}.")
    return snapshot


def _is_in(scope: Scope, snapshot: Snapshot, claim: Claim) -> bool:
    volume = snapshot.volume_of(claim)
    storage_class = volume.spec.storage_class_name if volume else claim.spec.storage_class_name or ""
    return scope.matches(claim.namespace, storage_class, claim.metadata.labels)


def _left_out(snapshot: Snapshot, policy: Policy, scope: Scope) -> Iterator[str]:
    """Yield sentences on which PVCs cannot be protected, and why. Ephemeral PVCs are not mentioned."""
    reasons = {
        None: "they have no PV yet",
        Cover.GIT_OWNED: "a GitOps tool would undo the Retain. Set it in Git",
        Cover.CONTESTED: "their operator would undo the Retain. Set Retain in its resource",
        Cover.DOOMED: "their storage system destroys their disks whatever the policy",
        Cover.UNRETAINABLE: "Retain on their PVs would keep nothing",
    }
    names: dict[Cover | None, list[str]] = {}
    for claim in snapshot.all(Claim):
        if _is_in(scope, snapshot, claim):
            volume = snapshot.volume_of(claim)
            names.setdefault(cover_of(snapshot, policy, claim, volume) if volume else None, []).append(
                claim.name
            )
    yield from (f"Left out, as {why}: {listed(names[key])}." for key, why in reasons.items() if key in names)


def _write(connection: Connection, snapshot: Snapshot, policy: Policy, due: list[Due]) -> None:
    answered = set[Ref]()
    with progress() as show:

        def report(wave: list[tuple[NoteWrite, Entry]]) -> None:
            answered.update(entry.target for _, entry in wave if entry.action == "call")
            show(f"{len(answered):,} of {count(len(due), 'PV')}")

        bindings = [Binding.of(each.claim) for each in due]
        errors = list(write_notes(connection, bindings, renewing(snapshot, policy), report).errors.values())
    if errors:
        note(f"{count(len(errors), 'PV')} could not be written. {errors[0]}")


def _leave_events(connection: Connection, protected: Counter[str]) -> None:
    client, name = (
        Client(connection, StepProgress(), lambda _: None),
        f"fleetkeeper-protect-{session.new_id(connection)}",
    )
    for namespace, number in protected.items():
        about, now = Ref(kinds.NAMESPACE.name, "", namespace, ""), datetime.now(UTC) + connection.clock_skew
        said = f"fleetkeeper protect left {count(number, 'PV')} of this namespace on Retain."
        # The PVs are protected whether or not these credentials may write Events.
        with contextlib.suppress(ClusterError, Changed):
            client.announce(event(about, name, "Protected", said, now, warning=False))
