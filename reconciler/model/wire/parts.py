"""The structs that the decoders of all workload kinds share."""

from collections.abc import Iterable
from typing import Any

import msgspec

from reconciler.model.meta import Meta, Selector, Wire
from reconciler.model.pod import PodSpec, Present
from reconciler.model.podgroup import SCHEDULER_PLUGINS_LABEL, VOLCANO_ANNOTATION
from reconciler.model.quantity import whole
from reconciler.model.storage import RETENTION_ANNOTATION, ClaimSpec
from reconciler.model.workload import ClaimTemplate, Managers, Workload, WorkloadStatus


class _Fields(msgspec.Struct, frozen=True, gc=False):
    """The few paths that are needed of a managedFields entry. The rest, most of a reply, is skipped."""

    metadata: "_Fields | None" = msgspec.field(default=None, name="f:metadata")
    annotations: "_Fields | None" = msgspec.field(default=None, name="f:annotations")
    note: Present | None = msgspec.field(default=None, name=f"f:{RETENTION_ANNOTATION}")
    spec: "_Fields | None" = msgspec.field(default=None, name="f:spec")
    update_strategy: "_Fields | None" = msgspec.field(default=None, name="f:updateStrategy")
    rolling_update: "_Fields | None" = msgspec.field(default=None, name="f:rollingUpdate")
    scale_strategy: "_Fields | None" = msgspec.field(default=None, name="f:scaleStrategy")
    disable_reuse: Present | None = msgspec.field(default=None, name="f:disablePVCReuse")
    enable_reuse: Present | None = msgspec.field(default=None, name="f:enablePVCReuse")
    replicas: Present | None = msgspec.field(default=None, name="f:replicas")
    selector: Present | None = msgspec.field(default=None, name="f:selector")
    paused: Present | None = msgspec.field(default=None, name="f:paused")
    reclaim_policy: Present | None = msgspec.field(default=None, name="f:persistentVolumeReclaimPolicy")

    @property
    def has_pause(self) -> bool:
        inner = self.update_strategy or self.rolling_update
        return self.paused is not None or (inner is not None and inner.has_pause)

    @property
    def has_reuse(self) -> bool:
        scaling = self.scale_strategy
        return scaling is not None and (scaling.disable_reuse, scaling.enable_reuse) != (None, None)


class _ManagedFields(Wire, frozen=True):
    manager: str = ""
    api_version: str = ""
    time: str = ""
    subresource: str = ""
    fields_v1: _Fields = _Fields()


class ManagedMeta(Meta, frozen=True):
    managed_fields: tuple[_ManagedFields, ...] | None = None

    @property
    def plain(self) -> Meta:
        return Meta(*msgspec.structs.astuple(self)[: len(Meta.__struct_fields__)])

    @property
    def policy_managers(self) -> tuple[str, ...]:
        specs = ((entry.manager, entry.fields_v1.spec) for entry in self.managed_fields or ())
        return tuple(sorted({name for name, spec in specs if spec and spec.reclaim_policy is not None}))

    @property
    def note_has_manager(self) -> bool:
        owned = (entry.fields_v1.metadata for entry in self.managed_fields or ())
        return any(each and each.annotations and each.annotations.note is not None for each in owned)

    @property
    def manifest_version(self) -> str:
        """Return the API version in which the object's manifest was last applied, or "" if none is recorded.

        A selector cannot change, so its managers are those that have sent the whole manifest.
        """
        entries = [entry for entry in self.managed_fields or () if not entry.subresource]
        senders = {e.manager for e in entries if e.fields_v1.spec and e.fields_v1.spec.selector is not None}
        return max(((e.time, e.api_version) for e in entries if e.manager in senders), default=("", ""))[1]

    @property
    def managers(self) -> Managers:
        entries = self.managed_fields or ()
        specs = [(entry.manager, spec) for entry in entries if (spec := entry.fields_v1.spec)]
        return Managers(
            replicas=tuple(sorted({name for name, spec in specs if spec.replicas is not None})),
            paused=tuple(sorted({name for name, spec in specs if spec.has_pause})),
            reuse=tuple(sorted({name for name, spec in specs if spec.has_reuse})),
            known=bool(entries),
        )


class _TemplateMeta(Wire, frozen=True):
    labels: dict[str, str] | None = None
    annotations: dict[str, str] | None = None

    @property
    def pod_groups(self) -> tuple[str, ...]:
        volcano = (self.annotations or {}).get(VOLCANO_ANNOTATION)
        return tuple(filter(None, (volcano, (self.labels or {}).get(SCHEDULER_PLUGINS_LABEL))))


class Template(Wire, frozen=True):
    metadata: _TemplateMeta = _TemplateMeta()
    spec: PodSpec = PodSpec()


class _Named(Wire, frozen=True):
    name: str = ""


class ClaimTemplateWire(Wire, frozen=True):
    metadata: _Named = _Named()
    spec: ClaimSpec = ClaimSpec()


def claim_specs(templates: Iterable[ClaimTemplateWire] | None) -> tuple[ClaimTemplate, ...]:
    return tuple(
        ClaimTemplate(
            template.metadata.name,
            template.spec.storage_class_name,
            whole(template.spec.resources.requests.get("storage", 0)),
        )
        for template in templates or ()
    )


class ReplicatedSpec(Wire, frozen=True):
    replicas: int | None = None
    selector: Selector | None = None
    template: Template = Template()
    min_ready_seconds: int = 0


class WorkloadWire(Wire, frozen=True):
    metadata: ManagedMeta
    status: WorkloadStatus = WorkloadStatus()

    def normalised(self, api_version: str) -> Workload:
        raise NotImplementedError

    def replicated(self, api_version: str, kind: str, spec: ReplicatedSpec, **fields: Any) -> Workload:
        shared: dict[str, Any] = {
            "status": self.status,
            "managers": self.metadata.managers,
            "replicas": 1 if spec.replicas is None else spec.replicas,
            "selector": spec.selector,
            "template": spec.template.spec,
            "pod_groups": spec.template.metadata.pod_groups,
            "min_ready_seconds": spec.min_ready_seconds,
        }
        return Workload(self.metadata.plain, api_version, kind, **(shared | fields))
