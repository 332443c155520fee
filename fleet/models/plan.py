"""A stored plan: what was proposed, who approved it, and how far it has come."""

from collections.abc import Sequence
from functools import cached_property
from typing import Self

import msgspec
from django.db import models
from django.db.models import Q
from django.utils import timezone

from fleet.models.cluster import Cluster
from fleet.models.leased import Leased
from fleet.models.people import User
from fleet.models.scoped import ClusterObject, Owned, ScopedQuerySet
from reconciler.executor.progress import Progress, StepProgress
from reconciler.model.meta import Ref
from reconciler.planner import catalog, plan
from reconciler.planner.traits import Traits
from reconciler.planner.wording import describe_target


class PlanQuerySet(ScopedQuerySet["Plan"]):
    def waiting(self) -> Self:
        """Return the plans that are in the approvers' queue."""
        return self.undecided().filter(queued=True)

    def undecided(self) -> Self:
        return self.filter(state=Plan.State.PROPOSED, expires_at__gt=timezone.now(), outdated="")

    def scheduled(self) -> Self:
        return self.filter(state=Plan.State.SCHEDULED)

    def active(self) -> Self:
        return self.filter(state__in=Plan.ACTIVE)

    def unfinished(self) -> Self:
        return self.filter(state__in=Plan.UNFINISHED)

    def on(self, cluster: Cluster) -> Self:
        """Return the plans on this cluster, under any name that it is registered with."""
        return self.filter(Q(cluster=cluster) | Q(identity=cluster.identity))

    def light(self) -> Self:
        """Defer the large columns, for lists. A plan on a large workload has megabytes of steps."""
        return self.defer("content", "saved_progress", "destroyed_classes")

    def with_grounds(self, ids: Sequence[int]) -> dict[int, "Plan"]:
        """Return these plans by id, with the related rows that the gate checks."""
        if len(ids) == 1:
            return self.select_related("cluster").in_bulk(ids)
        # The plans of a batch have one cluster and one approver, which a join would decode for each.
        plans: dict[int, Plan] = self.prefetch_related("cluster", "finding", "approved_by__grants").in_bulk(
            ids
        )
        for each in plans.values():
            if each.finding:
                each.finding.cluster = each.cluster
        return plans

    def with_titles(self) -> Self:
        """Load the content of plans on PVs alone, so that a `light` list's titles need no more queries."""
        on_volume = models.When(kind="PersistentVolume", then="content")
        return self.annotate(title_content=models.Case(on_volume, output_field=models.JSONField()))


