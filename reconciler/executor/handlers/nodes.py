"""Handlers that fence a node with the out-of-service taint, and that unfence it."""

from datetime import UTC, datetime

import msgspec

from reconciler import steps
from reconciler.executor.handler import Handler, Remembers
from reconciler.executor.progress import Memo
from reconciler.executor.signals import Blocked, Waiting
from reconciler.model.meta import Wire
from reconciler.model.node import (
    FENCED_ANNOTATION,
    FENCED_AT_ANNOTATION,
    NODE_LEASE_NAMESPACE,
    OUT_OF_SERVICE_TAINT,
    OUT_OF_SERVICE_VALUE,
    Node,
)
from reconciler.sources.connection import Connection
from reconciler.sources.errors import Rejected

# A kubelet renews its Lease every 10 s.
LEASE_WATCH_SECONDS = 15


class _LeaseSpec(Wire, frozen=True):
    renew_time: datetime | None = None
    lease_duration_seconds: int = 40


class _Lease(Wire, frozen=True):
    spec: _LeaseSpec = _LeaseSpec()


def _lease(connection: Connection, node_name: str) -> _LeaseSpec:
    path = f"/apis/coordination.k8s.io/v1/namespaces/{NODE_LEASE_NAMESPACE}/leases/{node_name}"
    try:
        reply = connection.get(path)
    except Rejected as error:
        if error.status == 404:
            return _LeaseSpec()
        raise
    return msgspec.json.decode(reply, type=_Lease).spec


def _is_current(lease: _LeaseSpec, now: datetime) -> bool:
    renewed = lease.renew_time
    return renewed is not None and (now - renewed).total_seconds() < lease.lease_duration_seconds


def lease_is_renewed(connection: Connection, node_name: str) -> bool:
    lease = _lease(connection, node_name)
    return _is_current(lease, datetime.now(UTC) + connection.clock_skew)


class _LeaseWatch(Memo):
    # When the Lease was first read, in seconds since the epoch.
    first_look: float = 0
    # The Lease's renewTime at that first read.
    renewed: str = ""


class FenceNode(Handler[steps.FenceNode]):
    memo = Remembers(_LeaseWatch)

    @property
    def rechecks(self) -> bool:
        return True

    def observe(self) -> str | None:
        if self.require(self.step.target, Node).object.out_of_service:
            return "The node is out of service."
        self._require_silence()
        # The Lease's time comes from the node's clock, which may be far behind. Only a renewTime that stays
        # the same between two reads proves that the node is silent.
        self.memo.first_look = self.memo.first_look or self.context.clock().timestamp()
        if self.context.clock().timestamp() - self.memo.first_look < LEASE_WATCH_SECONDS:
            raise Waiting(f"Watching the node's Lease for {LEASE_WATCH_SECONDS} s, for any sign of life.")
        return None

    def act(self) -> None:
        live = self.require(self.step.target, Node)
        if live.object.ready:
            raise Blocked(f"{self.step.target} is Ready again.")
        self._require_silence()
        taint = {"key": OUT_OF_SERVICE_TAINT, "value": OUT_OF_SERVICE_VALUE, "effect": "NoExecute"}
        # Written in the format in which the API server returns it.
        taint["timeAdded"] = self.now.astimezone(UTC).strftime("%Y-%m-%dT%H:%M:%SZ")
        notes = {FENCED_ANNOTATION: self.context.plan_id, FENCED_AT_ANNOTATION: taint["timeAdded"]}
        self.client.patch(
            live,
            {
                "metadata": {"annotations": notes},
                "spec": {"taints": [*live.manifest["spec"].get("taints", []), taint]},
            },
        )

    def left_behind(self) -> str | None:
        return f"{self.step.target} may still be tainted out of service." if self.record.wrote else None

    def _require_silence(self) -> None:
        lease = _lease(self.client.connection, self.step.target.name)
        renewed = str(lease.renew_time)
        self.memo.renewed = self.memo.renewed or renewed
        if _is_current(lease, self.now) or self.memo.renewed != renewed:
            raise Blocked(f"{self.step.target} is renewing its Lease, so the machine is not off.")


class UnfenceNode(Handler[steps.UnfenceNode]):
    def observe(self) -> str | None:
        fenced = self.require(self.step.target, Node).object.out_of_service
        return None if fenced else "The node is back in service."

    def act(self) -> None:
        live = self.require(self.step.target, Node)
        if not live.object.ready:
            raise Blocked(f"{self.step.target} is not Ready.")
        taints = [t for t in live.manifest["spec"].get("taints", []) if t["key"] != OUT_OF_SERVICE_TAINT]
        notes = {FENCED_ANNOTATION: None, FENCED_AT_ANNOTATION: None}
        self.client.patch(live, {"metadata": {"annotations": notes}, "spec": {"taints": taints or None}})
