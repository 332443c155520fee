"""Predicts what Argo CD and Flux do when a deployer is deleted, or when its spec changes.

A deployer is an object that deploys others: an Application, ApplicationSet, Kustomization or HelmRelease.
"""

import re
from collections.abc import Iterator
from typing import Literal

from reconciler.controllers.apply.stored import changed_paths
from reconciler.controllers.pruning import sync_options
from reconciler.model.claim_mentions import at, items
from reconciler.model.deployers import (
    APPLICATION,
    APPLICATION_SET,
    HELM_RELEASE,
    KUSTOMIZATION,
    argo_resource,
    release_of,
    text_at,
)
from reconciler.model.keys import Key
from reconciler.model.manifest import FLUX_SOURCES, Json, Manifest, dict_at

CASCADE_FINALIZER = "resources-finalizer.argocd.argoproj.io"

# `unsure` means that it depends on a person, or on a controller's setting or version that no object shows.
Fate = Literal["deletes", "keeps", "unsure"]

# Fields of a spec that change neither what is rendered nor how it is applied.
_INERT = {
    APPLICATION: r"project|info|revisionHistoryLimit|destination|syncPolicy",
    APPLICATION_SET: r"syncPolicy|strategy|preservedFields",
    KUSTOMIZATION: r"interval|retryInterval|timeout|wait|healthCheck(s|Exprs)|dependsOn|deletionPolicy|prune"
    r"|serviceAccountName|decryption|suspend|force",
    HELM_RELEASE: r"interval|timeout|dependsOn|maxHistory|chart\.spec\.interval|uninstall|rollback|install"
    r"|upgrade|test|persistentClient|serviceAccountName|healthCheckExprs|waitStrategy|suspend"
    # Changes to these fields are handled by `reinstalls`.
    r"|releaseName|targetNamespace|storageNamespace",
}
_INERT_IN_SOURCE = r"interval|timeout|\w*[sS]ecretRef|provider|verify|serviceAccountName|insecure"
_FREED = ("unsure", "deletes")
_APPLYING_OPTIONS = ("Replace=", "Force=", "ServerSideApply=", "RespectIgnoreDifferences=")


def on_deletion(key: Key, deployer: Json) -> Fate:
    """Return what happens to the objects that a deployer deploys when the deployer itself is deleted."""
    spec = dict_at(deployer, "spec")
    if key.type == APPLICATION:
        finalizers = items(at(deployer, "metadata", "finalizers"))
        if not any(str(each).partition("/")[0] == CASCADE_FINALIZER for each in finalizers):
            return "keeps"
        return "unsure" if "Delete=false" in sync_options(deployer) else "deletes"
    # An ApplicationSet's Applications are deleted by the garbage collector, as it owns them. That is not
    # counted here.
    if key.type == APPLICATION_SET or spec.get("suspend") is True:
        return "keeps"
    policy = spec.get("deletionPolicy", "MirrorPrune")
    orphans = policy == "Orphan" or (policy == "MirrorPrune" and spec.get("prune") is False)
    return "keeps" if key.type == KUSTOMIZATION and orphans else "deletes"


def on_pruning(key: Key, deployer: Json) -> Fate:
    """Return what happens to an object that is removed from the deployer's source."""
    if key.type == KUSTOMIZATION:
        return "keeps" if at(deployer, "spec", "prune") is False else "deletes"
    limited = text_at(deployer, "spec", "syncPolicy", "applicationsSync") in ("create-only", "create-update")
    by_hand = key.type == APPLICATION and "spec" in deployer and not syncs_by_itself(deployer, "prune")
    return "unsure" if limited or by_hand or "Prune=false" in sync_options(deployer) else "deletes"


def syncs_by_itself(application: Json, option: str = "") -> bool:
    automated = at(application, "spec", "syncPolicy", "automated")
    enabled = isinstance(automated, dict) and automated.get("enabled") is not False
    return enabled and (not option or at(automated, option) is True)


def awaiting_pruning(application: Json) -> list[Key]:
    resources = items(at(application, "status", "resources"))
    return [argo_resource(each) for each in resources if at(each, "requiresPruning")]


def starts_pruning(old: Json, new: Json) -> bool:
    was, does = (
        syncs_by_itself(each, "prune") and "Prune=false" not in sync_options(each) for each in (old, new)
    )
    return does and not was


