from functools import cache

from django.contrib.auth.decorators import login_not_required
from django.db import DatabaseError, InterfaceError, connection
from django.db.migrations.loader import MigrationLoader
from django.db.migrations.recorder import MigrationRecorder
from django.http import HttpRequest, HttpResponse
from django.views.decorators.cache import never_cache
from django.views.decorators.http import require_safe
from prometheus_client import generate_latest

from fleet.api.auth import bearer_secret
from fleet.monitoring.metrics import FleetCollector
from fleet.services.admin.accounts import tokens
from fleet.services.admin.operations import storage


@login_not_required
@require_safe
@never_cache
def liveness(request: HttpRequest) -> HttpResponse:
    """Answer 200 without using the database, since restarting this process would not fix the database."""
    return _text("ok")


@login_not_required
@require_safe
@never_cache
def readiness(request: HttpRequest) -> HttpResponse:
    """Answer 200 if the database is usable. Workers are not checked, as the pages must report those."""
    if problem := storage.lack_of_room():
        return _text(problem, 503)
    try:
        applied = MigrationRecorder(connection).applied_migrations()
    except (DatabaseError, InterfaceError):
        return _text("The database cannot be reached.", 503)
    if not _newest_migrations() <= applied.keys():
        return _text("The database has not been migrated to this release.", 503)
    if not storage.takes_writes():
        return _text("The database does not accept writes. Its disk may be full.", 503)
    return _text("ok")


@login_not_required
@require_safe
@never_cache
def metrics(request: HttpRequest) -> HttpResponse:
    secret = bearer_secret(request.headers)
    token, reason = None, "Send a valid API token as `Authorization: Bearer TOKEN`."
    try:
        token = tokens.authenticate(secret) if secret else None
    except tokens.Lapsed as error:
        reason = str(error)
    if token is None:
        response = _text(reason, 401)
        response["WWW-Authenticate"] = "Bearer"
        return response
    return HttpResponse(
        generate_latest(FleetCollector(token.user)), content_type="text/plain; version=0.0.4; charset=utf-8"
    )


@cache
def _newest_migrations() -> set[tuple[str, str]]:
    return set(MigrationLoader(None).graph.leaf_nodes())


def _text(message: str, status: int = 200) -> HttpResponse:
    return HttpResponse(f"{message}\n", content_type="text/plain; charset=utf-8", status=status)
