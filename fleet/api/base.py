"""Base classes and fields that all the API's endpoints share."""

from collections.abc import Mapping
from typing import Any, TypeVar

import msgspec
from django.db.models import Model, QuerySet
from rest_framework import serializers, viewsets
from rest_framework.request import Request
from rest_framework.response import Response

from fleet.api.wire import LengthRequired
from fleet.models import User
from fleet.services.core.errors import Invalid
from reconciler.model.meta import Ref
from reconciler.model.reasons import Reason

M = TypeVar("M", bound=Model)


class Struct(serializers.Field[Any, Any, Any, Any]):
    """A read-only field that serializes one of the engine's msgspec values unchanged."""

    def __init__(self, shape: Any, **options: Any) -> None:
        super().__init__(read_only=True, **options)
        self.shape = shape

    def to_representation(self, value: Any) -> Any:
        return msgspec.to_builtins(value)


class Id(serializers.IntegerField):
    def __init__(self, **options: Any) -> None:
        super().__init__(min_value=1, max_value=2**63 - 1, **options)


class Input(serializers.Serializer[Any]):
    """A request body that refuses unknown fields, so that a misspelt option is never silently ignored."""

    def to_internal_value(self, data: Any) -> Any:
        if isinstance(data, Mapping) and (unknown := [name for name in data if name not in self.fields]):
            fields = f"The fields are: {', '.join(self.fields)}."
            raise serializers.ValidationError(
                {"non_field_errors": [f"{unknown[0][:80]!a} is unknown. {fields}"]}
            )
        return super().to_internal_value(data)


class Proposing(Input):
    preview = serializers.BooleanField(
        default=False,
        help_text="Only preview the plan. No approver is asked until you call `plans/ID/queue/`.",
    )

    def validate(self, given: dict[str, Any]) -> dict[str, Any]:
        """Return the input with `queued`, which the services take, in place of `preview`."""
        queued = not given.pop("preview")
        return given | {"queued": queued}


class ObjectRow(serializers.ModelSerializer[Any]):
    cluster = serializers.CharField(source="cluster.name")
    object = Struct(Ref, source="ref")


class Routes(viewsets.GenericViewSet[M]):
    lookup_value_regex = "[0-9]{1,18}"

    @property
    def actor(self) -> User:
        assert isinstance(self.request.user, User)
        return self.request.user

    def get_queryset(self) -> QuerySet[M]:
        rows: Any = super().get_queryset()
        return rows if getattr(self, "swagger_fake_view", False) else rows.visible_to(self.actor)  # type: ignore[no-any-return]

    def filter_queryset(self, queryset: Any) -> Any:
        """Apply the filters to lists only, and not to a row that is requested by its id."""
        return queryset if self.detail else super().filter_queryset(queryset)

    def list(self, request: Request) -> Response:
        page = self.paginate_queryset(self.filter_queryset(self.get_queryset())) or []
        # A serializer is part of a reference cycle. If it were given the rows, they would stay in memory
        # until a slow, full garbage collection.
        return self.get_paginated_response([*map(self.get_serializer().to_representation, page)])

    def body(self, shape: type[Input]) -> dict[str, Any]:
        # Django would treat a chunked body as an empty one.
        if "Transfer-Encoding" in self.request.headers and not self.request.headers.get("Content-Length"):
            raise LengthRequired
        return validated(shape, dict(self.request.data))

    def find(self, rows: Any, what: str, **lookup: Any) -> Any:
        """Return the row that the input names. A row that the caller may not see is reported as missing."""
        row = rows.visible_to(self.actor).filter(**lookup).first()
        if row is None:
            raise Invalid(
                Reason("not-found", f"There is no such {what}, or your roles do not let you see it.")
            )
        return row

    def one(self, row: Model, status: int = 200) -> Response:
        return Response(self.get_serializer(row).data, status)


def validated(shape: type[serializers.Serializer[Any]], data: Any) -> dict[str, Any]:
    serializer = shape(data=data)
    serializer.is_valid(raise_exception=True)
    return dict(serializer.validated_data)
