"""Normalizes manifests so that they can be compared, and lists the paths at which two of them differ.

Manifests that the API server stores identically get the same normal form. For example, `cpu: 0.5` equals
`cpu: 500m`, and in a Deployment `restartPolicy: Always` equals leaving that field out.
"""

import re
from collections.abc import Iterator
from decimal import ROUND_CEILING
from typing import Any

from reconciler.controllers.apply import schema
from reconciler.model import kinds
from reconciler.model.claim_mentions import at
from reconciler.model.kinds import Kind
from reconciler.model.manifest import Json, dict_at
from reconciler.model.quantity import amount

# An unknown field, as (place, name): one that `schema` does not list for that place.
Stray = tuple[str, str]

# Labels and annotations that tools and controllers add to the live object, and that no manifest shows.
_TOOL_MARKS = re.compile(
    r"(kubectl\.kubernetes\.io|meta\.helm\.sh|deployment\.kubernetes\.io|[a-z]+\.toolkit\.fluxcd\.io)/"
    r"|argocd\.argoproj\.io/(tracking-id|instance|installation-id)$"
    r"|app\.kubernetes\.io/(managed-by|instance)$|deprecated\.daemonset\.template\.generation$"
)
_PRINTABLE = re.compile(r"[A-Za-z0-9_./-]{1,317}")


class Normalizer:
    """Normalizes manifests of one kind: drops zero values and defaults, and writes each quantity one way."""

    def __init__(self, kind: Kind, api_version: str, live: Json) -> None:
        self._kind = kind
        self._built_in = kind.group in kinds.BUILT_IN_GROUPS
        # If Kruise sets no defaults in this cluster, writing a default out does create a new revision.
        self._defaulted = self._built_in or "dnsPolicy" in dict_at(live, "spec", "template", "spec")
        defaults = schema.COMMON_DEFAULTS | schema.KIND_DEFAULTS.get(kind, {})
        if self._defaulted:
            defaults |= schema.POD_DEFAULTS | (schema.BUILT_IN_POD_DEFAULTS if self._built_in else {})
        if kind == kinds.CLONE_SET and not api_version.endswith("/v1alpha1"):
            defaults |= schema.CLONE_SET_BETA_DEFAULTS
        self._defaults = defaults
        self._fields = schema.FIELDS | (
            {"spec": schema.SPEC_FIELDS[kind]} if kind in schema.SPEC_FIELDS else {}
        )
        self._met: set[Stray] = set()
        self._leave_out: frozenset[Stray] = frozenset()

    def normalize(
        self, manifest: Json, leave_out: frozenset[Stray] = frozenset()
    ) -> tuple[Json, frozenset[Stray]]:
        """Return the manifest's normal form and its unknown fields. Those in `leave_out` are dropped."""
        self._met, self._leave_out = set(), leave_out
        metadata = {
            part: {k: v for k, v in dict_at(manifest, "metadata", part).items() if not _TOOL_MARKS.match(k)}
            for part in ("labels", "annotations")
        }
        place = "claim" if self._kind == kinds.CLAIM else "spec"
        spec = self._value(dict_at(manifest, "spec"), place, exact=False)
        return {"metadata": metadata, "spec": spec}, frozenset(self._met)

    def template(self, template: Json) -> Json:
        """Return the normal form of a pod template from a ControllerRevision or a ReplicaSet."""
        parts = {part: template.get(part) for part in ("metadata", "spec")}
        return dict_at(self.normalize({"spec": {"template": parts}})[0], "spec", "template")

    def _value(self, value: Any, place: str, exact: bool) -> Any:
        if isinstance(value, list):
            return [self._value(item, place, exact) for item in value if item is not None]
        if isinstance(value, dict):
            if place in schema.QUANTITY_MAPS:
                return {key: _quantity(each, exact) for key, each in value.items() if each is not None}
            # A volume's `options` are a map, and those of dnsConfig are structs with a name.
            if place in schema.TEXT_MAPS and not (place == "options" and "name" in value):
                return {key: each or "" for key, each in value.items()}
            # A Deployment compares its templates by meaning. Other workloads hash the text, so the way in
            # which a quantity is written matters.
            return self._struct(
                value, place, exact or (place == "template" and self._kind != kinds.DEPLOYMENT)
            )
        if place in schema.QUANTITIES:
            return _quantity(value, exact)
        return int(value) if isinstance(value, float) and value.is_integer() else value

    def _struct(self, struct: Json, place: str, exact: bool) -> Json:
        spelt = {}
        defaults, fields = self._defaults.get(place, {}), self._fields.get(place)
        for name, given in struct.items():
            field = (place, name)
            if given is None or field in schema.IGNORED:
                continue
            value = self._value(given, schema.PLACES.get(field, name), exact)
            if (name in defaults and value == defaults[name]) or _is_absent(field, value):
                continue
            if fields is not None and name not in fields:
                self._met.add(field)
                if field in self._leave_out:
                    continue
            spelt[name] = value
        if place == "pod" and self._defaulted:
            self._derive(spelt)
        return spelt

    def _derive(self, pod: Json) -> None:
        """Fill in the pod spec's defaults that depend on other fields."""
        if self._built_in and (alias := pod.pop("serviceAccount", None)):
            pod.setdefault("serviceAccountName", alias)
        for volume in _dicts(pod.get("volumes")):
            if volume.keys() == {"name"}:
                volume["emptyDir"] = {}
        for part in ("containers", "initContainers"):
            for container in _dicts(pod.get(part)):
                always = part == "containers" and not self._built_in
                container.setdefault("imagePullPolicy", _pull_policy(container.get("image"), always))


