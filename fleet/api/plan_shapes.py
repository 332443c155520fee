"""Serializes plans for the API."""

from datetime import datetime
from typing import Any, get_args

import msgspec
from drf_spectacular.utils import extend_schema_field
from rest_framework import serializers
from rest_framework.response import Response

from fleet.api.base import ObjectRow, Routes, Struct
from fleet.api.schema import Codes, schema_of
from fleet.models import Plan
from fleet.services.approvals import gate
from fleet.services.plans import tidying
from reconciler.executor.progress import Comparison, StepProgress
from reconciler.model.meta import Ref
from reconciler.planner.plan import Effect
from reconciler.planner.request import Strategy
from reconciler.planner.wording import describe_effects, describe_precautions, irreversible

STRATEGIES = get_args(Strategy)
MAX_REPLICAS = 2**31 - 1


class Step(msgspec.Struct):
    action: str
    target: Ref
    parameters: dict[str, Any]
    description: str
    commands: list[str]
    state: str
    note: str
    started_at: datetime | None
    finished_at: datetime | None
    precaution: bool


class PlanRowSerializer(ObjectRow):
    requested_by = serializers.SlugRelatedField[Any](
        slug_field="username",
        read_only=True,
        allow_null=True,
        help_text="Null if Fleetkeeper proposed the plan itself.",
    )
    approved_by = serializers.SlugRelatedField[Any](slug_field="username", read_only=True, allow_null=True)
    standing = serializers.IntegerField(
        source="standing_approval_id",
        allow_null=True,
        help_text="The id of the standing approval that approved the plan, if any.",
    )
    confirmation = serializers.CharField(
        help_text="The name to send as `confirm` when approving. Empty if none is needed."
    )

    class Meta:
        model = Plan
        fields = read_only_fields = (
            *("id", "state", "digest", "cluster", "object", "namespace", "finding", "rule", "action"),
            *("summary", "message", "destroys_data", "confirmation", "quarantined_bytes", "freed_bytes"),
            *("wrote", "requested_by", "approved_by", "standing", "created_at", "expires_at", "approved_at"),
            *("started_at", "finished_at", "owner", "workload", "due_at", "queued", "outdated"),
        )


class PlanSerializer(PlanRowSerializer):
    steps = serializers.SerializerMethodField()
    effects = Struct(list[Effect], source="detail.effects")
    described_effects = serializers.SerializerMethodField(help_text="A sentence for each of the `effects`.")
    unsure_effects = Struct(
        list[Effect],
        source="detail.unsure_effects",
        help_text="Further effects in the worst case, such as if a tie between pods goes the other way or a "
        "waiting rollout resumes. The hourly caps count these too.",
    )
    notes = Struct(list[str], source="detail.notes")
    warnings = Struct(
        list[str],
        source="detail.warnings",
        help_text="What may go wrong or be lost. Read these before approving.",
    )
    override = serializers.CharField(
        help_text="The proposer's reason for asking for a remedy that was withheld, or empty."
    )
    irreversible = serializers.SerializerMethodField(help_text="What cannot be undone.")
    precautions = serializers.SerializerMethodField(
        help_text="Why the plan has the steps that are marked `precaution`."
    )
    obstacles = serializers.SerializerMethodField(help_text="Why your approval would be refused now.")
    codes = serializers.SerializerMethodField()
    left = Struct(
        list[str],
        source="progress.left",
        help_text="What the plan left in place in the cluster when it ended.",
    )
    comparisons = Struct(list[Comparison], source="progress.comparisons")
    can_tidy = serializers.SerializerMethodField(
        help_text="Whether, as of the last read, a PV that the plan left on Retain can get its original "
        "reclaim policy back."
    )

    class Meta:
        model = Plan
        fields = read_only_fields = (
            *PlanRowSerializer.Meta.fields,
            *("steps", "effects", "unsure_effects", "notes", "irreversible", "obstacles", "left"),
            *("precautions", "comparisons", "can_tidy", "override", "warnings", "codes", "described_effects"),
        )

    @extend_schema_field(schema_of(list[Step]))
    def get_steps(self, plan: Plan) -> Any:
        records = plan.progress.steps or [StepProgress() for _ in plan.detail.steps]
        steps = []
        for step, record in zip(plan.detail.steps, records, strict=True):
            parameters = msgspec.to_builtins(step)
            del parameters["target"]
            steps.append(
                Step(
                    action=parameters.pop("action"),
                    target=step.target,
                    parameters=parameters,
                    description=step.describe(),
                    commands=step.commands(),
                    state=record.state,
                    note=record.note,
                    started_at=record.started_at,
                    finished_at=record.finished_at,
                    precaution=plan.detail.is_precaution(step),
                )
            )
        return msgspec.to_builtins(steps)

    def get_described_effects(self, plan: Plan) -> list[str]:
        return describe_effects(plan.detail, plan.detail.effects)

    def get_precautions(self, plan: Plan) -> list[str]:
        return describe_precautions(plan.detail)

    def get_irreversible(self, plan: Plan) -> list[str]:
        return irreversible(plan.detail)

    def get_can_tidy(self, plan: Plan) -> bool:
        return tidying.can_tidy(plan)

    def to_representation(self, plan: Plan) -> dict[str, Any]:
        # Run the checks once, so that `obstacles` and `codes` describe the same moment.
        proposed = plan.state == Plan.State.PROPOSED
        self._obstacles = gate.obstacles(self.context["request"].user, plan) if proposed else []
        return super().to_representation(plan)

    def get_obstacles(self, plan: Plan) -> list[str]:
        return [str(obstacle) for obstacle in self._obstacles]

    @extend_schema_field(schema_of(Codes))
    def get_codes(self, plan: Plan) -> list[str]:
        return [obstacle.code for obstacle in self._obstacles]


def created(routes: Routes[Any], plan: Plan) -> Response:
    return Response(PlanSerializer(plan, context=routes.get_serializer_context()).data, 201)
