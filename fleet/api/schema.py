"""Builds the OpenAPI schema. The engine's structs generate their own schemas, which so stay in step."""

import json
from typing import Annotated, Any

import msgspec
from drf_spectacular.extensions import OpenApiAuthenticationExtension, OpenApiSerializerFieldExtension
from drf_spectacular.openapi import AutoSchema

from reconciler.model.reasons import CODES

_REF = "#/components/schemas/{name}"
_structs: dict[str, Any] = {}

_ERRORS = {
    "400": "The request is invalid.",
    "401": "The token is missing, unknown, expired or revoked.",
    "403": "Your roles do not allow this, or your token is read-only.",
    "404": "The object does not exist, or you may not see it.",
    "409": "The request is valid, but the current state does not allow it.",
}
_BODY_ERRORS = {
    "411": "The request has no Content-Length.",
    "413": "The body is too large.",
    "415": "The body is not JSON.",
}

# The codes are not an enum here, because a generated client would then fail on one that a later release adds.
Codes = Annotated[
    list[str],
    msgspec.Meta(
        description="A stable name for each of the `reasons` or `obstacles`, in the same order. "
        f"Later releases may add to these: {', '.join(sorted(CODES))}."
    ),
]


class Error(msgspec.Struct):
    detail: str
    reasons: list[str]
    codes: Codes


def schema_of(shape: Any) -> dict[str, Any]:
    (schema,), components = msgspec.json.schema_components([shape], ref_template=_REF)
    _structs.update(components)
    return dict(schema)


def add_structs(result: dict[str, Any], **_: Any) -> dict[str, Any]:
    # JSON Schema's patterns have no \A and \Z.
    text = json.dumps(_structs).replace(r"\\A", "^").replace(r"\\Z", "$")
    result["components"]["schemas"].update(json.loads(text))
    return result


class Schema(AutoSchema):
    def get_operation(self, *args: Any, **kwargs: Any) -> dict[str, Any] | None:
        operation = super().get_operation(*args, **kwargs)
        if operation:
            content = {"application/json": {"schema": schema_of(Error)}}
            for status, text in (_ERRORS | (_BODY_ERRORS if "requestBody" in operation else {})).items():
                operation["responses"][status] = {"description": text, "content": content}
        return operation


class _Bearer(OpenApiAuthenticationExtension):  # type: ignore[no-untyped-call]
    target_class = "fleet.api.auth.BearerToken"
    name = "token"

    def get_security_definition(self, auto_schema: AutoSchema) -> dict[str, Any]:
        return {"type": "http", "scheme": "bearer"}


class _StructField(OpenApiSerializerFieldExtension):  # type: ignore[no-untyped-call]
    target_class = "fleet.api.base.Struct"

    def map_serializer_field(self, auto_schema: AutoSchema, direction: Any) -> dict[str, Any]:
        return schema_of(self.target.shape)
