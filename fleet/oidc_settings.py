"""Validates the OIDC_* variables at startup, so that a mistake is not first found at a sign-in."""

import json
import re
from typing import NamedTuple
from urllib.parse import urlsplit

from django.core.exceptions import ImproperlyConfigured

_GRANT = re.compile(r"(viewer|operator|approver|admin)(?::([\w.-]+)(?:/([a-z0-9-]{1,63}))?)?", re.ASCII)
_EXAMPLE = '{"sre": "admin", "shop-team": ["viewer:prod", "approver:prod/shop"]}'


class GroupRole(NamedTuple):
    group: str
    role: str
    cluster: str
    namespace: str


def group_roles(text: str) -> list[GroupRole]:
    try:
        mapping = json.loads(text)
    except ValueError:
        mapping = None
    if not isinstance(mapping, dict):
        raise ImproperlyConfigured(f"OIDC_GROUP_ROLES must be a JSON object such as {_EXAMPLE}.")
    roles = []
    for group, grants in mapping.items():
        for grant in grants if isinstance(grants, list) else [grants]:
            match = _GRANT.fullmatch(str(grant))
            if not match:
                raise ImproperlyConfigured(
                    f"OIDC_GROUP_ROLES gives {group!r} the role {grant!r}. Write ROLE, ROLE:CLUSTER or "
                    "ROLE:CLUSTER/NAMESPACE, where ROLE is viewer, operator, approver or admin."
                )
            roles.append(GroupRole(group, *match.groups(default="")))
    return roles


def check_provider(issuer: str, client_id: str, roles: list[GroupRole]) -> None:
    url = urlsplit(issuer)
    # The ID token is trusted only because it comes straight from the provider over TLS.
    if url.scheme != "https" and (url.scheme, url.hostname) not in (
        ("http", "127.0.0.1"),
        ("http", "localhost"),
    ):
        raise ImproperlyConfigured("OIDC_ISSUER must begin with https://.")
    if not client_id:
        raise ImproperlyConfigured("OIDC_ISSUER is set, so OIDC_CLIENT_ID is needed too.")
    if not roles:
        raise ImproperlyConfigured(
            f"Nobody can sign in by OIDC until OIDC_GROUP_ROLES is set, as in {_EXAMPLE}."
        )
