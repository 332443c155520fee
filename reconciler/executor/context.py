"""What the steps of one call to `advance` share."""

from collections.abc import Callable
from dataclasses import dataclass, field
from datetime import datetime, timedelta

from reconciler.executor.progress import Progress
from reconciler.model.policy import Policy
from reconciler.model.storage import Claim
from reconciler.planner.plan import Plan
from reconciler.planner.threats import THREAT_KINDS, threats_to
from reconciler.sources.connection import Connection
from reconciler.sources.errors import Unreachable
from reconciler.sources.live import read_snapshot

# A plan may give back a thousand policies in a row, and cannot list the namespace for each.
THREATS_FRESH_FOR = timedelta(seconds=2)


@dataclass
class Context:
    connection: Connection
    plan: Plan
    plan_id: str
    policy: Policy
    progress: Progress
    clock: Callable[[], datetime]
    _threats: dict[str, tuple[datetime, set[str]]] = field(default_factory=dict)

    def threatened(self, namespace: str) -> set[str]:
        """UIDs of the claims that a controller or the garbage collector may yet delete."""
        read_at, uids = self._threats.get(namespace, (None, set()))
        if read_at is None or self.clock() - read_at > THREATS_FRESH_FOR:
            snapshot = read_snapshot(self.connection, self.policy, namespace=namespace, only=THREAT_KINDS)
            if gaps := snapshot.gaps(THREAT_KINDS, namespace):
                raise Unreachable(f"{gaps[0]}.")
            uids = set(threats_to(snapshot, snapshot.all(Claim)))
            self._threats[namespace] = self.clock(), uids
        return uids
