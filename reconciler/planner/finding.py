"""What a rule reports."""

import msgspec

from reconciler.model.meta import Ref


class Remedy(msgspec.Struct, frozen=True):
    name: str
    summary: str
    keeps: str
    loses: str
    destroys_data: bool = False
    # From a file, which may be partial: what the remedy assumes. It then gives no plan.
    unverified: bool = False
    assumes: tuple[str, ...] = ()


class Impact(msgspec.Struct, frozen=True):
    # Where two findings are about the same leftover storage only one has its bytes, so they can be summed.
    bytes: int = 0
    storage_class: str = ""
    blocked_replicas: int = 0
    queue: str = ""
    cpu_millis: int = 0
    memory_bytes: int = 0
    gpus: int = 0
    # Data that is still in use, though its PVC, PV or namespace was deleted. It is no part of `bytes`.
    doomed_bytes: int = 0


class Link(msgspec.Struct, frozen=True):
    """One object in the chain of node, pod, claim, volume and workload."""

    object: Ref
    state: str
    at_fault: bool = False


class Finding(msgspec.Struct, frozen=True):
    """Its identity is (rule, object UID). Its text gives times, not ages, so only facts change it."""

    rule: str
    object: Ref
    summary: str
    evidence: tuple[str, ...]
    remedies: tuple[Remedy, ...] = ()
    # Why a remedy that one might expect is not offered.
    withheld: tuple[str, ...] = ()
    impact: Impact = Impact()
    chain: tuple[Link, ...] = ()
    # The node whose failure this is part of: one dead node is one incident.
    node: str = ""
    # Whose concern it is. For a volume, the namespace of its claim; empty if it has none.
    namespace: str = ""
    # What a person who knows better may choose anyway, with a reason. All of `withheld` are then doubts.
    overridable: tuple[Remedy, ...] = ()
    # For a finding that returns with each update of a workload, the revision that it is about now.
    revision: str = ""
    # No standing approval covers it.
    in_person: bool = False
    # Its sentences about other namespaces, with the names. Only a viewer of the whole cluster is shown them.
    elsewhere: tuple[str, ...] = ()
