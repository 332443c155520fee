"""Defines a finding, which is what one rule reports about one object, and its remedies."""

import msgspec

from reconciler.model.meta import Ref


class Remedy(msgspec.Struct, frozen=True):
    name: str
    summary: str
    keeps: str
    loses: str
    destroys_data: bool = False
    # Set if the finding comes from a file, which may be partial. The remedy then lists what it assumes, and
    # cannot become a plan.
    unverified: bool = False
    assumes: tuple[str, ...] = ()


class Impact(msgspec.Struct, frozen=True):
    # If two findings are about the same leftover storage, only one has its bytes, so they can be summed.
    bytes: int = 0
    storage_class: str = ""
    blocked_replicas: int = 0
    queue: str = ""
    cpu_millis: int = 0
    memory_bytes: int = 0
    gpus: int = 0
    # Data that is still in use although its PVC, PV or namespace was deleted. It is not part of `bytes`.
    doomed_bytes: int = 0


class Link(msgspec.Struct, frozen=True):
    """One object in a finding's chain of node, pod, PVC, PV and workload."""

    object: Ref
    state: str
    at_fault: bool = False


class Finding(msgspec.Struct, frozen=True):
    """One problem with one object. A finding is identified by its rule and its object's UID.

    Its text gives times and not ages, so that the text changes only when the facts do.
    """

    rule: str
    object: Ref
    summary: str
    evidence: tuple[str, ...]
    remedies: tuple[Remedy, ...] = ()
    # Why a remedy that one might expect is not offered.
    withheld: tuple[str, ...] = ()
    impact: Impact = Impact()
    chain: tuple[Link, ...] = ()
    # The node whose failure caused this finding. All findings of one dead node form one incident.
    node: str = ""
    # The namespace that the finding belongs to. For a PV, that of its PVC, or empty if it has none.
    namespace: str = ""
    # The remedies that a person may choose anyway, giving a reason. If there are any, every sentence of
    # `withheld` is a doubt that the person overrides.
    overridable: tuple[Remedy, ...] = ()
    # For a finding that returns with each update of a workload, the revision that it is about now.
    revision: str = ""
    # If set, a person must approve the remedy: no standing approval covers it.
    in_person: bool = False
    # The sentences about other namespaces, with their names. Only a viewer of the whole cluster sees them.
    elsewhere: tuple[str, ...] = ()