def target_namespace(key: Key, deployer: Json) -> str:
    """Return the namespace that the deployer deploys to, or "" if that is left to each manifest."""
    spec = dict_at(deployer, "spec")
    if key.type == HELM_RELEASE:
        return release_of(key, spec).namespace
    return text_at(spec, "destination", "namespace") or text_at(spec, "targetNamespace")


def reinstalls(key: Key, old: Json, new: Json) -> bool:
    """Return whether this change to a HelmRelease makes Flux uninstall its release and install a new one."""

    def identity(deployer: Json) -> tuple[Key, str]:
        storage = text_at(deployer, "spec", "storageNamespace") or key.namespace
        return release_of(key, deployer.get("spec")), storage

    # If a chart is given as a path, its name is in a file, and cannot be compared here.
    charts = {text_at(each, "spec", "chart", "spec", "chart") for each in (old, new)}
    other_chart = len(charts) > 1 and all(name and "/" not in name for name in charts)
    return key.type == HELM_RELEASE and (identity(old) != identity(new) or other_chart)


def uninstalls_on_failure(release: Json) -> bool:
    """Return whether Flux answers a failed upgrade of a HelmRelease by uninstalling it."""
    remediation = dict_at(release, "spec", "upgrade", "remediation")
    remediates = remediation.get("retries") or remediation.get("remediateLastFailure") is True
    only_retries = text_at(release, "spec", "upgrade", "strategy", "name") == "RetryOnFailure"
    return remediation.get("strategy") == "uninstall" and bool(remediates) and not only_retries


def changes_content(key: Key, old: Json, new: Json, live: Json) -> bool:
    """Return whether this change to a deployer or a Flux source may cause something new to be applied."""
    inert = re.compile(rf"({_INERT.get(key.type, _INERT_IN_SOURCE)})\b")
    before, after = dict_at(old, "spec"), dict_at(new, "spec")
    paths = list(changed_paths(before, after))
    resumes = before.get("suspend") is True and after.get("suspend") is not True
    options = sync_options(old) ^ sync_options(new)
    # An ApplicationSet that becomes free to prune deletes the Applications that it no longer generates.
    resumes |= key.type == APPLICATION_SET and (on_pruning(key, old), on_pruning(key, new)) == _FREED
    if resumes or not all(map(inert.match, paths)) or any(o.startswith(_APPLYING_OPTIONS) for o in options):
        return True
    # These changes make the deployer apply whatever it had failed to apply, or had not been told to sync.
    eager = any(syncs_by_itself(new, each) > syncs_by_itself(old, each) for each in ("", "selfHeal"))
    retries = key.type == HELM_RELEASE or "force" in paths
    return bool(paths) and (eager or retries) and _is_behind(live)


def _is_behind(live: Json) -> bool:
    conditions = items(at(live, "status", "conditions"))
    failing = any(at(each, "type") == "Ready" and at(each, "status") == "False" for each in conditions)
    pending = (each for each in items(at(live, "status", "resources")) if not at(each, "requiresPruning"))
    return failing or any(at(each, "status") == "OutOfSync" for each in pending)


def provided_by(manifest: Manifest) -> Key | None:
    """Return the Flux source, ConfigMap or Secret that the manifest is or produces, or None.

    Flux may render other manifests from such an object.
    """
    key = manifest.key
    if key.group == FLUX_SOURCES or key.type in (("", "ConfigMap"), ("", "Secret")):
        return key
    if key.kind in ("SealedSecret", "ExternalSecret"):
        return Key("", "Secret", key.namespace, text_at(manifest.body, "spec", "target", "name") or key.name)
    return None


def inputs_of(key: Key, deployer: Json) -> Iterator[Key]:
    """Yield the sources, ConfigMaps and Secrets that a Flux object renders from."""
    spec = dict_at(deployer, "spec")
    sources = (spec.get("sourceRef"), spec.get("chartRef"), at(spec, "chart", "spec", "sourceRef"))
    for each in filter(None, sources):
        namespace = text_at(each, "namespace") or key.namespace
        yield Key(FLUX_SOURCES, text_at(each, "kind"), namespace, text_at(each, "name"))
    for each in (*items(spec.get("valuesFrom")), *items(at(spec, "postBuild", "substituteFrom"))):
        yield Key("", text_at(each, "kind"), key.namespace, text_at(each, "name"))
