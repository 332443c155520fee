from fleet.models.audit import AuditEntry, AuditHead, AuditMention
from fleet.models.clone_set import CloneSet
from fleet.models.cluster import Cluster, Installation
from fleet.models.deletion_report import DeletionReport
from fleet.models.finding import Finding
from fleet.models.fleet_file import FleetFile
from fleet.models.gate import Breaker, Freeze, NodeCensus
from fleet.models.heartbeat import Heartbeat
from fleet.models.notification import Alert, DatedNotice, Notification, Route, Urgency
from fleet.models.ownership import KnownOwner
from fleet.models.people import Grant, Role, User
from fleet.models.plan import ObjectLock, Plan, StepRecord
from fleet.models.read_state import Health
from fleet.models.rescue import Rescue
from fleet.models.snapshot import ClaimUse, Shard
from fleet.models.standing import (
    Cooldown,
    PurgeNotice,
    SeenInterest,
    StandingApproval,
    StandingAuthority,
    StandingPurge,
)
from fleet.models.token import ApiToken, PasswordThrottle, RefreshToken, SignInLink
from fleet.models.trend import DailyTotal
from fleet.models.unbound_claim import UnboundClaim
from fleet.models.volume import QuarantinedVolume, SavedVolume, TrackedVolume
from fleet.models.volume_end import Loss, Saving, VolumeEnd
from fleet.models.watch import Departure, Watch
from fleet.models.workload import Workload

__all__ = [
    "Alert",
    "ApiToken",
    "AuditEntry",
    "AuditHead",
    "AuditMention",
    "Breaker",
    "ClaimUse",
    "CloneSet",
    "Cluster",
    "Cooldown",
    "DailyTotal",
    "DatedNotice",
    "DeletionReport",
    "Departure",
    "Finding",
    "FleetFile",
    "Freeze",
    "Grant",
    "Health",
    "Heartbeat",
    "Installation",
    "KnownOwner",
    "Loss",
    "NodeCensus",
    "Notification",
    "ObjectLock",
    "PasswordThrottle",
    "Plan",
    "PurgeNotice",
    "QuarantinedVolume",
    "RefreshToken",
    "Rescue",
    "Role",
    "Route",
    "SavedVolume",
    "Saving",
    "SeenInterest",
    "Shard",
    "SignInLink",
    "StandingApproval",
    "StandingAuthority",
    "StandingPurge",
    "StepRecord",
    "TrackedVolume",
    "UnboundClaim",
    "Urgency",
    "User",
    "VolumeEnd",
    "Watch",
    "Workload",
]
