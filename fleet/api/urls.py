from django.urls import include, path, re_path
from rest_framework.routers import SimpleRouter

from fleet.api import docs, errors
from fleet.api.audit import AuditRoutes
from fleet.api.clone_sets import CloneSetRoutes
from fleet.api.clusters import ClusterRoutes
from fleet.api.findings import FindingRoutes
from fleet.api.fleet_protection import FleetProtectionRoutes
from fleet.api.freeze import FreezeRoutes
from fleet.api.me import CallerRoutes
from fleet.api.notices import NoticeRoutes
from fleet.api.plans import PlanRoutes
from fleet.api.protection import LossRoutes, ProtectionRoutes, StandingPurgeRoutes
from fleet.api.quarantine import QuarantineRoutes
from fleet.api.restores import RestoreRoutes
from fleet.api.savings import SavingsRoutes
from fleet.api.standing import StandingRoutes
from fleet.api.workloads import WorkloadRoutes

router = SimpleRouter()
router.register("clusters", ClusterRoutes, "cluster")
router.register("workloads", WorkloadRoutes, "workload")
router.register("clonesets", CloneSetRoutes, "cloneset")
router.register("findings", FindingRoutes, "finding")
router.register("plans", PlanRoutes, "plan")
router.register("quarantine", QuarantineRoutes, "quarantine")
router.register("standing-approvals", StandingRoutes, "standing")
router.register("standing-purges", StandingPurgeRoutes, "purge")
router.register("losses", LossRoutes, "loss")
router.register("routes", NoticeRoutes, "route")
router.register("audit", AuditRoutes, "audit")

freeze = FreezeRoutes.as_view({"get": "retrieve", "post": "create", "delete": "destroy"})
protection = ProtectionRoutes.as_view({"get": "retrieve"})
admission = ProtectionRoutes.as_view({"get": "admission_policies"})
matches = ProtectionRoutes.as_view({"post": "matches"})
scopes = ProtectionRoutes.as_view({"post": "save_scope"})

app_name = "api"
urlpatterns = [
    path("v1/", include(router.urls)),
    path("v1/clusters/<str:name>/protection/", protection, name="protection"),
    path("v1/clusters/<str:name>/protection/admission/", admission, name="protection-admission"),
    path("v1/clusters/<str:name>/protection/matches/", matches, name="protection-matches"),
    path("v1/clusters/<str:name>/protection/scopes/", scopes, name="protection-scopes"),
    path("v1/clusters/<str:name>/restore/", RestoreRoutes.as_view({"post": "create"}), name="restore"),
    path("v1/protection/", FleetProtectionRoutes.as_view({"get": "retrieve"}), name="fleet-protection"),
    path("v1/me/", CallerRoutes.as_view({"get": "retrieve"}), name="me"),
    path("v1/freeze/", freeze, name="freeze"),
    path("v1/savings/", SavingsRoutes.as_view({"get": "retrieve"}), name="savings"),
    path("v1/schema/", docs.OpenApi.as_view(), name="schema"),
    path("docs/", docs.page, name="docs"),
    re_path("^v1/", errors.no_such_route, name="not-found"),
]
