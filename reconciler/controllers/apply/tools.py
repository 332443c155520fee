"""Predicts the result of applying a manifest, which depends on the tool that applies it.

Tools differ in which fields they drop. kubectl's client-side apply goes by its last-applied annotation,
server-side apply by managedFields, and Helm 3 by the release's previous manifest. The live object's
managedFields and annotations show which tool is in use. Where they leave it open, there are several possible
results, called readings.

The "base" is the manifest as it was before the change, if the user gave it.
"""

from collections.abc import Hashable, Iterator
from dataclasses import dataclass, replace
from typing import Any, NamedTuple

import msgspec

from reconciler.controllers.apply.merge import (
    WHOLE,
    Fields,
    Record,
    fields_of,
    merge,
    owned_fields,
    under,
    union,
)
from reconciler.controllers.apply.stored import printable
from reconciler.model import kinds
from reconciler.model.claim_mentions import at
from reconciler.model.decode import MALFORMED
from reconciler.model.deployers import RELEASE_NAME
from reconciler.model.manifest import Json, Manifest, dict_at

LAST_APPLIED = "kubectl.kubernetes.io/last-applied-configuration"
HELM_MANAGERS = ("helm", "helm-controller")
_APPLIERS = ("argocd", "kustomize-controller")
# `kubectl apply --server-side` takes over the fields of these managers.
_CLIENT_SIDE = ("kubectl-client-side-apply", "before-first-apply")
# Fields that charts often set, and that autoscalers and people then take over.
_STEERED = fields_of(
    {"spec": {"replicas": 0, "updateStrategy": {"partition": 0, "rollingUpdate": {"partition": 0}}}}
)


class Reading(NamedTuple):
    """One possible result of applying the manifest."""

    result: Json
    # Set if this result rests on something that no record shows. The text says what is missing.
    doubt: str = ""


@dataclass(frozen=True)
class Entry:
    manager: str
    server_side: bool
    subresource: bool
    api_version: str
    time: str
    fields: Fields

    def owns(self, *path: Hashable) -> bool:
        return under(self.fields, *path) is not None


def entries_of(live: Json) -> list[Entry]:
    listed = at(live, "metadata", "managedFields")
    return [
        Entry(
            manager=printable(at(each, "manager")),
            server_side=at(each, "operation") == "Apply",
            subresource=bool(at(each, "subresource")),
            api_version=str(at(each, "apiVersion") or ""),
            time=str(at(each, "time") or ""),
            fields=owned_fields(at(each, "fieldsV1")),
        )
        for each in (listed if isinstance(listed, list) else ())
        if at(each, "subresource") != "status"
    ]


def last_applied(live: Json) -> Json | None:
    try:
        return msgspec.json.decode(str(at(live, "metadata", "annotations", LAST_APPLIED)), type=Json)
    except MALFORMED:
        return None


