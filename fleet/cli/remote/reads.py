"""Waits for a server to read a cluster, or to end the plans that it applies there."""

from time import monotonic, sleep

from fleet.cli.remote.api import ApiError, Row, Server
from fleet.cli.terminal import progress

POLL_SECONDS = 0.3
LONGEST_SECONDS = 600


def fresh(server: Server, name: str) -> Row:
    """Ask for a read, and return the cluster once a read that began after the request has ended."""
    path, deadline = server.cluster_path(name), monotonic() + LONGEST_SECONDS
    cluster: Row = server.post(f"{path}reconcile/")
    begun: Row | None = None
    with progress() as status:
        while True:
            if begun is None and not cluster["read_requested"]:
                begun = cluster
            if begun and (not cluster["reading"] or cluster["last_attempt_at"] != begun["last_attempt_at"]):
                return cluster
            if monotonic() > deadline:
                raise ApiError(
                    f"The server has not read {name}. Check that its beat and a worker are running."
                )
            status(f"Reading {name}" if begun else f"Waiting for a worker to read {name}")
            sleep(POLL_SECONDS)
            cluster = server.get(path)


def wait_for_plans(server: Server, name: str) -> None:
    """Return once no plan is being applied to a cluster."""
    deadline = monotonic() + LONGEST_SECONDS
    with progress() as status:
        while running := server.rows("plans/", most=1, cluster=name, state="applying"):
            if monotonic() > deadline:
                raise ApiError(f"Plan {running[0]['id']} is still running, and needs the account's rights.")
            status(f"Waiting for plan {running[0]['id']} to stop")
            sleep(POLL_SECONDS)
