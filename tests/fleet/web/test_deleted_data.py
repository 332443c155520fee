"""Data that is deleted but still in use comes first, and is never counted as reclaimable."""

import pytest

from fleet.services.plans import proposals
from tests import builders as b
from tests.fleet import staging
from tests.fleet.web.pages import text_of

SUMMARY = "The next restart of db-0 destroys its 200 GiB of data"


@pytest.fixture
def deleted(stage):
    db = b.stateful_set()
    stage.holds(db, b.member(db, 0)[0], b.stored("data-db-0", deleted=1, size="200Gi"), staging.orphans(1))


def test_it_stands_first_on_the_first_page(deleted, viewer, signed_in):
    text = text_of(signed_in(viewer).get("/"))
    assert text.index(SUMMARY) < text.index("Blocked replicas")
    assert "Storage to reclaim 10 GiB in 1 finding" in text
    assert "Nothing is urgent" not in text


def test_it_heads_the_findings_and_is_no_leftover(deleted, viewer, signed_in):
    client = signed_in(viewer)
    text = text_of(client.get("/findings/"))
    assert text.index(SUMMARY) < text.index("scratch-0")
    assert SUMMARY not in text_of(client.get("/findings/?leftover=true"))


def test_the_admin_of_a_terminating_namespace_may_retain_its_data(stage, shop_admin):
    stage.holds(b.manifest("v1", "Namespace", "shop", namespace="", deleted=5), b.stored())
    finding = stage.finding("shop", "deleted-namespace")
    assert proposals.propose_fix(shop_admin, finding, "retain-volumes").namespace == "shop"
