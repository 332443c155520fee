"""The shortest token that an API server gives lasts ten minutes, so this test mostly sleeps."""

from datetime import UTC, datetime, timedelta

import pytest

from reconciler.executor import tokens
from reconciler.sources import kubeconfig, live
from reconciler.sources.errors import Rejected
from reconciler.sources.lifetimes import Account
from tests.lab.laptop import Laptop
from tests.lab.waiting import eventually

pytestmark = [pytest.mark.slow, pytest.mark.timeout(1200)]


def test_a_ten_minute_token_is_renewed_across_its_expiry_with_no_failed_read(product, lab, tmp_path):
    api = product.admin
    laptop = Laptop(product, lab.kubeconfig, tmp_path).log_in(api)
    laptop.run("fleetkeeper connect brief --token-lifetime 10m --yes")
    cluster = api.patch("clusters/brief/", {"policy": {"interval_seconds": 15}})
    first_end = datetime.fromisoformat(cluster["credentials_end_at"])
    assert first_end < datetime.now(UTC) + timedelta(minutes=10)

    # It was issued after the server's first token, so once it is refused, so would that one be.
    with kubeconfig.from_file(lab.kubeconfig) as admin:
        account = Account(*cluster["credentials_account"].split("/"))
        witness = tokens.request_token(admin, account, tokens.SHORTEST_LIFE)

    def witness_is_refused():
        with kubeconfig.from_inline(kubeconfig.with_token(lab.kubeconfig.read_text(), "lab", witness)) as old:
            try:
                live.cluster_identity(old)
            except Rejected as error:
                return error.status == 401
        return False

    eventually(witness_is_refused, timeout=900, interval=10)
    refused_at = datetime.now(UTC)
    assert refused_at > first_end

    def read_since():
        now = api.get("clusters/brief/")
        return datetime.fromisoformat(now["last_read_at"]) > refused_at + timedelta(seconds=15) and now

    assert eventually(read_since, timeout=120, interval=3)["health"] == "ok"
    actions = [entry["action"] for entry in api.rows("audit/", cluster="brief", page_size=500)]
    assert "cluster.token-renewed" in actions and "cluster.read-failed" not in actions
    laptop.run("fleetkeeper disconnect brief --yes")
