"""What a remedy or a request declares of itself, so that nothing else has to know it by name."""

from dataclasses import dataclass


@dataclass(frozen=True)
class Traits:
    """With the defaults, the breaker holds it and a person approves each plan."""

    # Empty takes its name, as a button would say it.
    title: str = ""
    # It puts something back, or does what a person asked of a workload. It rests on nothing seeming gone.
    passes_breaker: bool = False
    # It gets a dead node's replicas running. Leftovers that trip the breaker or fill a cap do not hold it.
    recovers_node: bool = False
    # Something is down, or about to be lost, until it has run. It starts ahead of the plans that queue.
    urgent: bool = False
    # It loses no data, so a standing approval may cover it. A rule has one such remedy at most.
    may_stand: bool = False
    # It puts the finding's bytes in quarantine, where the hourly cap counts them.
    quarantines: bool = False
    # It can be undone and is about one PVC. If that stands alone, only its surroundings are read.
    confined: bool = False
    # It reaches the pods of every namespace, so it takes a role on the whole cluster.
    cluster_wide: bool = False
    # What the approver vouches for, as it follows "to attest that". No batch chooses such a remedy.
    attestation: str = ""
    # Fleetkeeper proposes it by itself while its target is this, and withdraws it afterwards.
    proposed_while: str = ""
