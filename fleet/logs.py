"""Logs are one JSON object a line, on standard error."""

import logging

from pythonjsonlogger.core import RESERVED_ATTRS
from pythonjsonlogger.json import JsonFormatter


def json_formatter() -> logging.Formatter:
    return JsonFormatter(
        ["levelname", "name", "message"],
        rename_fields={"levelname": "level", "name": "logger"},
        timestamp="time",
        # Leave out the request that Django attaches, whose query string may contain a sign-in key or an OIDC
        # code.
        reserved_attrs=[*RESERVED_ATTRS, "request"],
    )
