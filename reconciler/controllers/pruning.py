"""Predicts whether Helm, Argo CD or Flux deletes an object: to prune it, or in order to recreate it.

A "mark" is a label or an annotation. The "base" is the manifests as they were before the change.
"""

from collections.abc import Iterable
from typing import NamedTuple

from reconciler.controllers.apply.tools import HELM_MANAGERS, entries_of, last_applied
from reconciler.model import deployers, kinds
from reconciler.model.claim_mentions import at, items
from reconciler.model.keys import DEFINITION, Key, Type
from reconciler.model.manifest import (
    ARGO_HOOK,
    ARGO_OPTIONS,
    FLUX_FORCE,
    HELM_HOOK,
    Json,
    Manifest,
    dict_at,
    listed_in,
)

HELM, ARGO, FLUX = "Helm", "Argo CD", "Flux"
TOOLS: dict[Type, str] = {
    deployers.APPLICATION: ARGO,
    deployers.KUSTOMIZATION: FLUX,
    deployers.HELM_RELEASE: HELM,
    deployers.RELEASE: HELM,
}
_FLUX = deployers.KUSTOMIZATION[0]
# For each tool, the annotation that stops it from deleting an object, by pruning or by uninstalling.
KEEP_MARKS = {
    HELM: ("helm.sh/resource-policy", "keep"),
    ARGO: (ARGO_OPTIONS, "Prune=false,Delete=false"),
    FLUX: (f"{_FLUX}/prune", "disabled"),
}
_UPGRADE, _INSTALL = ("pre-upgrade", "post-upgrade"), ("pre-install", "post-install")
_SYNC = ("PreSync", "Sync", "PostSync")
_FLUX_KEEPS = (KEEP_MARKS[FLUX], (f"{_FLUX}/reconcile", "disabled"), (f"{_FLUX}/ssa", "ignore"))


def _marks(item: Json) -> tuple[Json, Json]:
    return dict_at(item, "metadata", "labels"), dict_at(item, "metadata", "annotations")


def tools_of(live: Json, deployed_by: Iterable[Key] = ()) -> list[str]:
    """Return the tools that deploy the object, by its marks, its field managers and its known deployers."""
    labels, annotations = _marks(live)
    keys, managers = labels.keys() | annotations.keys(), [entry.manager for entry in entries_of(live)]
    signs = {
        HELM: deployers.RELEASE_NAME in keys or any(name in HELM_MANAGERS for name in managers),
        ARGO: not keys.isdisjoint((deployers.ARGO_ID, deployers.ARGO_LABEL))
        or any(name.startswith("argocd") for name in managers),
        FLUX: f"{_FLUX}/name" in keys or "kustomize-controller" in managers,
    }
    known = {TOOLS.get(key.type) for key in deployed_by}
    return [tool for tool, shows in signs.items() if shows or tool in known]


def _has_helms_mark(annotations: Json) -> bool:
    return annotations.get(KEEP_MARKS[HELM][0]) == KEEP_MARKS[HELM][1]


def heeded_by(live: Json) -> list[str]:
    """Return the tools that would not prune the object.

    Each looks only for its own mark on the live object.
    """
    annotations = dict_at(live, "metadata", "annotations")
    hooked = HELM_HOOK in annotations
    leaves = {
        HELM: hooked or _has_helms_mark(annotations),
        # `Prune=confirm` only delays the deletion, so it does not count.
        ARGO: hooked or ARGO_HOOK in annotations or "Prune=false" in listed_in(annotations, ARGO_OPTIONS),
        FLUX: any(str(each.get(key)).lower() == word for key, word in _FLUX_KEEPS for each in _marks(live)),
    }
    return [tool for tool, does in leaves.items() if does]


def survives_pruning(live: Json, tools: list[str]) -> bool:
    heeding = heeded_by(live)
    if not tools and last_applied(live) is not None:
        # Either kubectl applied it, and kubectl ignores these marks, or an Argo CD that tracks by label did.
        return ARGO in heeding and deployers.INSTANCE_LABEL in _marks(live)[0]
    return bool(heeding) and set(tools) <= set(heeding)


def _has_helms_mark_in_release(live: Json, declared: Manifest | None) -> bool:
    """Return whether the object has Helm's keep annotation in the release's own manifest.

    An upgrade looks for the annotation on the live object, but an uninstall looks in that manifest. It is
    stored in a Secret, which is never read. So use the base, or else see which field manager wrote the
    annotation.
    """
    if declared:
        return _has_helms_mark(declared.annotations)
    writers = [e.manager for e in entries_of(live) if e.owns("metadata", "annotations", KEEP_MARKS[HELM][0])]
    return not writers or any(name in HELM_MANAGERS for name in writers)


