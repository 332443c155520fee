"""Reports a Terminating namespace whose PVCs still have data that will be destroyed with them."""

from collections.abc import Iterator
from datetime import datetime

from reconciler.model.namespace import Namespace
from reconciler.model.phrases import count, listed, when
from reconciler.model.policy import Policy
from reconciler.model.quantity import format_bytes
from reconciler.model.snapshot import Snapshot
from reconciler.model.storage import Claim
from reconciler.planner import retention
from reconciler.planner.claims.protection import is_ephemeral
from reconciler.planner.evidence import storage_links
from reconciler.planner.finding import Finding, Impact, Link
from reconciler.planner.holders import Holders
from reconciler.planner.plan import Intent
from reconciler.planner.remedies import retain_in_time
from reconciler.planner.request import FixFinding
from reconciler.planner.rule import Category, Rule

NAME = "deleted-namespace"
SHOWN_CLAIMS = 10


def find(snapshot: Snapshot, policy: Policy, now: datetime) -> Iterator[Finding]:
    for namespace in snapshot.all(Namespace):
        claims = exposed_in(snapshot, namespace.name) if namespace.deleting else []
        if not claims:
            continue
        holders = Holders(snapshot).of(namespace)
        size = sum(claim.size for claim in claims)
        remedies, withheld = retain_in_time.offer(
            snapshot,
            claims,
            keeps="The data, in quarantine. To restore it, recreate the namespace.",
            loses="The namespace is still deleted, with its pods and PVCs.",
        )
        yield Finding(
            rule=NAME,
            object=namespace.ref,
            summary=f"Namespace {namespace.name} is being deleted, which will destroy the "
            f"{format_bytes(size)} of data on {count(len(claims), 'PVC')}.",
            evidence=(
                f"The namespace was deleted at {when(namespace.metadata.deletion_timestamp)}.",
                f"The PVs of these PVCs are not on Retain: {listed(claim.name for claim in claims)}.",
                "These PVCs are removed as soon as their pods are gone and nothing else blocks the deletion.",
                *(each.evidence for each in holders),
            ),
            remedies=remedies,
            withheld=withheld,
            impact=Impact(doomed_bytes=size),
            chain=(
                Link(namespace.ref, "Terminating", at_fault=True),
                *(link for claim in claims[:SHOWN_CLAIMS] for link in storage_links(snapshot, claim)),
            ),
            namespace=namespace.name,
        )


def exposed_in(snapshot: Snapshot, namespace: str) -> list[Claim]:
    """Return the namespace's PVCs whose data would be destroyed with them.

    Ephemeral PVCs are left out, because they were never meant to outlive their pods.
    """
    lasting = (c for c in snapshot.claims_in(namespace) if not is_ephemeral(snapshot, c))
    return retain_in_time.exposed(snapshot, lasting)


def plan(snapshot: Snapshot, policy: Policy, now: datetime, request: FixFinding) -> Intent:
    return retain_in_time.plan(snapshot, exposed_in(snapshot, request.target.name))


RULE = Rule(
    NAME,
    title="Deleted namespace",
    icon="trash",
    category=Category.PRESSING,
    reads=retention.READS,
    find=find,
    plan=plan,
    remedies=retain_in_time.TRAITS,
)
