"""What plans are credited with, and what storage costs. The browser's tests have the other figures."""

from django.utils import timezone

from fleet.models import Plan
from tests import builders as b
from tests.fleet.web.pages import text_of


def just_started(owner, name):
    pod = b.pod(name, owner=owner, labels={"app": owner["metadata"]["name"]})
    pod["status"]["conditions"][0]["lastTransitionTime"] = timezone.now().isoformat()
    return pod


def test_a_release_counts_nothing_until_a_pod_runs_and_one_pod_counts_for_one_plan(stage, admin):
    owner = b.clone_set(replicas=2)
    stage.holds(owner, [b.member(owner, name, on="gone", node=None) for name in "ab"])
    stage.has_seen_findings_for(600)
    stage.read()
    for name in "ab":
        stage.run(stage.approved(admin, f"pv-data-web-{name}", "release"))
    for running in ("", "c", "cd"):
        stage.holds(owner, [just_started(owner, f"web-{name}") for name in running])
        assert sum(Plan.objects.values_list("unblocked_replicas", flat=True)) == len(running)


def test_a_clusters_page_states_no_part_of_the_cost_as_the_whole(stage, admin, signed_in):
    stage.set_policy(storage_prices={"fast": 0.5})
    stage.holds(b.stored(), b.stored("other", storageClassName="slow"))
    assert "costs $5.00 or more a month" in text_of(signed_in(admin).get("/clusters/prod/"))


def test_a_disk_that_left_with_its_node_has_no_cost_and_its_removal_by_hand_saves_nothing(
    stage, admin, signed_in
):
    stage.set_policy(storage_prices={"fast": 0.5}, breaker_nodes=10)
    local = [
        b.volume(name="bare", on="gone"),
        b.stored("unused", on="gone"),
        b.retained(b.claim("old"), on="gone"),
    ]
    paid_for = [b.stored("cloud", size="2Gi"), b.retained(b.claim("kept", size="4Gi"))]
    stage.holds(b.node("gone"), local, paid_for)
    client = signed_in(admin)
    assert "$6.00 a month" in text_of(client.get("/"))

    stage.holds(local, paid_for)
    first, savings = text_of(client.get("/")), text_of(client.get("/savings/"))
    assert "Storage to reclaim 22 GiB costs $1.00 a month" in first
    assert "20 GiB is on nodes that no longer exist" in first
    assert "Still to reclaim 22 GiB $1.00 a month In quarantine 14 GiB $2.00 a month" in savings
    assert "at $2.00 a month" in text_of(client.get("/clusters/prod/protection/"))
    matched = text_of(client.get("/clusters/prod/protection/?namespaces=*"))
    assert "at $1.00 a month" in matched and "disk space on its node" not in matched
    assert "a month" not in text_of(client.get(f"/findings/{stage.finding('bare').pk}/"))

    stage.holds(paid_for)
    assert "Cleaned up by hand 0 B" in text_of(client.get("/savings/"))