def _dicts(value: Any) -> list[Json]:
    return [each for each in value if isinstance(each, dict)] if isinstance(value, list) else []


def _pull_policy(image: Any, always: bool) -> str:
    name, _, digest = str(image).rpartition("/")[2].partition("@")
    tag = name.partition(":")[2]
    return "Always" if always or tag == "latest" or not (tag or digest) else "IfNotPresent"


def _is_absent(field: tuple[str, str], value: Any) -> bool:
    if value:
        return False
    if isinstance(value, str):
        return field not in schema.EMPTY_TEXT_IS_STORED
    if isinstance(value, dict):
        return field[1] in schema.EMPTY_MAP_IS_ABSENT
    return isinstance(value, list) or (
        field[1] in schema.ZERO_IS_ABSENT and field not in schema.ZERO_IS_STORED
    )


def _quantity(quantity: Any, exact: bool) -> str:
    """Return the quantity in one standard notation.

    With `exact`, equal amounts stay different if the server stores them differently, as it does `1Gi` and
    `1073741824`.
    """
    text = str(quantity).strip()
    millis = int((amount(text) * 1000).to_integral_value(ROUND_CEILING))
    if millis % 1000:
        return f"{millis}m"
    if exact and millis and text.endswith("i") and not millis % 1_024_000:
        return f"{millis // 1_024_000}Ki"
    exponent = isinstance(quantity, str) and re.search(r"[eE][+-]?\d", text) and not millis % 1_000_000
    return f"{millis // 1000}{'e0' if exact and millis and exponent else ''}"


def printable(name: Any) -> str:
    return name if isinstance(name, str) and _PRINTABLE.fullmatch(name) else "?"


def changed_paths(old: Any, new: Any, path: str = "") -> Iterator[str]:
    """Yield each path at which two values differ, such as `spec.template.spec.containers[app].image`.

    A path contains names and keys, and never a field's value.
    """
    if old == new:
        return
    if isinstance(old or new, dict) and isinstance(new or old, dict) and (old or new):
        for key in sorted({*(old or ()), *(new or ())}):
            yield from changed_paths(at(old, key), at(new, key), f"{path}.{printable(key)}".lstrip("."))
        return
    before, after = _by_name(old), _by_name(new)
    if before is None or after is None or not (before or after):
        yield path
        return
    if [name for name in before if name in after] != [name for name in after if name in before]:
        yield f"{path} (order)"
    for name in before | after:
        item = f"{path}[{printable(name)}]"
        yield from (
            changed_paths(before[name], after[name], item) if name in before and name in after else [item]
        )


def _by_name(items: Any) -> Json | None:
    if not isinstance(items, list):
        return {} if items is None else None
    names = [at(item, "name") or at(item, "metadata", "name") for item in items]
    if all(isinstance(name, str) for name in names) and len(set(names)) == len(names):
        return dict(zip(map(str, names), items, strict=True))
    return None