class Applying:
    def __init__(self, live: Json, manifest: Manifest, base: Manifest | None) -> None:
        self._live, self._manifest, self._base = live, manifest, base
        self._built_in = manifest.key.group in kinds.BUILT_IN_GROUPS
        self._entries = entries_of(live)
        self.last_applied = last_applied(live)

    def owners_of(self, *path: Hashable) -> list[str]:
        """Return the field managers that own this path, other than the tools that deploy the object."""
        deploying = {*(entry.manager for entry in self._deployers()), *_CLIENT_SIDE}
        return [e.manager for e in self._entries if e.owns(*path) and e.manager not in deploying]

    def readings(self, *, replaces: bool = False) -> list[Reading]:
        """Return the possible results, the likeliest first.

        If several tools have applied the object, the results for all but the latest carry a doubt.
        """
        if replaces:
            return [self._reading(Record(WHOLE))]
        deployers = self._deployers()
        if not deployers:
            return list(self._without_managers())
        latest = max(entry.time for entry in deployers)
        found: list[Reading] = []
        for entry in sorted(deployers, key=lambda each: each.time != latest):
            earlier = (
                f"{entry.manager} applied it before another tool did, and would drop other fields. "
                "Remove that manager's entry from managedFields if it is no longer used."
            )
            for reading in self._by(entry):
                found.append(reading if entry.time == latest else reading._replace(doubt=earlier))
        return found

    def _deployers(self) -> list[Entry]:
        """Return the managedFields entries of the tools that deploy the object.

        Some are known by name. Others are recognized by owning an immutable field, such as the selector,
        which only a manager that sent the whole object does.
        """
        entries = [entry for entry in self._entries if not entry.subresource]
        senders = [e for e in entries if e.owns("spec", "selector") or e.owns("spec", "accessModes")]
        found = [
            entry
            for entry in entries
            if self._is_client_side(entry)
            or entry.manager in HELM_MANAGERS
            or (entry.server_side and (entry in senders or entry.manager.startswith(_APPLIERS)))
        ]
        if found or self.last_applied is not None:
            return found
        return senders or [entry for entry in entries if entry.server_side and entry.owns("spec", "template")]

    def _is_client_side(self, entry: Entry) -> bool:
        wrote_it = under(entry.fields, "metadata", "annotations", LAST_APPLIED) is not None
        return self.last_applied is not None and wrote_it and not entry.server_side

    def _without_managers(self) -> Iterator[Reading]:
        if self.last_applied is not None:
            yield self._reading(Record(fields_of(self.last_applied)))
            if RELEASE_NAME not in dict_at(self._live, "metadata", "annotations"):
                return
        if self._base:
            yield self._reading(Record(fields_of(self._base.body)))
            return
        yield self._reading(Record())
        yield self._reading(
            Record({"spec": WHOLE}, self._fields_of(self._entries)),
            "Nothing records what was applied last. Give --base, or dump with --show-managed-fields.",
        )

    def _by(self, entry: Entry) -> Iterator[Reading]:
        if self._is_client_side(entry):
            yield self._reading(Record(fields_of(self.last_applied)))
            return
        absorbed = (entry.manager, *(_CLIENT_SIDE if entry.manager == "kubectl" else ()))
        own = [each for each in self._entries if each.manager in absorbed and not each.subresource]
        others = self._fields_of([each for each in self._entries if each not in own])
        record = Record(self._fields_of(own), others, owned=True, server_side=entry.server_side)
        if entry.server_side:
            yield self._reading(record)
        else:
            yield from self._by_patch(entry, record, others)
        if entry.api_version not in ("", self._manifest.api_version):
            whole = union([record.applied, {"spec": {"updateStrategy": WHOLE, "scaleStrategy": WHOLE}}])
            doubt = "It was last applied in another API version. Change the version in a commit of its own."
            yield self._reading(replace(record, applied=whole), doubt)

    def _by_patch(self, entry: Entry, owned: Record, others: Fields) -> Iterator[Reading]:
        """Yield the possible results for a tool that sends a patch, such as Helm 3.

        Helm 3 compares with the release's previous manifest. That is in a Secret, which is never read, so the
        base is used in its place.
        """
        if not self._built_in:
            owned = replace(owned, shared=None)
        record = Record(fields_of(self._base.body)) if self._base else owned
        # For a custom kind, Helm 3 sends only what differs from its previous manifest, so it corrects no
        # drift.
        leaves_drift = entry.manager in HELM_MANAGERS and not self._built_in
        if not (leaves_drift and self._base and entry.manager == "helm"):
            yield self._reading(record)
        if leaves_drift:
            old = (self._base or self._manifest).body
            sent = _with_drift(self._manifest.body, old, self._live, others, owned.applied)
            yield Reading(merge(self._live, sent, record, built_in=False))
        if self._base:
            yield self._reading(owned, f"{entry.manager} has set fields that the base does not have.")
        else:
            yield self._reading(
                replace(owned, applied=union([owned.applied, _STEERED]), shared=None),
                f"{entry.manager} resets these fields if its last manifest had them. Give --base.",
            )

    def _reading(self, record: Record, doubt: str = "") -> Reading:
        # Every tool adds an annotation of its own. So no tool drops the whole map of annotations, and those
        # that others added survive.
        metadata = dict_at(self._manifest.body, "metadata") | {"annotations": self._manifest.annotations}
        sent = self._manifest.body | {"metadata": metadata}
        return Reading(merge(self._live, sent, record, built_in=self._built_in), doubt)

    @staticmethod
    def _fields_of(entries: list[Entry]) -> Fields:
        return union(entry.fields for entry in entries)


def _with_drift(new: Any, old: Any, live: Any, theirs: Fields | None, mine: Fields | None) -> Any:
    """Return the manifest with the live value in each unchanged field that only other managers own."""
    if isinstance(new, dict):
        return {
            key: _with_drift(value, at(old, key), at(live, key), under(theirs, key), under(mine, key))
            for key, value in new.items()
        }
    return live if new == old and theirs is not None and mine is None else new
