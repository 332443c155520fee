"""Filters, search and order for every list. Pages, exports and the API share them."""

from datetime import UTC, date, datetime, time
from typing import Any

import django_filters as filters
from django import forms
from django.core.validators import RegexValidator
from django.db.models import F, Q

from fleet import search_index
from fleet.filter_fields import (
    ClusterLabels,
    ClusterName,
    ClusterSearch,
    Day,
    Id,
    Namespace,
    Rows,
    Search,
    Sort,
    Text,
    YesNo,
)
from fleet.models import (
    AuditEntry,
    CloneSet,
    Cluster,
    Finding,
    Health,
    Loss,
    Plan,
    QuarantinedVolume,
    TrackedVolume,
    UnboundClaim,
    User,
    Workload,
)
from fleet.models.finding import URGENCY
from fleet.services.core import audit_history
from fleet.services.reports import safety, shares, trends
from reconciler.planner.catalog import RULES, rules_in
from reconciler.planner.rule import Category


def _choices(*names: str) -> list[tuple[str, str]]:
    return [(name, name.capitalize()) for name in names]


def _unread_clusters() -> Q:
    clusters = Cluster.objects.defer("encrypted_kubeconfig", "counts")
    return Q(pk__in=[each.pk for each in clusters if each.health not in (Health.OK, Health.UPLOADED)])


class ClusterFilter(filters.FilterSet):  # type: ignore[misc]
    q = ClusterSearch("name", "server")
    label = ClusterLabels("pk")
    allow_writes = YesNo("Writes allowed", Q(allow_writes=True))
    unread = YesNo("No recent, complete read", _unread_clusters)
    sort = Sort(("name",), name="name", last_read="last_read_at")

    class Meta:
        model = Cluster
        fields: list[str] = []


class _ObjectFilter(filters.FilterSet):  # type: ignore[misc]
    cluster = ClusterName()
    label = ClusterLabels()
    namespace = Namespace()


class OwnedFilter(_ObjectFilter):
    owner = Text(label="Owner")
    owned = YesNo("Has an owner", ~Q(owner=""))


class FindingFilter(OwnedFilter):
    q = Search(*search_index.COLUMNS["fleet_finding"])
    rule = filters.ChoiceFilter(
        choices=lambda: sorted(
            ((name, rule.title) for name, rule in RULES.items()), key=lambda each: each[1]
        ),
        empty_label="Any rule",
    )
    status = filters.ChoiceFilter(
        choices=_choices("open", "snoozed", "dismissed", "resolved", "all"),
        method="by_status",
        label="Status",
        empty_label=None,
        help_text="Open by default.",
    )
    fixable = YesNo("Has a remedy", Q(fixable=True))
    blocking = YesNo("Blocks replicas", Q(blocked_replicas__gt=0))
    doomed = YesNo("Deleted, but still in use", Q(doomed_bytes__gt=0))
    leftover = YesNo("Leftover storage", lambda: Q(rule__in=rules_in(Category.LEFTOVER), doomed_bytes=0))
    quota = YesNo("Uses queue quota", lambda: Q(rule__in=rules_in(Category.QUOTA)))
    node = Text(label="Node")
    queue = Text(label="Queue")
    storage_class = Text(label="Storage class")
    sort = Sort(
        URGENCY,
        name="name",
        rule="rule",
        owner="owner",
        cluster="cluster__name",
        bytes="bytes",
        blocked="blocked_replicas",
        first_seen="first_seen",
    )

    class Meta:
        model = Finding
        fields: list[str] = []

    def filter_queryset(self, rows: Rows) -> Rows:
        if not self.form.cleaned_data.get("status"):
            rows = self.by_status(rows, "status", "open")
        return super().filter_queryset(rows)  # type: ignore[no-any-return]

    def by_status(self, rows: Any, _name: str, status: str) -> Any:
        """Filter by status. Each status is the name of a method of the queryset."""
        return getattr(rows, status)()


class WorkloadFilter(_ObjectFilter):
    q = Search("name", "namespace")
    kind = Text(lookup_expr="iexact", label="Kind")
    name = Text(label="Name")
    short = YesNo("Short of replicas", Q(ready_replicas__lt=F("replicas")))
    # CloneSets first: they sort ahead of the other kinds that can be scaled.
    sort = Sort(
        ("kind", "name", "pk"),
        name="name",
        kind="kind",
        cluster="cluster__name",
        replicas="replicas",
        ready="ready_replicas",
    )

    class Meta:
        model = Workload
        fields: list[str] = []


class CloneSetFilter(_ObjectFilter):
    q = Search("name", "namespace")
    name = Text(label="Name")
    loses_pvcs = YesNo("Can lose PVCs", Q(next_update__in=CloneSet.LOSING))
    next_update = filters.ChoiceFilter(choices=CloneSet.NextUpdate.choices, empty_label="Any")
    update_strategy = filters.ChoiceFilter(choices=CloneSet.Strategy.choices, empty_label="Any")
    reuses_claims = YesNo("Reuses PVCs", Q(reuses_claims=True))
    paused = YesNo("Paused", Q(paused=True))
    updating = YesNo("Has pods on an old revision", Q(updated_replicas__lt=F("replicas")))
    short = YesNo("Short of replicas", Q(ready_replicas__lt=F("replicas")))
    sort = Sort(
        (F("bytes_at_risk").desc(nulls_first=True), "name", "pk"),
        name="name",
        cluster="cluster__name",
        replicas="replicas",
        ready="ready_replicas",
        strategy="update_strategy",
        at_risk="bytes_at_risk",
    )

    class Meta:
        model = CloneSet
        fields: list[str] = []


