"""Saves a scope of protection on a server, and waits until its PVs are seen to be protected."""

from time import monotonic, sleep

from fleet.cli.remote import reads
from fleet.cli.remote.api import Row, Server
from fleet.cli.terminal import note, progress, say
from reconciler.model.phrases import count
from reconciler.model.quantity import format_bytes

# The longest wait in which no further PV is protected.
STALL_SECONDS = 120


def is_saved(cluster: Row | None, namespaces: list[str]) -> bool:
    """Return whether the cluster has a scope for just these namespaces, with any quarantine time."""
    return any(
        sorted(scope["namespaces"]) == sorted(namespaces)
        and not (scope.get("storage_classes") or scope.get("selector"))
        for scope in (cluster["policy"]["protect"] if cluster else ())
    )


def seen_through(server: Server, name: str, scope: Row) -> bool:
    """Report what a saved scope protects, and return whether no PV is left waiting.

    Call it after a good read that began once the scope was saved.
    """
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
    say("A later PV there is protected by the first read that sees it.")
    return True
