"""Decodes a StatefulSet. Kruise's Advanced StatefulSet only adds fields to the built-in one."""

import re

from reconciler.model.meta import Wire
from reconciler.model.wire.parts import ClaimTemplateWire, ReplicatedSpec, WorkloadWire, claim_specs
from reconciler.model.workload import IntOrPercent, Lifecycle, Workload

_RESERVATION = re.compile(r"\s*\+?([0-9]{1,10})\s*(?:-\s*\+?([0-9]{1,10})\s*)?")


class _Rolling(Wire, frozen=True):
    partition: int | None = None
    max_unavailable: IntOrPercent | None = None
    paused: bool = False
    min_ready_seconds: int | None = None


class _UpdateStrategy(Wire, frozen=True):
    type: str = ""
    rolling_update: _Rolling | None = None


class _Retention(Wire, frozen=True):
    when_scaled: str = "Retain"


class _Ordinals(Wire, frozen=True):
    start: int = 0


class _Spec(ReplicatedSpec, frozen=True):
    volume_claim_templates: tuple[ClaimTemplateWire, ...] | None = None
    pod_management_policy: str = ""
    update_strategy: _UpdateStrategy = _UpdateStrategy()
    persistent_volume_claim_retention_policy: _Retention | None = None
    ordinals: _Ordinals | None = None
    reserve_ordinals: tuple[int | str, ...] | None = None
    lifecycle: Lifecycle | None = None


def _reserved(entries: tuple[int | str, ...]) -> tuple[tuple[int, int], ...]:
    matches = filter(None, (_RESERVATION.fullmatch(str(entry)) for entry in entries))
    ranges = ((int(match[1]), int(match[2] or match[1])) for match in matches)
    return tuple(sorted((low, high) for low, high in ranges if low <= high))


class StatefulSetWire(WorkloadWire, frozen=True):
    spec: _Spec = _Spec()

    def normalised(self, api_version: str) -> Workload:
        spec = self.spec
        rolling = spec.update_strategy.rolling_update or _Rolling()
        retention = spec.persistent_volume_claim_retention_policy or _Retention()
        return self.replicated(
            api_version,
            "StatefulSet",
            spec,
            claim_specs=claim_specs(spec.volume_claim_templates),
            update_policy="OnDelete" if spec.update_strategy.type == "OnDelete" else "RollingUpdate",
            paused=rolling.paused,
            partition=rolling.partition or 0,
            max_unavailable=rolling.max_unavailable,
            min_ready_seconds=rolling.min_ready_seconds or spec.min_ready_seconds,
            lifecycle=spec.lifecycle or Lifecycle(),
            ordered=spec.pod_management_policy != "Parallel",
            deletes_claims_when_scaled=retention.when_scaled == "Delete",
            start_ordinal=spec.ordinals.start if spec.ordinals else 0,
            reserved_ordinals=_reserved(spec.reserve_ordinals or ()),
        )
