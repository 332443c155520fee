"""What every step has. Its fields are all in the digest, so they hold no times and no resourceVersions."""

from abc import abstractmethod
from collections.abc import Sequence
from typing import ClassVar, NamedTuple

import msgspec

from reconciler.model.meta import Ref
from reconciler.model.permission import Permission
from reconciler.model.snapshot import Snapshot
from reconciler.model.workload import Workload


class Disturbance(NamedTuple):
    """What a change does at first hand. The retention pass works out what may follow from it."""

    # Objects that it removes, or may cost.
    removes: Sequence[Ref] = ()
    # Pods and workloads that it may let go on.
    unblocks: Sequence[Ref] = ()
    # Workloads, as it leaves them.
    changes: Sequence[Workload] = ()


def collecting(snapshot: Snapshot, owner: Ref) -> Disturbance:
    """For an object that no controller waits for: only what it owns goes with it, in whatever namespace."""
    owned = (*snapshot.dependents(owner.uid), *snapshot.claims_owned_by(owner.uid))
    return Disturbance(removes=[each.ref for each in owned])


class BaseStep(msgspec.Struct, frozen=True, kw_only=True, tag_field="action", omit_defaults=True):
    target: Ref
    # Just before the write, a fresh read must show that the finding still offers this remedy. Only for
    # a step that comes before the plan's own writes have changed the finding.
    recheck: bool = False
    # Only safe together with the step before it: no cancel or freeze comes between them.
    joined: bool = False

    # Besides reading its objects.
    needs: ClassVar[tuple[Permission, ...]] = ()
    # Whether it waits until its target's controller has deleted all that it is going to.
    settles: ClassVar[bool] = False

    @abstractmethod
    def describe(self) -> str:
        """As an order, for pages, the API and the audit log."""

    @abstractmethod
    def commands(self) -> list[str]:
        """The kubectl commands that do the same, for the approver to read. They lack its guards."""

    @abstractmethod
    def disturbs(self, snapshot: Snapshot) -> Disturbance:
        """It has no default, so that no new step can be left out of the retention pass."""
