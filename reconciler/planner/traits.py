"""The properties that a remedy or a request declares, so that no other code has to know it by name."""

from dataclasses import dataclass


@dataclass(frozen=True)
class Traits:
    """By default, a tripped breaker stops the action, and a person must approve each plan."""

    # The label on its button. If empty, the label is made from the action's name.
    title: str = ""
    # Whether it may run while the breaker is tripped. Set it for an action that puts something back or does
    # what a person asked of a workload, and so does not rely on anything seeming unused.
    passes_breaker: bool = False
    # Whether it gets a dead node's replicas running. Clean-ups that trip the breaker or use up an hourly cap
    # do not delay such an action.
    recovers_node: bool = False
    # Whether something is down, or about to be lost, until it has run. It starts ahead of queued plans.
    urgent: bool = False
    # Whether a standing approval may cover it, as it loses no data. A rule has at most one such remedy.
    may_stand: bool = False
    # Whether it puts the finding's bytes in quarantine, where they count against the hourly cap.
    quarantines: bool = False
    # Whether it can be undone and is about one PVC. If `surroundings.stands_alone` agrees, it is planned
    # without reading the whole cluster.
    confined: bool = False
    # Whether it affects pods of every namespace, and so needs a role on the whole cluster.
    cluster_wide: bool = False
    # What the approver must vouch for, worded to follow "to attest that". A batch never picks this remedy.
    attestation: str = ""
    # The state of the target, such as "fenced", in which Fleetkeeper proposes this action by itself. The
    # proposal is withdrawn when that state ends.
    proposed_while: str = ""
