"""`fleetkeeper quarantine`, which lists the quarantined PVs from the notes on the PVs themselves."""

from collections.abc import Sequence
from datetime import datetime
from itertools import groupby

import msgspec

from fleet.cli.direct import session
from fleet.cli.terminal import print_json, say, table
from reconciler.model import kinds
from reconciler.model.phrases import count, when
from reconciler.model.policy import Policy
from reconciler.model.quantity import format_bytes
from reconciler.planner.claims.use import SET_KINDS
from reconciler.planner.requests.quarantine import quarantined_volumes
from reconciler.planner.requests.restore.earlier import cause_of, deletions_by_volume
from reconciler.sources.connection import Connection


class Row(msgspec.Struct):
    """One quarantined PV. The fields have the API's names, so that a server's reply converts to this."""

    volume: str
    namespace: str
    claim_name: str
    bytes: int
    storage_class: str
    former_policy: str
    quarantined_at: datetime
    node: str
    node_gone: bool
    disk: str
    # The name of the first PV that the same event released.
    deletion: str
    cause: str
    swapped_out_by: str


def read_volumes(connection: Connection, namespace: str) -> list[Row]:
    policy = Policy()
    snapshot = session.read(connection, policy, namespace, (), also=(*SET_KINDS, kinds.NODE, kinds.NAMESPACE))
    deletions = deletions_by_volume(snapshot)
    causes = {each.id: cause_of(snapshot, each) for each in {e.id: e for e in deletions.values()}.values()}
    groups = {name: (each.id, causes[each.id], each.swapped_out_by) for name, each in deletions.items()}
    unfinished = ("", "A restore of these PVs has not finished.", "")
    return [
        Row(
            *(each.volume.name, each.claim.namespace, each.claim.name, each.bytes, each.storage_class),
            *(each.former_policy, each.since, each.node, each.node_gone, each.disk),
            *groups.get(each.volume.name, unfinished),
        )
        for each in quarantined_volumes(snapshot, policy)
        if namespace in ("", each.claim.namespace)
    ]


def print_volumes(volumes: Sequence[Row], *, as_json: bool, place: str = "") -> None:
    """Print the PVs by deletion. `place` is any option to add to the printed `restore` commands."""
    ordered = sorted(volumes, key=lambda each: (each.namespace, each.deletion, each.claim_name))
    if as_json:
        print_json({"volumes": ordered})
        return
    if not volumes:
        say("Nothing is in quarantine.")
    deletions = [list(rows) for _, rows in groupby(ordered, lambda each: (each.namespace, each.deletion))]
    for rows in sorted(deletions, key=_time, reverse=True):
        first, size = rows[0], format_bytes(sum(each.bytes for each in rows))
        say(
            (f"{first.namespace}: {count(len(rows), 'PV')} ({size}), {when(_time(rows))}. ", "bold"),
            first.cause,
        )
        table(
            ("PVC", "Size", "PV", "Node"),
            [(e.claim_name, format_bytes(e.bytes), e.volume, e.node + " (gone)" * e.node_gone) for e in rows],
        )
        way = "To undo that restore" if first.swapped_out_by else "To bring them back"
        which = f" --deletion {first.deletion}" if first.deletion else ""
        say((f"{way}: fleetkeeper restore{place} -n {first.namespace}{which}", "dim"))
        say()


def _time(rows: Sequence[Row]) -> datetime:
    return min(each.quarantined_at for each in rows)
