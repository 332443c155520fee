"""Checks whether a server has a protection scope, and waits until the scope's PVs are protected."""

from time import monotonic, sleep

import msgspec

from fleet.cli.remote import reads
from fleet.cli.remote.api import Row, Server
from fleet.cli.terminal import note, progress, say
from reconciler.model import globs, kinds
from reconciler.model.phrases import count
from reconciler.model.policy import Scope
from reconciler.model.quantity import format_bytes
from reconciler.planner.claims.protection import UNKEPT

# Give up if no further PV becomes protected for this long.
STALL_SECONDS = 120


def is_saved(cluster: Row | None, scope: Row) -> bool:
    """Return whether the cluster has a scope with these conditions, whatever its quarantine time."""
    saved = (
        msgspec.convert(cluster["policy"]["protect"], list[Scope]) if cluster and cluster["policy"] else []
    )
    return str(msgspec.convert(scope, Scope)) in map(str, saved)


def wait_until_protected(server: Server, cluster: Row, scope: Row) -> bool:
    """Wait for a saved scope's PVs to be protected and print the result.

    Return False if any PV is still waiting or cannot be kept. `cluster` must be what `reads.fresh` returned
    after the scope was saved.
    """
    name, unread = cluster["name"], {gap["kind"] for gap in cluster["unread"]}
    if cluster["error"] or unread & {kinds.CLAIM.key, kinds.VOLUME.key}:
        note(
            f"Error: The scope is saved, but the PVs of {name} were not read. {' '.join(cluster['problems'])}"
        )
        return False
    path = f"{server.cluster_path(name)}protection/"
    fewest, deadline = None, 0.0
    with progress() as status:
        while pending := (state := server.get(path))["covers"]["pending"]["volumes"]:
            if fewest is None or pending < fewest:
                fewest, deadline = pending, monotonic() + STALL_SECONDS
            if state["obstacle"] or monotonic() > deadline:
                break
            status(f"Putting {count(pending, 'PV')} of {name} on Retain")
            sleep(reads.POLL_SECONDS)
    if pending or state["obstacle"]:
        cause = state["obstacle"] or f"See {server.address}/clusters/{name}/protection/"
        note(f"Error: The scope is saved, but {name} has {count(pending, 'PV')} still to protect. {cause}")
        return False
    found, where = server.post(f"{path}matches/", {"scope": scope}), " and ".join(scope["namespaces"])
    if kept := found["protected"]["volumes"]:
        size = format_bytes(found["protected"]["bytes"])
        say((f"Protected {count(kept, 'PV')} with {size} in {where} of {name}.", "green"))
    else:
        say(f"No PV in {where} of {name} can be protected yet.")
    for reason, amount in found["left_out"].items():
        say(f"Left out as {reason}: {count(amount['volumes'], 'PV')} with {format_bytes(amount['bytes'])}.")
    for each in state["unkept"]:
        if globs.matches(each["namespace"], scope["namespaces"]):
            note(f"Not protected: {each['namespace']}/{each['claim_name']}. {each['reason']} {each['fix']}")
    say("The server goes on to protect later PVs there.")
    return set(UNKEPT).isdisjoint(found["left_out"])