class Plan(ClusterObject, Owned, Leased):
    """A plan. Its object columns name the request's target.

    `namespace` is empty if the plan reaches beyond one, so seeing it needs a role on the whole cluster.
    """

    class State(models.TextChoices):
        PROPOSED = "proposed"
        SCHEDULED = "scheduled"
        APPROVED = "approved"
        APPLYING = "applying"
        SUCCEEDED = "succeeded"
        FAILED = "failed"
        STALE = "stale"
        REJECTED = "rejected"
        EXPIRED = "expired"
        CANCELLED = "cancelled"

    ACTIVE = (State.APPROVED, State.APPLYING)
    UNFINISHED = (State.PROPOSED, State.SCHEDULED, *ACTIVE)
    # The plans that a person said no to, which keep standing approvals away from their objects. An objection
    # to a scheduled plan that has already started ends it as cancelled, not rejected.
    DECLINED = Q(state=State.REJECTED) | Q(state=State.CANCELLED, due_at__isnull=False) & ~Q(stop_reason="")
    # The stopped plans on a PV, which keep standing purges away from that PV.
    SPARING = Q(kind="PersistentVolume", state__in=(State.REJECTED, State.CANCELLED, State.FAILED))

    target_namespace = models.CharField(max_length=63, blank=True)
    # The cluster's identity when the plan was made. The plan never runs against another cluster.
    identity = models.CharField(max_length=64, blank=True)
    finding = models.ForeignKey("Finding", models.SET_NULL, null=True, blank=True, related_name="plans")
    # The number of the read that began the run of reads in which the finding was confirmed at approval.
    confirmed_run = models.BigIntegerField(null=True, blank=True)
    rule = models.CharField(max_length=40, blank=True)
    # The remedy's name, or the request's action: scale, restore, purge and so on.
    action = models.CharField(max_length=40)
    summary = models.TextField()
    # The version of `content` and `saved_progress`.
    format = models.PositiveSmallIntegerField(default=1)
    content = models.JSONField()
    digest = models.CharField(max_length=64)
    # The name that the approver must type, if any.
    confirmation = models.CharField(max_length=253, blank=True)
    destroys_data = models.BooleanField(default=False)

    # What the hourly caps count.
    object_count = models.PositiveIntegerField(default=0)
    bytes = models.BigIntegerField(default=0)
    # What the plan frees. These count as reclaimed once it has succeeded.
    freed_bytes = models.BigIntegerField(default=0)
    quarantined_bytes = models.BigIntegerField(default=0)
    storage_class = models.CharField(max_length=253, blank=True)
    # By UID, the storage class of each PV that it destroys or removes.
    destroyed_classes = models.JSONField(default=dict, blank=True)
    unblocked_replicas = models.PositiveIntegerField(default=0)
    # By their controller's UID, the replicas that it should unblock. Each counts once it is seen to run.
    awaited_replicas = models.JSONField(default=dict, blank=True)
    cpu_millis = models.BigIntegerField(default=0)
    memory_bytes = models.BigIntegerField(default=0)
    gpus = models.BigIntegerField(default=0)

    state = models.CharField(max_length=12, choices=State, default=State.PROPOSED)
    # False while the plan is only a preview for the person who asked for it.
    queued = models.BooleanField(default=True)
    # Why a read shows that the plan can no longer work. It then leaves the queue, and would end as stale.
    outdated = models.TextField(blank=True, default="")
    # The executor's progress. Its steps are empty placeholders, which the plan's StepRecords fill in.
    saved_progress = models.JSONField(default=dict, blank=True)
    # Why it ended as it did, or what it waits for.
    message = models.TextField(blank=True)
    # Whether any write may have reached the cluster.
    wrote = models.BooleanField(default=False)
    # Set by a cancel or a freeze. The worker sees it between steps.
    stop_reason = models.TextField(blank=True)

    # None where Fleetkeeper proposed it by itself.
    requested_by = models.ForeignKey(User, models.PROTECT, null=True, blank=True, related_name="+")
    approved_by = models.ForeignKey(User, models.PROTECT, null=True, blank=True, related_name="+")
    standing = models.ForeignKey(
        "StandingAuthority", models.SET_NULL, null=True, blank=True, related_name="plans"
    )
    # Whether a standing authority approved it. This stays when the authority is removed.
    unattended = models.BooleanField(default=False)
    created_at = models.DateTimeField(default=timezone.now)
    # When the proposal expires or, after approval, by when the plan must have started.
    expires_at = models.DateTimeField()
    approved_at = models.DateTimeField(null=True, blank=True)
    # For a clean-up that was approved for a date.
    due_at = models.DateTimeField(null=True, blank=True)
    # When the notice of that date last reached a destination.
    told_at = models.DateTimeField(null=True, blank=True)
    started_at = models.DateTimeField(null=True, blank=True)
    finished_at = models.DateTimeField(null=True, blank=True)

    # When a worker is next needed.
    wake_at = models.DateTimeField(null=True, blank=True)
    # How many turns in a row a worker began and did not finish. See services/loop/applying.py.
    broken_turns = models.PositiveSmallIntegerField(default=0)
    unreachable_since = models.DateTimeField(null=True, blank=True)

    objects = PlanQuerySet.as_manager()

    class Meta:
        indexes = [
            models.Index(fields=["state", "expires_at"], name="plan_by_state"),
            models.Index(fields=["identity", "finished_at"], name="plan_by_finish"),
            # The totals of what a period's plans freed are answered from this index alone.
            models.Index(
                fields=[
                    *("state", "finished_at", "cluster", "namespace", "owner"),
                    *("unblocked_replicas", "cpu_millis", "memory_bytes", "gpus"),
                ],
                name="plan_totals",
            ),
            models.Index(fields=["uid"], name="plan_by_object"),
        ]

    def __str__(self) -> str:
        return f"plan {self.pk}"

    @property
    def ref(self) -> Ref:
        return Ref(self.kind, self.target_namespace, self.name, self.uid, self.api_version)

    @cached_property
    def detail(self) -> plan.Plan:
        return msgspec.convert(self.content, plan.Plan)

    @property
    def title(self) -> str:
        """The plan's title. For a plan on a PV this loads `content`, unless `with_titles` has."""
        if self.kind != "PersistentVolume":
            return f"{self.traits.title}: {self.name}"
        loaded = getattr(self, "title_content", None)
        detail = msgspec.convert(loaded, plan.Plan) if loaded else self.detail
        return f"{self.traits.title}: {describe_target(detail)}"

    @property
    def namespaces(self) -> tuple[str, ...]:
        """The namespaces in which a role is needed to propose or approve. A restore into another has two."""
        into = (
            self.content["request"].get("namespace") if (self.rule, self.action) == ("", "restore") else None
        )
        return (self.namespace, into) if into else (self.namespace,)

    @property
    def traits(self) -> Traits:
        return catalog.traits_of(self.rule, self.action)

    @property
    def progress(self) -> Progress:
        progress = msgspec.convert(self.saved_progress, Progress)
        if progress.steps:
            for index, record in self.step_records.values_list("index", "record"):
                progress.steps[index] = msgspec.json.decode(record, type=StepProgress)
        return progress

    @property
    def active(self) -> bool:
        return self.state in self.ACTIVE

    @property
    def shown_state(self) -> str:
        if self.state != self.State.PROPOSED:
            return self.state
        return "outdated" if self.outdated else self.state if self.queued else "preview"

    @property
    def standing_approval_id(self) -> int | None:
        """The API's `standing`: the id of the approving standing approval, or None for a purge."""
        return None if self.action == "purge" else self.standing_id

    @property
    def override(self) -> str:
        """The reason that the proposer gave for overriding the finding's doubts, or an empty string."""
        return str(self.content["request"].get("override", ""))

    @property
    def read_since_its_end(self) -> bool:
        last_read = self.cluster.last_read_at
        return bool(self.finished_at and last_read and last_read > self.finished_at)

    @property
    def finished(self) -> bool:
        return self.state not in self.UNFINISHED

    @property
    def is_due(self) -> bool:
        return self.due_at is not None and self.due_at <= timezone.now()


class StepRecord(models.Model):
    """One step's progress. Each has its own row, so that saving costs the same however long the plan is."""

    plan = models.ForeignKey(Plan, models.CASCADE, related_name="step_records", db_index=False)
    index = models.PositiveIntegerField()
    record = models.TextField()

    class Meta:
        constraints = [models.UniqueConstraint(fields=["plan", "index"], name="one_record_per_step")]

    def __str__(self) -> str:
        return f"step {self.index + 1} of plan {self.plan_id}"


class ObjectLock(models.Model):
    """An object that an approved plan will act on. `held` is True from the plan's start to its end.

    The key is the cluster's identity and not its row, so two registrations of a cluster share their locks.
    """

    plan = models.ForeignKey(Plan, models.CASCADE, related_name="locks")
    identity = models.CharField(max_length=64)
    uid = models.CharField(max_length=64, db_index=True)
    label = models.TextField()
    held = models.BooleanField(default=False)

    class Meta:
        constraints = [
            models.UniqueConstraint(
                fields=["identity", "uid"], condition=Q(held=True), name="one_plan_per_object"
            )
        ]

    def __str__(self) -> str:
        return self.label
