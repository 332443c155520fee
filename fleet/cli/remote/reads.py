"""Waits for a server to read a cluster, or to finish the plans that it is applying there."""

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
    """Return once a cluster has no plan that is running or about to start."""

    def first_in(state: str) -> list[Row]:
        return server.rows("plans/", most=1, cluster=name, state=state)

    deadline = monotonic() + LONGEST_SECONDS
    with progress() as status:
        # Ask in this order, or a plan that starts between the two requests would be in neither answer.
        while running := first_in("approved") or first_in("applying"):
            plan = running[0]["id"]
            if monotonic() > deadline:
                raise ApiError(
                    f"Plan {plan} is still running, and needs the account's rights. "
                    f"Let it end, or run `fleetkeeper cancel {plan}`."
                )
            status(f"Waiting for plan {plan} to end")
            sleep(POLL_SECONDS)
