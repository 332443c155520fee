"""The handler that deletes a PodGroup.

No precondition stops a pod from joining the group during the deletion, and nothing would recreate the group
for that pod. So the handler saves the manifest, lists the pods again afterwards, and recreates the group if
one has joined.
"""

from reconciler import steps
from reconciler.executor.client import with_owners
from reconciler.executor.handler import Handler, Remembers
from reconciler.executor.manifests import Manifest, remakeable
from reconciler.executor.progress import Memo
from reconciler.executor.signals import Blocked, Waiting
from reconciler.model.pod import Pod
from reconciler.model.podgroup import PodGroup, groups_joined_by

# Volcano's cache may show the group for a moment after it has gone, and annotate a new pod with it.
SETTLE_SECONDS = 3


class _Deleted(Memo):
    manifest: Manifest = {}
    # When it was first seen to be gone, in seconds since the epoch.
    gone: float = 0


class DeletePodGroup(Handler[steps.DeletePodGroup]):
    memo = Remembers(_Deleted)

    def observe(self) -> str | None:
        live = self.client.get(self.step.target, PodGroup)
        if live is not None and not live.object.deleting:
            return None
        if live is not None:
            raise Waiting(f"The PodGroup waits on finalizers: {', '.join(live.object.metadata.finalizers)}.")
        if not self.record.wrote:
            return "The group is gone."
        self.memo.gone = self.memo.gone or self.context.clock().timestamp()
        settled = self.context.clock().timestamp() - self.memo.gone >= SETTLE_SECONDS
        if members := self._members():
            raise Blocked(f"{members[0].ref} joined the group just as it was deleted.")
        if not settled:
            raise Waiting("The group is gone. Watching for a pod that joined at the last moment.")
        return "The group is gone, and no pod names it."

    def act(self) -> None:
        live = self.require(self.step.target, PodGroup)
        self.require_unmarked(live.object)
        if members := self._members():
            raise Blocked(f"{members[0].ref} has joined {self.step.target}.")
        self.memo.manifest = remakeable(live.manifest)
        # Whatever names the group as its owner is not part of the plan, and must not go with it.
        self.client.delete(live, propagationPolicy="Orphan")

    def put_back(self) -> str | None:
        if not self.record.wrote or self.record.state == "done":
            return None
        live = self.client.named(self.step.target, PodGroup)
        if live is None:
            manifest = self.memo.manifest
            with_owners(
                manifest["metadata"].get("ownerReferences", []),
                lambda owners: self.client.create(
                    manifest | {"metadata": manifest["metadata"] | {"ownerReferences": owners}}
                ),
            )
        elif live.object.uid == self.step.target.uid:
            return None
        return f"{self.step.target} has been made again."

    def _members(self) -> list[Pod]:
        target = self.step.target
        key = (target.group, target.namespace, target.name)
        return [p for p in self.pods_in(target.namespace) if not p.finished and key in groups_joined_by(p)]
