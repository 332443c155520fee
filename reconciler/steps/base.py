"""The base of every step.

All of a step's fields are part of the plan's digest, so none may contain a time or a resourceVersion.
"""

from abc import abstractmethod
from collections.abc import Sequence
from typing import ClassVar, NamedTuple

import msgspec

from reconciler.model.meta import Ref
from reconciler.model.permission import Permission
from reconciler.model.snapshot import Snapshot
from reconciler.model.workload import Workload


class Disturbance(NamedTuple):
    """The direct results of a change. `planner/retention.py` works out what may follow from them."""

    # Objects that the change removes, or may cause to be removed.
    removes: Sequence[Ref] = ()
    # Pods and workloads that are waiting, and that the change may allow to proceed.
    unblocks: Sequence[Ref] = ()
    # Workloads that the change edits, as they will be afterwards.
    changes: Sequence[Workload] = ()


def collecting(snapshot: Snapshot, owner: Ref) -> Disturbance:
    """Return what deleting an object disturbs, if no controller waits for that object.

    That is only what the object owns, in any namespace, since the garbage collector deletes that too.
    """
    owned = (*snapshot.dependents(owner.uid), *snapshot.claims_owned_by(owner.uid))
    return Disturbance(removes=[each.ref for each in owned])


class BaseStep(msgspec.Struct, frozen=True, kw_only=True, tag_field="action", omit_defaults=True):
    target: Ref
    # If set, a fresh read just before the write must show that the finding still offers this remedy. Set it
    # only on a step that runs before the plan's own writes have changed the finding.
    recheck: bool = False
    # If set, this step is only safe together with the one before, so no cancel or freeze comes between them.
    joined: bool = False

    # The permissions that the step needs, besides reading its objects.
    needs: ClassVar[tuple[Permission, ...]] = ()
    # Whether the step waits until its target's controller has deleted everything that it is going to.
    settles: ClassVar[bool] = False

    @abstractmethod
    def describe(self) -> str:
        """Return the step as an imperative sentence, for pages, the API and the audit log."""

    @abstractmethod
    def commands(self) -> list[str]:
        """Return equivalent kubectl commands for the approver to read. They lack the step's safety checks."""

    @abstractmethod
    def disturbs(self, snapshot: Snapshot) -> Disturbance:
        """Return what the step removes, unblocks or changes.

        There is no default, so that a new step cannot be overlooked when deciding which PVs to retain.
        """
