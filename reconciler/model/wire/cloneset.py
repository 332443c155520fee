"""Decodes a CloneSet. Its two API versions differ in layout, and in whether PVCs are reused by default."""

from typing import Any

import msgspec

from reconciler.model.meta import Ref, Wire
from reconciler.model.pod import Present
from reconciler.model.wire.parts import ClaimTemplateWire, ReplicatedSpec, WorkloadWire, claim_specs
from reconciler.model.workload import IntOrPercent, Lifecycle, UpdatePolicy, UpdatePriority, Workload

EXCLUDE_PREPARING_DELETE_LABEL = "apps.kruise.io/cloneset-scaling-exclude-preparing-delete"
DEFAULT_MAX_UNAVAILABLE = "20%"

_POLICIES: dict[str, UpdatePolicy] = {"InPlaceIfPossible": "InPlaceIfPossible", "InPlaceOnly": "InPlaceOnly"}


class _Scaling(Wire, frozen=True):
    disable: bool = msgspec.field(default=False, name="disablePVCReuse")
    enable: bool = msgspec.field(default=False, name="enablePVCReuse")
    pods_to_delete: tuple[str, ...] | None = None
    max_unavailable: IntOrPercent | None = None
    exclude_preparing_delete: bool = False


class _Rolling(Wire, frozen=True):
    partition: IntOrPercent | None = None
    max_surge: IntOrPercent | None = None
    max_unavailable: IntOrPercent | None = None
    paused: bool = False
    pod_update_policy: str = ""
    priority_strategy: UpdatePriority | None = None
    scatter_strategy: tuple[Present, ...] | None = None


class _UpdateStrategy(_Rolling, frozen=True):
    type: str = ""
    rolling_update: _Rolling | None = None


class _Spec(ReplicatedSpec, frozen=True):
    volume_claim_templates: tuple[ClaimTemplateWire, ...] | None = None
    scale_strategy: _Scaling = _Scaling()
    update_strategy: _UpdateStrategy = _UpdateStrategy()
    lifecycle: Lifecycle | None = None


class CloneSetWire(WorkloadWire, frozen=True):
    spec: _Spec = _Spec()

    def normalised(self, api_version: str) -> Workload:
        scaling, strategy = self.spec.scale_strategy, self.spec.update_strategy
        on_delete = strategy.type == "OnDelete"
        rolling: _Rolling | None
        if api_version.endswith("/v1alpha1"):
            rolling = None if on_delete else strategy
            policy, reuses = strategy.type, not scaling.disable
            excludes = self.metadata.labels.get(EXCLUDE_PREPARING_DELETE_LABEL) == "true"
        else:
            rolling = strategy.rolling_update or (None if on_delete else _Rolling())
            policy, reuses = rolling.pod_update_policy if rolling else "", scaling.enable
            excludes = scaling.exclude_preparing_delete
        given = rolling or _Rolling()
        budget = DEFAULT_MAX_UNAVAILABLE if given.max_unavailable is None else given.max_unavailable
        return self.replicated(
            api_version,
            "CloneSet",
            self.spec,
            managers=msgspec.structs.replace(
                self.metadata.managers, manifest_version=self.metadata.manifest_version
            ),
            claim_specs=claim_specs(self.spec.volume_claim_templates),
            update_policy="OnDelete" if on_delete else _POLICIES.get(policy, "ReCreate"),
            paused=given.paused,
            partition=given.partition or 0,
            max_surge=given.max_surge or 0,
            max_unavailable=budget if rolling else None,
            lifecycle=self.spec.lifecycle or Lifecycle(),
            reuses_claims=reuses,
            pods_to_delete=tuple(sorted(scaling.pods_to_delete or ())),
            scale_max_unavailable=scaling.max_unavailable,
            excludes_preparing_delete=excludes,
            update_priority=given.priority_strategy,
            scatters_updates=bool(given.scatter_strategy),
        )


def pause_path(api_version: str) -> tuple[str, ...]:
    """Return the path to `paused` within a CloneSet's spec in this API version."""
    nested = () if api_version.endswith("/v1alpha1") else ("rollingUpdate",)
    return ("updateStrategy", *nested, "paused")


def pause_fields(clone_set: Ref, *, paused: bool) -> dict[str, Any]:
    """Return the merge patch of the spec that pauses or unpauses the CloneSet."""
    *parents, name = pause_path(clone_set.api_version)
    fields: dict[str, Any] = {name: paused}
    for parent in reversed(parents):
        fields = {parent: fields}
    return fields


def reuse_fields(clone_set: Ref, *, reuse: bool) -> dict[str, Any]:
    """Return the merge patch of the spec that turns PVC reuse on or off in this version."""
    if clone_set.api_version.endswith("/v1alpha1"):
        return {"scaleStrategy": {"disablePVCReuse": not reuse}}
    return {"scaleStrategy": {"enablePVCReuse": reuse or None}}
