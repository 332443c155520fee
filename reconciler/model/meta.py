"""The fields that every object has.

The structs mirror the API's JSON, so a reply decodes straight into them.
"""

from datetime import datetime
from typing import Annotated

import msgspec

# A time with no zone cannot be compared with now, so it does not decode.
Timestamp = Annotated[datetime, msgspec.Meta(tz=True)]


def plausible(moment: datetime | None) -> datetime | None:
    """Return the time, or None if it is so extreme that adding to it or changing its zone could overflow."""
    return moment if moment and 1900 < moment.year < 9000 else None


class Wire(msgspec.Struct, frozen=True, rename="camel", gc=False, omit_defaults=True):
    """The base of structs that mirror the API's JSON ("the wire"). Undeclared fields are never kept."""


class Ref(msgspec.Struct, frozen=True, order=True):
    """A reference to one exact object. The UID distinguishes it from a later object of the same name."""

    kind: str
    namespace: str
    name: str
    uid: str
    api_version: str = "v1"

    @property
    def group(self) -> str:
        return group_of(self.api_version)

    def __str__(self) -> str:
        return f"{self.kind} {self.namespace}/{self.name}" if self.namespace else f"{self.kind} {self.name}"


def group_of(api_version: str) -> str:
    return api_version.rpartition("/")[0]


class Owner(Wire, frozen=True):
    api_version: str = ""
    kind: str = ""
    name: str = ""
    uid: str = ""
    controller: bool = False


class Condition(Wire, frozen=True):
    type: str = ""
    status: str = ""
    reason: str = ""
    last_transition_time: Timestamp | None = None


# These hold a copy of the whole manifest, environment values included.
MANIFEST_COPIES = frozenset(
    {
        "kubectl.kubernetes.io/last-applied-configuration",
        "kapp.k14s.io/original",
        "objectset.rio.cattle.io/applied",
        "banzaicloud.com/last-applied",
    }
)


class Meta(Wire, frozen=True):
    name: str = ""
    namespace: str = ""
    uid: str = ""
    resource_version: str = ""
    generation: int = 0
    creation_timestamp: Timestamp | None = None
    deletion_timestamp: Timestamp | None = None
    labels: dict[str, str] = {}
    annotations: dict[str, str] = {}
    owner_references: tuple[Owner, ...] = ()
    finalizers: tuple[str, ...] = ()

    def __post_init__(self) -> None:
        if not MANIFEST_COPIES.isdisjoint(self.annotations):
            for key in MANIFEST_COPIES:
                self.annotations.pop(key, None)


class Object(Wire, frozen=True):
    metadata: Meta

    @property
    def ref(self) -> Ref:
        raise NotImplementedError

    def ref_as(self, api_version: str, kind: str) -> Ref:
        return Ref(kind, self.metadata.namespace, self.metadata.name, self.metadata.uid, api_version)

    @property
    def name(self) -> str:
        return self.metadata.name

    @property
    def namespace(self) -> str:
        return self.metadata.namespace

    @property
    def uid(self) -> str:
        return self.metadata.uid

    @property
    def deleting(self) -> bool:
        return self.metadata.deletion_timestamp is not None

    @property
    def controller(self) -> Owner | None:
        for owner in self.metadata.owner_references:
            if owner.controller:
                return owner
        return None

    def owned_by(self, uid: str) -> bool:
        return any(owner.uid == uid for owner in self.metadata.owner_references)

    def age_seconds(self, now: datetime) -> float:
        """Return the object's age. An unknown age counts as zero, so that the object is left alone."""
        created = self.metadata.creation_timestamp
        return (now - created).total_seconds() if created else 0.0


class Requirement(Wire, frozen=True):
    key: str = ""
    operator: str = ""
    values: tuple[str, ...] = ()

    def matches(self, labels: dict[str, str]) -> bool:
        value = labels.get(self.key)
        match self.operator:
            case "In":
                return value in self.values
            case "NotIn":
                return value not in self.values
            case "Exists":
                return value is not None
            case "DoesNotExist":
                return value is None
            case "Gt" | "Lt":
                try:
                    difference = int(labels[self.key]) - int(self.values[0])
                except (KeyError, IndexError, ValueError):
                    return False
                return difference > 0 if self.operator == "Gt" else difference < 0
        return False


class Selector(Wire, frozen=True):
    match_labels: dict[str, str] = {}
    match_expressions: tuple[Requirement, ...] = ()

    def matches(self, labels: dict[str, str]) -> bool:
        return self.match_labels.items() <= labels.items() and all(
            requirement.matches(labels) for requirement in self.match_expressions
        )
