"""A deletion that puts data in quarantine is told once, however many reads it spans."""

import pytest
from django.utils.html import strip_tags

from fleet.models import AuditEntry, DeletionReport
from fleet.services.admin import clusters
from fleet.services.core.errors import Denied
from fleet.services.inventory import deletion_reports
from fleet.services.notices import delivery, routes
from reconciler.model.restoring import SWAPPED_OUT_ANNOTATION
from reconciler.sources.errors import Unreachable
from tests import builders as b
from tests.fleet.staged_reads import Clock, read
from tests.lab.receiver import Receiver

pytestmark = pytest.mark.postgres
BY_PROTECTION = {"plan": "protection"}


@pytest.fixture
def chat(cluster, settings):
    with Receiver() as receiver:
        settings.NOTIFY_URLS = [receiver.url]
        clusters.update(None, cluster, policy={"protect": [{"namespaces": ["shop"]}]})
        cluster.refresh_from_db()
        yield receiver


@pytest.fixture
def step(cluster, chat, monkeypatch):
    """Makes a read half a minute later, and returns the messages that follow from it."""
    clock = Clock(monkeypatch)

    def run(*manifests, **options):
        clock.skip(30)
        read(cluster, *manifests, **options)
        delivery.deliver()
        return chat.messages.pop("/", [])

    return run


def shop(**rest):
    return b.manifest("v1", "Namespace", "shop", namespace="", **rest)


def in_use(*claims):
    names = [claim["metadata"]["name"] for claim in claims]
    volumes = [b.retained(claim, released=False, note=BY_PROTECTION) for claim in claims]
    return [b.pod("user", claims=names), *claims, *volumes]


def released(*claims, **rest):
    return [b.retained(claim, note=BY_PROTECTION, since=0, **rest) for claim in claims]


def entries():
    return list(AuditEntry.objects.filter(action__startswith="deletion.").order_by("pk"))


def test_a_namespace_that_goes_over_many_reads_is_one_message_entry_and_item(step, viewer, signed_in):
    claims = [b.claim(f"data-{number}") for number in range(30)]
    assert step(shop(), in_use(*claims)) == []
    told = [
        step(shop(deleted=0), released(*claims[:gone]), in_use(*claims[gone:])) for gone in (10, 25, 25, 28)
    ]
    told += [step(released(*claims)), step(released(*claims))]

    [message] = [each for messages in told for each in messages]
    assert told[2] == [message] and message["type"] == "failure"
    for said in (
        "30 PVs (300 GiB) went into quarantine, 5 of them still to follow.",
        "Namespace shop was deleted.",
        "A purge is due from",
        "fleetkeeper restore --cluster prod -n shop",
        '.objectRef.resource == "namespaces"',
    ):
        assert said in message["message"]
    assert [entry.action for entry in entries()] == ["deletion.quarantined"]
    page = signed_in(viewer).get("/").text
    for said in ("300 GiB", "Namespace shop was deleted."):
        assert said in entries()[0].summary and said in page
    assert "become due for a purge" in strip_tags(page)
    assert "fleetkeeper restore" in entries()[0].summary and "jq -c" in page
    assert page.count('id="deletion-') == 1 and "30 PVs (300 GiB) in prod/shop" in strip_tags(page)
    assert "Nothing is urgent" not in page and "It was intended" not in page


def test_each_owner_hears_of_its_own_and_a_route_for_all_gets_one_message(step, chat):
    routes.add(None, "cart", f"{chat.url}/cart", routes.Conditions(owners=("cart",)))
    claims = [b.claim(team, labels={"team": team}) for team in ("cart", "search")]
    step(shop(), in_use(*claims))
    step(shop(), released(*claims))
    [message] = step(shop(), released(*claims))
    assert "(owner cart)" in message["message"] and "(owner search)" in message["message"]
    assert message["message"].count("jq -c") == 1
    assert "1 PV (10 GiB)" in chat.heard("/cart") and "search" not in chat.heard("/cart")


def test_a_later_deletion_is_news_again_and_a_restore_ends_the_incident(step):
    one, two = b.claim("one"), b.claim("two")
    step(shop(), in_use(one, two))
    step(shop(), released(one), in_use(two))
    [first] = step(shop(), released(one), in_use(two))
    step(shop(), released(one, two))
    [second] = step(shop(), released(one, two))
    assert first["title"] != second["title"] and "The PVCs are two." in second["message"]

    [ended] = step(shop(), in_use(b.claim("one", uid="restored")), released(two))
    assert (ended["title"], ended["type"]) == (first["title"], "success")


@pytest.mark.parametrize(("replicas", "severity"), [(1, "info"), (0, "failure")])
def test_a_scale_down_goes_into_the_digest_unless_no_replica_is_left(
    step, viewer, signed_in, replicas, severity
):
    claims = [b.claim(f"data-db-{ordinal}") for ordinal in range(2)]
    step(shop(), b.stateful_set(replicas=2), in_use(*claims))
    after = [shop(), b.stateful_set(replicas=replicas), in_use(*claims[:replicas])]
    [message] = step(after, released(*claims[replicas:])) + step(after, released(*claims[replicas:]))
    assert message["type"] == severity and f"was scaled from 2 to {replicas}" in message["message"]
    assert ("Scale-downs" in message["title"]) == bool(replicas)
    assert ('id="deletions"' in signed_in(viewer).get("/").text) != bool(replicas)


def test_what_was_there_at_the_first_read_or_was_swapped_out_is_no_news(step):
    old, swapped = b.claim("old"), b.claim("swapped")
    step(shop(), released(old), in_use(swapped))
    for _ in range(2):
        step(shop(), released(old), released(swapped, annotations={SWAPPED_OUT_ANNOTATION: "cli-1"}))
    assert not DeletionReport.objects.exists()


def test_a_plan_is_no_news(stage, approver):
    stage.holds(b.stored())
    stage.run(stage.approved(approver))
    stage.holds(b.retained(b.claim()))
    assert not DeletionReport.objects.exists()


def test_a_pv_that_is_marked_released_a_read_late_or_before_an_outage_is_still_told(step):
    claim = b.claim()
    step(shop(), in_use(claim))
    assert step(shop(), released(claim, released=False)) == []
    assert len(step(shop(), released(claim))) == 1

    other = b.claim("other")
    step(shop(), released(claim), in_use(other))
    step(shop(), released(claim, other))
    assert "The PVCs are other." in step(error=Unreachable("No route."))[0]["message"]


def test_an_operator_takes_it_off_the_first_page(step, operator, viewer, signed_in):
    step(shop(), in_use(b.claim()))
    step(shop(), released(b.claim()))
    report = DeletionReport.objects.get()
    with pytest.raises(Denied):
        deletion_reports.acknowledge(viewer, report)
    for _ in range(2):
        page = signed_in(operator).post(f"/deletions/{report.pk}/acknowledge/", follow=True).text
    assert 'id="deletions"' not in page
    assert [entry.action for entry in entries()] == ["deletion.quarantined", "deletion.acknowledged"]
    assert [each["type"] for each in step(shop(), released(b.claim()))] == ["failure", "success"]


def test_a_namespace_that_is_no_name_gives_no_command():
    assert DeletionReport(namespace="x'; rm -rf ~ #").audit_filter == ""
