"""Reduces ControllerRevisions to digests, since their pod templates contain environment values.

The digests are computed only for revisions that a CloneSet owns.
"""

import hashlib
from typing import Any

import msgspec

from reconciler.model.meta import Meta, Object, Ref, Wire

_CLAIMS_HASH_ANNOTATION = "kruise.io/cloneset-volumeclaimtemplate-hash"


class Revision(Object, frozen=True):
    """The digests are empty unless a CloneSet owns it."""

    # A digest of the pod spec without its images. If two revisions agree in this, Kruise can update in place.
    beyond_images: str = ""
    # The same without the amounts of CPU and memory, which change in place only under a feature gate.
    beyond_resources: str = ""
    # Kruise's own hash of the PVC templates, or None if it wrote none.
    claims_hash: str | None = None

    @property
    def ref(self) -> Ref:
        return self.ref_as("apps/v1", "ControllerRevision")


class _Template(Wire, frozen=True):
    spec: dict[str, Any] = {}


class _Spec(Wire, frozen=True):
    template: _Template = _Template()


class _Data(Wire, frozen=True):
    spec: _Spec = _Spec()


class _Resources(Wire, frozen=True):
    requests: dict[str, Any] = {}
    limits: dict[str, Any] = {}


def _digest(spec: dict[str, Any]) -> str:
    return hashlib.sha256(msgspec.json.encode(spec, order="sorted")).hexdigest()[:32]


def _digests(data: msgspec.Raw) -> tuple[str, str]:
    spec = msgspec.json.decode(data, type=_Data).spec.template.spec
    containers = spec["containers"] = msgspec.convert(spec.get("containers", []), list[dict[str, Any]])
    # Blank the values but keep the keys, since adding or removing one is never an in-place change.
    for container in containers:
        container["image"] = "image" in container
    beyond_images = _digest(spec)
    for container in containers:
        resources = container["resources"] = msgspec.convert(container.get("resources", {}), _Resources)
        for amounts in (resources.requests, resources.limits):
            amounts.update(dict.fromkeys(amounts.keys() & {"cpu", "memory"}))
    return beyond_images, _digest(spec)


def revision_for(pod_spec: dict[str, Any], claims_hash: str | None) -> Revision:
    """Return a made-up Revision for this pod spec, to compare with another from this function."""
    data = msgspec.json.encode({"spec": {"template": {"spec": pod_spec}}})
    return Revision(Meta(), *_digests(msgspec.Raw(data)), claims_hash)


class RevisionWire(Wire, frozen=True):
    metadata: Meta
    # Left unparsed, since most revisions belong to kinds whose templates are never compared.
    data: msgspec.Raw = msgspec.Raw()

    def normalised(self, api_version: str) -> Revision:
        # Kruise copies all of the set's annotations onto each revision.
        meta = msgspec.structs.replace(self.metadata, annotations={}, labels={})
        if not self.data or not any(owner.kind == "CloneSet" for owner in meta.owner_references):
            return Revision(meta)
        try:
            beyond_images, beyond_resources = _digests(self.data)
        except msgspec.DecodeError:
            # The API server does not check `data`. With no digests, an update counts as a recreate.
            return Revision(meta)
        claims_hash = self.metadata.annotations.get(_CLAIMS_HASH_ANNOTATION)
        return Revision(meta, beyond_images, beyond_resources, claims_hash)