class ClaimFilter(OwnedFilter):
    """Filters PVCs, through the rows of the PVs that they are or last were bound to."""

    q = Search("claim_name", "name", "namespace", "workload")
    cover = filters.ChoiceFilter(
        label="Protection",
        choices=[("protected", "Protected"), ("retained", "On Retain"), ("exposed", "Not protected")],
        method="by_cover",
        empty_label="Any",
    )
    storage_class = Text(label="Storage class")
    sort = Sort(("-bytes", "pk"), claim="claim_name", cluster="cluster__name", bytes="bytes")

    class Meta:
        model = TrackedVolume
        fields: list[str] = []

    def by_cover(self, rows: Rows, _name: str, part: str) -> Rows:
        return rows.filter(cover__in=shares.PARTS[part])


class UnboundClaimFilter(_ObjectFilter):
    q = Search("name", "namespace")
    storage_class = Text(label="Storage class")

    class Meta:
        model = UnboundClaim
        fields: list[str] = []


class PlanFilter(OwnedFilter):
    q = Search("name", "namespace", "summary")
    state = filters.ChoiceFilter(choices=Plan.State.choices, method="by_state", empty_label="Any state")
    action = Text(label="Action")
    finding = Id("finding_id", label="Finding")
    sort = Sort(("-pk",), created="pk", name="name", state="state", cluster="cluster__name")

    class Meta:
        model = Plan
        fields: list[str] = []

    def by_state(self, rows: Any, _name: str, state: str) -> Any:
        """Filter by state. `proposed` gives only the plans in the approvers' queue."""
        return rows.waiting() if state == Plan.State.PROPOSED else rows.filter(state=state)


class QuarantineFilter(OwnedFilter):
    q = Search("name", "claim_name", "namespace")
    storage_class = Text(label="Storage class")
    node_gone = YesNo("Its node is gone", Q(node_gone=True))
    deletion = Text(label="Deletion")
    swapped_out = YesNo("Swapped out by a restore", ~Q(swapped_out_by=""))
    sort = Sort(
        ("-quarantined_at", "-pk"),
        claim="claim_name",
        owner="owner",
        cluster="cluster__name",
        bytes="bytes",
        quarantined="quarantined_at",
    )

    class Meta:
        model = QuarantinedVolume
        fields: list[str] = []


class LossFilter(OwnedFilter):
    q = Search("volume", "claim_name", "namespace", "workload")
    storage_class = Text(label="Storage class")
    sort = Sort(
        ("-noticed_at", "-pk"),
        claim="claim_name",
        cluster="cluster_name",
        bytes="bytes",
        noticed="noticed_at",
    )

    class Meta:
        model = Loss
        fields: list[str] = []


class ProtectionFilter(OwnedFilter):
    """Filters each kind of row that the protection report adds up."""

    q = Search("claim_name", "namespace", "workload")
    storage_class = Text(label="Storage class")

    def rows_for(self, user: User) -> safety.Rows:
        # A dump that is asked for by name is shown, even where its live cluster has been read.
        return safety.rows_for(user, self.filter_queryset, of_fleet=not self.form.cleaned_data["cluster"])

    def clusters(self, among: list[Cluster]) -> list[Cluster]:
        chosen = self.form.cleaned_data
        labelled = set(ClusterLabels("pk").filter(Cluster.objects.all(), chosen["label"]).values_list("pk"))
        return [each for each in among if chosen["cluster"] in ("", each.name) and (each.pk,) in labelled]

    def days_for(self, user: User) -> list[trends.Day]:
        """Return the daily totals, or none if a filter other than cluster, label or namespace is used."""
        used = {name for name, value in self.form.cleaned_data.items() if value not in (None, "")}
        kept = used <= set(_ObjectFilter.base_filters)
        return trends.daily(user, safety.DAYS, narrow=self.filter_queryset) if kept else []


class SavingsFilter(OwnedFilter):
    """Filters each kind of row that the savings report adds up. The report applies the period itself."""

    storage_class = Text(label="Storage class")
    since = Day(method="unchanged", label="From")
    until = Day(method="unchanged", label="To")

    def unchanged(self, rows: Rows, _name: str, _day: date) -> Rows:
        return rows


class AuditFilter(filters.FilterSet):  # type: ignore[misc]
    q = Search(*search_index.COLUMNS["fleet_auditentry"])
    object = Text(
        method="by_object",
        label="Object",
        help_text="The whole history of one object, as NAMESPACE/NAME or NAME.",
        validators=[
            RegexValidator(r"\A([^\s/]+/)?[^\s/]+\Z", "Write NAMESPACE/NAME or NAME, without a kind.")
        ],
        widget=forms.TextInput({"placeholder": "shop/data-db-0"}),
    )
    cluster = Text("cluster_name", label="Cluster")
    label = ClusterLabels()
    namespace = Namespace()
    actor = Text(label="Who")
    action = Text(label="Action")
    id = Id(label="Entry")
    plan = Id("plan_id", label="Plan")
    since = Day(method="by_day", label="From", help_text="The first day, in UTC.")
    until = Day(method="by_day", label="To", help_text="The last day, in UTC.")
    sort = Sort(("-pk",), at="pk")

    class Meta:
        model = AuditEntry
        fields: list[str] = []

    def by_object(self, rows: Rows, _name: str, given: str) -> Rows:
        return audit_history.of_object(rows, given)

    def by_day(self, rows: Rows, name: str, day: date) -> Rows:
        if name == "since":
            return rows.filter(at__gte=datetime.combine(day, time.min, UTC))
        return rows.filter(at__lte=datetime.combine(day, time.max, UTC))
