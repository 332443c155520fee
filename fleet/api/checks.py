"""The body and the reply of clusters/NAME/check/."""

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
    # All that the server takes, since a chart comes twice.
    max_bytes = settings.DATA_UPLOAD_MAX_MEMORY_SIZE


class _Text(serializers.CharField):
    """Without CharField's validators, which go through a text one character at a time."""

    def __init__(self, **options: Any) -> None:
        super().__init__(trim_whitespace=False, **options)
        self.validators = []


class CheckInput(Input):
    manifests = _Text(help_text="What `helm template` or `kustomize build` prints.")
    base = _Text(
        required=False, allow_null=True, help_text="The same before the change. What only it has is deleted."
    )
    namespace = serializers.RegexField(
        f"^{NAMESPACE_NAME.pattern}$",
        required=False,
        allow_blank=True,
        help_text="For objects that name none.",
    )


class CheckReply(Check, frozen=True):
    markdown: str


def reply_for(check: Check) -> Any:
    return msgspec.to_builtins(CheckReply(**msgspec.structs.asdict(check), markdown=as_markdown(check)))
