from fleet.models.audit import AuditEntry
from fleet.models.cluster import Cluster
from fleet.models.finding import Finding
from fleet.models.people import Grant, Role, User
from fleet.models.plan import Plan
from fleet.models.quarantine import QuarantinedVolume
from fleet.models.workload import Workload

__all__ = [
    "AuditEntry",
    "Cluster",
    "Finding",
    "Grant",
    "Plan",
    "QuarantinedVolume",
    "Role",
    "User",
    "Workload",
]
