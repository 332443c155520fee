"""What the direct commands share: connecting, reading without gaps, and running a plan in this process."""

import contextlib
import secrets
import signal
import time
from collections.abc import Collection, Iterable, Iterator
from datetime import UTC, datetime
from pathlib import Path

from fleet.cli import source
from fleet.cli.terminal import fail, note, say
from reconciler.executor.progress import Entry, Progress, Stop
from reconciler.executor.run import advance
from reconciler.model import kinds
from reconciler.model.kinds import Kind
from reconciler.model.policy import Policy
from reconciler.model.restoring import COMMAND_LINE_PLAN_TIME
from reconciler.model.snapshot import Snapshot
from reconciler.planner.plan import Plan, Refusal
from reconciler.sources.connection import Connection
from reconciler.sources.errors import ClusterError
from reconciler.sources.extent import Extent
from reconciler.sources.live import read_snapshot
from reconciler.steps import RetainVolume

# A plan asks for long waits so that a server can use its worker for others. Here a person is watching, so
# poll sooner.
LONGEST_WAIT_SECONDS = 2


@contextlib.contextmanager
def connected(kubeconfig: Path | None, context: str | None) -> Iterator[Connection]:
    """Yield a connection. A ClusterError or Refusal from the block is printed, and the command exits."""
    try:
        with source.connect(kubeconfig, context) as connection:
            yield connection
    except (ClusterError, Refusal) as error:
        fail(str(error))


def read(
    connection: Connection, policy: Policy, namespace: str, needed: Iterable[Kind], also: Iterable[Kind] = ()
) -> Snapshot:
    """Read the PVs and these kinds, and exit if one that is `needed` cannot be listed."""
    needed = (kinds.VOLUME, *needed)
    snapshot = read_snapshot(connection, policy, Extent(namespace, kinds=(*needed, *also), mentions=False))
    if gaps := snapshot.gaps(needed, namespace):
        fail(f"{gaps[0]}.")
    return snapshot


def new_id(connection: Connection) -> str:
    """Return an id for one run, which goes into the annotations and the Event that the run writes."""
    return f"{datetime.now(UTC) + connection.clock_skew:{COMMAND_LINE_PLAN_TIME}}-{secrets.token_hex(2)}"


class _Terminal:
    """A journal that prints each step and stores nothing. Annotations in the cluster record progress."""

    def __init__(self, plan: Plan, plan_id: str) -> None:
        self.plan_id = plan_id
        self.stop: Stop | None = None
        self._steps, self._done = plan.steps, 0

    def save(
        self, progress: Progress, entry: Entry | None = None, steps: Collection[int] | None = None
    ) -> None:
        if entry and entry.action == "step-ended":
            step, record = self._steps[self._done], progress.steps[self._done]
            self._done += 1
            # Print a run of Retain steps as one line, since there may be thousands.
            if not (isinstance(step, RetainVolume) and isinstance(self._steps[self._done], RetainVolume)):
                said = "The PVs at risk are retained." if isinstance(step, RetainVolume) else record.note
                say((f"{self._done}/{len(self._steps)} ", "dim"), said, indent=2)
        elif entry and entry.action == "put-back":
            say(entry.summary, indent=2)

    def stop_requested(self) -> Stop | None:
        return self.stop

    def interrupt(self, *_: object) -> None:
        self.stop = Stop("The command was interrupted.")
        signal.signal(signal.SIGINT, signal.default_int_handler)
        note("Stopping at the next point that leaves no pod down. To quit at once, press Ctrl-C again.")


def carry_out(connection: Connection, policy: Policy, plan: Plan) -> Progress:
    """Run the plan to its end, and say what it waits for."""
    journal, state, said = _Terminal(plan, new_id(connection)), Progress(), ""
    before = signal.signal(signal.SIGINT, journal.interrupt)
    try:
        while advance(connection, plan, policy, state, journal).state == "applying":
            if state.message not in ("", said):
                said = state.message
                say((said, "dim"), indent=4)
            time.sleep(min(state.wait_seconds, LONGEST_WAIT_SECONDS))
    finally:
        signal.signal(signal.SIGINT, before)
    return state
