"""The schema is valid, and generated calls find no 500 and no reply that it does not describe.

The `shop` fixture stands in for every connection to a cluster, so no generated address is ever called.
"""

import socket

import pytest
import schemathesis
from django.core import signals
from django.core.management import call_command
from django.db import close_old_connections, transaction
from hypothesis import HealthCheck, Phase, given, seed, settings
from hypothesis import strategies as st
from schemathesis.checks import not_a_server_error
from schemathesis.specs.openapi.checks import (
    content_type_conformance,
    response_schema_conformance,
    status_code_conformance,
)

from fleet.models import AuditEntry, Loss, QuarantinedVolume, Workload
from fleet.services.admin.accounts import tokens
from fleet.services.approvals import standing
from fleet.wsgi import application

CHECKS = [not_a_server_error, status_code_conformance, content_type_conformance, response_schema_conformance]


def test_the_schema_is_valid_and_complete(tmp_path):
    call_command("spectacular", "--validate", "--fail-on-warn", file=tmp_path / "schema.yaml")
    assert "/api/v1/plans/{id}/approve/" in (tmp_path / "schema.yaml").read_text()


@pytest.fixture
def sealed(monkeypatch):
    """No socket can connect, and the test's transaction outlives each request."""
    monkeypatch.setattr(socket.socket, "connect", lambda _, address: pytest.fail(f"Connected to {address}."))
    for signal in (signals.request_started, signals.request_finished):
        signal.disconnect(close_old_connections)
    yield
    for signal in (signals.request_started, signals.request_finished):
        signal.connect(close_old_connections)


@pytest.mark.parametrize("examples", [3, pytest.param(30, marks=[pytest.mark.slow, pytest.mark.postgres])])
@pytest.mark.timeout(900)
def test_generated_calls(shop, api, admin, sealed, examples):
    plan = shop.propose(admin)
    headers = {"Authorization": f"Bearer {tokens.create(None, admin)[1]}"}
    # Left to chance, nearly every call would end at a 404 or an unknown name.
    now = plan.created_at
    ids = {
        "plans": plan.pk,
        "findings": plan.finding_id,
        "workloads": Workload.objects.get().pk,
        "clonesets": Workload.objects.get().pk,
        "quarantine": QuarantinedVolume.objects.get().pk,
        "standing-approvals": standing.save(admin, shop.cluster, "stuck-pod").pk,
        "audit": AuditEntry.objects.first().pk,
        "clusters": "prod",
        "routes": 1,
        "losses": Loss.objects.create(cluster=shop.cluster, last_seen_at=now, noticed_at=now).pk,
        "standing-purges": 1,
    }
    known = {
        "finding": plan.finding_id,
        "workload": ids["workloads"],
        "remedy": "delete",
        "digest": plan.digest,
    }
    known["cluster"] = "prod"
    schema = schemathesis.openapi.from_wsgi("/api/v1/schema/", application, headers=headers)
    answered = set()

    for operation in (result.ok() for result in schema.get_all_operations()):
        cases = st.one_of(operation.as_strategy(generation_mode=mode) for mode in schemathesis.GenerationMode)

        @seed(1)
        @settings(
            max_examples=examples,
            database=None,
            deadline=None,
            phases=[Phase.generate],
            suppress_health_check=list(HealthCheck),
        )
        @given(cases)
        def call(case):
            if case.path_parameters:
                case.path_parameters = dict.fromkeys(case.path_parameters, ids[case.path.split("/")[3]])
            for part in (case.body, case.query):
                if isinstance(part, dict):
                    part.update({name: value for name, value in known.items() if name in part})
            with transaction.atomic():
                reply = case.call_and_validate(headers=headers, checks=CHECKS)
                transaction.set_rollback(True)
            if reply.status_code < 300:
                answered.add(case.operation.label)

        call()

    assert {
        "GET /api/v1/plans/{id}/",
        "GET /api/v1/findings/",
        "POST /api/v1/plans/{id}/approve/",
    } <= answered
