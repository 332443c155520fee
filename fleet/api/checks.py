"""The request body and the reply of `clusters/NAME/check/`."""

from typing import Any

import msgspec
from django.conf import settings
from rest_framework import serializers

from fleet.api.base import Input
from fleet.api.wire import JsonParser
from reconciler.model.kinds import NAMESPACE_NAME
from reconciler.planner.previews.check.markdown import as_markdown
from reconciler.planner.previews.check.shapes import Check


class ManifestsParser(JsonParser):
    # Allow the largest body that the server accepts, since a rendered chart may be sent twice, as `manifests`
    # and as `base`.
    max_bytes = settings.DATA_UPLOAD_MAX_MEMORY_SIZE


class _Text(serializers.CharField):
    """A text field without CharField's validators, which are slow on large texts."""

    def __init__(self, **options: Any) -> None:
        super().__init__(trim_whitespace=False, **options)
        self.validators = []


class CheckInput(Input):
    manifests = _Text(
        help_text="The manifests to check, such as the output of `helm template` or `kustomize build`."
    )
    base = _Text(
        required=False,
        allow_null=True,
        help_text="The manifests before the change. An object that is only here counts as deleted.",
    )
    namespace = serializers.RegexField(
        f"^{NAMESPACE_NAME.pattern}$",
        required=False,
        allow_blank=True,
        help_text="The namespace for objects that do not specify one.",
    )


class CheckReply(Check, frozen=True):
    markdown: str


def reply_for(check: Check) -> Any:
    return msgspec.to_builtins(CheckReply(**msgspec.structs.asdict(check), markdown=as_markdown(check)))
