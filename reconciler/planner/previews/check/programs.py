"""Finds programs that a change would set to delete data: a Job's command, a janitor, the garbage collector.

No program is analysed. This looks only for plain signs, such as `kubectl delete pvc` in a command, and each
sign gives a doubt.
"""

import re
from collections.abc import Iterator

from msgspec.structs import replace

from reconciler.controllers import pruning
from reconciler.model import kinds
from reconciler.model.commands import commands_of, emptied_claims
from reconciler.model.deployers import DEPLOYERS, RELEASE
from reconciler.model.keys import Key
from reconciler.model.manifest import Manifest, deletion_marks
from reconciler.model.storage import Claim
from reconciler.planner.previews.check import blind_spots
from reconciler.planner.previews.check.cascade import Cascade
from reconciler.planner.previews.check.scene import Scene, blank
from reconciler.planner.previews.check.shapes import ObjectChange
from reconciler.planner.previews.check.stakes import Stake

_STORAGE = re.compile(r"(?<![-\w])(pvcs?|pv|persistentvolume\w*)(?![-\w])")
_NAMESPACE = re.compile(r"\bdelete\s[^;&|\n]{0,200}?(?<![-\w])(ns|namespaces?)\b")
_UNINSTALL = re.compile(r"\bhelm\s[^;&|\n]{0,200}?\b(uninstall|delete)\b")
_SHORT_NAMES = {"StatefulSet": "sts", "CustomResourceDefinition": "crd", "HelmRelease": "hr"}
_JANITOR = re.compile("Clean|Janitor|Deleting|Reaper")


def doubts(scene: Scene, cascade: Cascade) -> Iterator[ObjectChange]:
    """Yield a change with a doubt for each such program.

    Call this after the removals and edits, because it asks the cascade which releases are uninstalled.
    """
    found = [
        *(_command(scene, run) for run in scene.change.destructive_runs if _will_run(scene, cascade, run)),
        *(_marked(scene, each) for each in scene.change.newly_marked),
        *(_janitor(scene, each) for each in scene.change.edited if _is_janitor(each)),
    ]
    return (each for each in found if each.doubts)


def _will_run(scene: Scene, cascade: Cascade, run: Manifest) -> bool:
    key, change = run.key, scene.change
    if key in change.manifests and (run in change.edited or pruning.runs_each_time(run)):
        return True
    if not pruning.runs_at_removal(run):
        return False
    if parent := run.origin.parent:
        return parent in cascade.gone or parent in cascade.uninstalled
    uninstalled = any(each.type in DEPLOYERS for each in (*cascade.gone, *cascade.uninstalled))
    return uninstalled or not change.manifests


def _command(scene: Scene, run: Manifest) -> ObjectChange:
    namespace, commands = run.key.namespace, commands_of(run.body).lower()
    words = set(re.findall(r"[a-z0-9][a-z0-9.-]*", commands))
    change = blank(run.key, "changed", run)
    change = replace(change, doubts=tuple(scene.unread([kinds.CLAIM], namespace)))
    emptied = (scene.snapshot.claims.get((namespace, name)) for name in emptied_claims(run.body))
    stakes = (Stake(claim, despite_retain=True) for claim in emptied if claim)
    change = scene.stakes.doubted(
        change, stakes, "The command in this manifest removes the files of a PVC that it mounts."
    )
    if ("delete" in words and _STORAGE.search(commands)) or _NAMESPACE.search(commands):
        near = [claim for claim in scene.snapshot.all(Claim) if claim.namespace in (namespace, *words)]
        stakes = (Stake(claim) for claim in [claim for claim in near if claim.name in words] or near)
        return scene.stakes.doubted(
            change, stakes, "The command in this manifest deletes PVCs, PVs or a namespace."
        )

    def is_named(key: Key) -> bool:
        if key.type == RELEASE:
            return key.name in words and bool(_UNINSTALL.search(commands))
        by_kind = key.kind.lower() in commands or _SHORT_NAMES.get(key.kind) in words
        return "delete" in words and by_kind and (key.name in words or "--all" in commands)

    stakes = (
        Stake(claim)
        for claim, links in scene.stakes.chains
        if any(link.bond not in ("makes", "contains") and is_named(link.key) for link in links)
    )
    return scene.stakes.doubted(
        change, stakes, "The command in this manifest deletes something that takes PVCs with it."
    )


def _marked(scene: Scene, manifest: Manifest) -> ObjectChange:
    key, change = manifest.key, blank(manifest.key, "changed", manifest)
    live = scene.live(key)
    # An owner that was read exists, so the garbage collector leaves the object alone.
    marks = deletion_marks(manifest.body) - deletion_marks(scene.whole(live) if live else {})
    if not marks - scene.snapshot.by_uid.keys():
        return change
    change = replace(change, doubts=tuple(blind_spots.of_read(scene, manifest)))
    why = (
        "This object gets a janitor's `ttl` or `expires` mark, or an owner that was not found. Either would "
        "get the object deleted."
    )
    return scene.stakes.doubted(change, map(Stake, Cascade(scene).delete([key]).claims), why)


def _is_janitor(manifest: Manifest) -> bool:
    key = manifest.key
    aims = re.search("PersistentVolume|Namespace'", str(manifest.body.get("spec")))
    return bool(key.is_custom and _JANITOR.search(key.kind) and aims)


def _janitor(scene: Scene, policy: Manifest) -> ObjectChange:
    claims = (each for each in scene.snapshot.all(Claim) if policy.key.namespace in ("", each.namespace))
    why = (
        "This seems to be a policy that deletes PVCs or namespaces, and Fleetkeeper cannot tell which ones "
        "it selects."
    )
    return scene.stakes.doubted(blank(policy.key, "changed", policy), map(Stake, claims), why)