def survives_its_deployer(key: Key, live: Json, declared: Manifest | None, deployer: Key) -> bool:
    """Return whether the object stays when its deployer is deleted along with what it deploys.

    `declared` is the object as the base has it.
    """
    if deployer.type == deployers.HELM_RELEASE and not _has_helms_mark_in_release(live, declared):
        return HELM_HOOK in dict_at(live, "metadata", "annotations")
    if deployer.type != deployers.APPLICATION:
        return TOOLS[deployer.type] in heeded_by(live)
    # When an Application is deleted, Argo CD obeys other annotations than when it prunes.
    annotations = dict_at(live, "metadata", "annotations")
    marked = _has_helms_mark(annotations) or "Delete=false" in listed_in(annotations, ARGO_OPTIONS)
    return marked or key.type == DEFINITION


def sync_options(application: Json) -> set[str]:
    return {str(option) for option in items(at(application, "spec", "syncPolicy", "syncOptions"))}


class Force(NamedTuple):
    """The force options with which a tool applies an object."""

    # The tool sends the whole manifest instead of a patch, which drops the fields that others have set.
    replaces: bool = False
    # The name of the tool that deletes and recreates the object if the change is refused, or "".
    on_refusal: str = ""

    @property
    def always(self) -> bool:
        """Return whether the tool deletes the object at every full sync, even if nothing has changed."""
        return self.replaces and self.on_refusal == ARGO


def force_on(manifest: Json, live: Json, deployed_by: Iterable[tuple[Key, Json]]) -> Force:
    """Return the force options set on the manifest, the live object or any version of its deployers."""
    marks = [*_marks(manifest), *_marks(live)]
    options = {option for each in marks for option in listed_in(each, ARGO_OPTIONS)}
    flux, helm = any(str(each.get(FLUX_FORCE)).lower() == "enabled" for each in marks), False
    for key, body in deployed_by:
        # Argo CD reads Force only from the object, not from the Application.
        options |= sync_options(body) - {"Force=true"}
        flux |= key.type == deployers.KUSTOMIZATION and at(body, "spec", "force") is True
        helm |= at(body, "spec", "upgrade", "force") is True
    return Force(helm or "Replace=true" in options, ARGO if "Force=true" in options else FLUX * flux)


def runs_each_time(hook: Manifest) -> bool:
    """Return whether the hook may run at every upgrade or sync. Under Argo CD, install hooks do too."""
    return bool(_events(hook) & {*_UPGRADE, *_INSTALL, *_SYNC})


def runs_at_removal(hook: Manifest) -> bool:
    return bool(_events(hook) & {"pre-delete", "post-delete", "PreDelete", "PostDelete"})


def _events(hook: Manifest) -> set[str]:
    return listed_in(hook.annotations, HELM_HOOK) | listed_in(hook.annotations, ARGO_HOOK)


def why_recreated(manifest: Manifest, live: Json, tools: list[str], force: Force, *, refused: bool) -> str:
    """Return why its tool deletes the object though the manifests still have it, or "" if it does not."""
    annotations = manifest.annotations
    events = listed_in(annotations, HELM_HOOK)
    # Argo CD cannot tell an install from an upgrade, and runs the hooks of both.
    at_each = {*_UPGRADE, *(_INSTALL if ARGO in tools else ())}
    if events & at_each:
        return "It is a Helm hook, which is deleted before or after it runs at each upgrade."
    if listed_in(annotations, ARGO_HOOK) & {*_SYNC}:
        return "It is an Argo CD hook, which is deleted and made again at each sync."
    if events and tools != [FLUX] and not survives_pruning(live, tools):
        return "It becomes a hook, so it leaves the release and is deleted."
    # Argo CD updates CRDs and namespaces in place, since deleting one would delete so much else.
    spared = manifest.key.type == DEFINITION or manifest.key.known_kind == kinds.NAMESPACE
    if force.always and not spared:
        return "Under Force=true and Replace=true, Argo CD deletes it and makes it again at every full sync."
    if refused and force.on_refusal:
        return f"The API server refuses the change, so under force {force.on_refusal} deletes it first."
    return ""
