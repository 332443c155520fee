"""Reads how Argo CD, Flux and Helm record the objects that they deploy. None sets an owner reference.

A *deployer* is an Application, an ApplicationSet, a Kustomization or a HelmRelease. The evidence is in two
places: labels and annotations ("marks") on each deployed object, and an inventory in the deployer's status.
"""

from collections.abc import Iterator, Mapping
from typing import Any

from reconciler.model.claim_mentions import at, items
from reconciler.model.keys import CSI_DRIVER, DEFINITION, STORAGE_CLASS, Key, Type
from reconciler.model.kinds import Kind

APPLICATION: Type = ("argoproj.io", "Application")
APPLICATION_SET: Type = ("argoproj.io", "ApplicationSet")
KUSTOMIZATION: Type = ("kustomize.toolkit.fluxcd.io", "Kustomization")
HELM_RELEASE: Type = ("helm.toolkit.fluxcd.io", "HelmRelease")
DEPLOYERS = (APPLICATION, APPLICATION_SET, KUSTOMIZATION, HELM_RELEASE)
# A Helm release is not an object. Its record is in a Secret, which is never read.
RELEASE: Type = ("", "Helm release")
# `fleetkeeper check` lists these kinds, besides those that a scan reads.
DEPLOYER_KINDS = tuple(Kind(group, kind, f"{kind.lower()}s", ()) for group, kind in DEPLOYERS)
DEFINITION_KIND = Kind(*DEFINITION, "customresourcedefinitions", (), namespaced=False)
DRIVER_KIND = Kind(*CSI_DRIVER, "csidrivers", (), namespaced=False)
CLASS_KIND = Kind(*STORAGE_CLASS, "storageclasses", (), namespaced=False)

ARGO_ID = "argocd.argoproj.io/tracking-id"
ARGO_LABEL = "argocd.argoproj.io/instance"
# Argo CD tracked by this label by default before version 3, but charts also set it for other purposes.
INSTANCE_LABEL = "app.kubernetes.io/instance"
RELEASE_NAME = "meta.helm.sh/release-name"
RELEASE_NAMESPACE = "meta.helm.sh/release-namespace"


def text_at(value: object, *path: str) -> str:
    found = at(value, *path)
    return found if isinstance(found, str) else ""


def argo_mark(key: Key, marks: Mapping[str, str]) -> str:
    """Return the Application that the labels and annotations name, as `name` or `namespace_name`."""
    name, _, tracked = marks.get(ARGO_ID, "").partition(":")
    kind, _, place = tracked.partition(":")
    namespace, _, item = place.partition("/")
    # Argo CD ignores a tracking ID that was copied from another object. In the ID of a cluster-scoped object,
    # it writes the Application's destination namespace.
    is_own = (kind, item) == (f"{key.group}/{key.kind}", key.name) and key.namespace in ("", namespace)
    return name if is_own else marks.get(ARGO_LABEL, "")


def flux_mark(tool: Type, marks: Mapping[str, str]) -> Key | None:
    name = marks.get(f"{tool[0]}/name")
    return Key(*tool, marks.get(f"{tool[0]}/namespace", ""), name) if name else None


def helm_mark(namespace: str, marks: Mapping[str, str]) -> Key | None:
    name = marks.get(RELEASE_NAME)
    return Key(*RELEASE, marks.get(RELEASE_NAMESPACE, namespace), name) if name else None


def inventory_of(tool: Type, status: object) -> Iterator[Key]:
    """Yield the objects that a deployer's status lists, also those that await pruning."""
    if tool == APPLICATION:
        yield from map(argo_resource, items(at(status, "resources")))
    else:
        # Other tools of the Flux family keep their inventory in the same form.
        for entry in items(at(status, "inventory", "entries")):
            # An id is `namespace_name_group_kind`.
            if len(parts := text_at(entry, "id").split("_")) >= 4:
                yield Key(parts[-2], parts[-1], parts[0], "_".join(parts[1:-2]))


def argo_resource(entry: object) -> Key:
    return Key(*(text_at(entry, field) for field in Key._fields))


def release_of(key: Key, spec: Any) -> Key:
    """Return the Helm release that a HelmRelease with this spec installs."""
    target = text_at(spec, "targetNamespace")
    name = text_at(spec, "releaseName") or (f"{target}-{key.name}" if target else key.name)
    return Key(*RELEASE, target or key.namespace, name)


def remote_destination(spec: Any) -> str:
    """Return the name or address of the cluster that a deployer deploys to, or "" for its own."""
    if at(spec, "kubeConfig"):
        return text_at(spec, "kubeConfig", "secretRef", "name") or text_at(
            spec, "kubeConfig", "configMapRef", "name"
        )
    named = text_at(spec, "destination", "name") or text_at(spec, "destination", "server").rstrip("/")
    return "" if named == "in-cluster" or named.startswith("https://kubernetes.default") else named
