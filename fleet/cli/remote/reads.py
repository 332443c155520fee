"""Waits for a server to read a cluster."""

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
