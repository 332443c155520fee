"""Settings of Django REST Framework and of the OpenAPI schema."""

from typing import Any

# Twice the largest kubeconfig that can be registered, which leaves room for JSON's escapes.
MAX_BODY_BYTES = 2 * 1024**2

REST_FRAMEWORK: dict[str, Any] = {
    "DEFAULT_AUTHENTICATION_CLASSES": ["fleet.api.auth.BearerToken"],
    "DEFAULT_PERMISSION_CLASSES": ["rest_framework.permissions.IsAuthenticated", "fleet.api.auth.MayWrite"],
    "DEFAULT_PARSER_CLASSES": ["fleet.api.wire.JsonParser"],
    "DEFAULT_RENDERER_CLASSES": ["rest_framework.renderers.JSONRenderer"],
    "DEFAULT_CONTENT_NEGOTIATION_CLASS": "fleet.api.wire.OneFormat",
    "DEFAULT_FILTER_BACKENDS": ["django_filters.rest_framework.DjangoFilterBackend"],
    "DEFAULT_PAGINATION_CLASS": "fleet.api.paging.Pages",
    "DEFAULT_METADATA_CLASS": None,
    "DEFAULT_SCHEMA_CLASS": "fleet.api.schema.Schema",
    "EXCEPTION_HANDLER": "fleet.api.errors.as_response",
    "URL_FORMAT_OVERRIDE": None,
    # Escape non-ASCII text, so that a name from a cluster cannot control the terminal that prints it.
    "UNICODE_JSON": False,
}

SPECTACULAR_SETTINGS: dict[str, Any] = {
    "TITLE": "Fleetkeeper",
    "VERSION": "1",
    "OAS_VERSION": "3.1.0",
    "DESCRIPTION": (
        "Send `Authorization: Bearer TOKEN`. Make one on the Tokens page or with `fleetkeeper token add`. "
        "Nothing is written to a cluster until a plan is approved."
    ),
    "SCHEMA_PATH_PREFIX": "/api/v1",
    "SERVE_INCLUDE_SCHEMA": False,
    "COMPONENT_SPLIT_REQUEST": True,
    "COMPONENT_SPLIT_PATCH": False,
    # Without the default hook, enums stay in place and need no names.
    "POSTPROCESSING_HOOKS": ["fleet.api.schema.add_structs"],
    "AUTHENTICATION_WHITELIST": ["fleet.api.auth.BearerToken"],
}
