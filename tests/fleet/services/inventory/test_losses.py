import pytest

from fleet.models import AuditEntry, Finding, Loss, Notification, QuarantinedVolume
from fleet.services.admin import clusters
from fleet.services.notices import routes
from reconciler.model import kinds
from tests import builders as b


@pytest.fixture
def stage(stage):
    clusters.update(None, stage.cluster, allow_writes=False)
    return stage


def web(replicas, names, revision="web-r1"):
    made = b.clone_set(replicas=replicas, status={"updateRevision": revision})
    return [made, *(b.member(made, name) for name in names)]


def namespace(name, **rest):
    return b.manifest("v1", "Namespace", name, namespace="", **rest)


@pytest.mark.parametrize(
    ("after", "lost", "cause"),
    [
        (web(1, "a"), "bc", "CloneSet web was scaled from 3 to 1."),
        (web(3, "abx", "web-r2"), "c", "The template of CloneSet web was changed, to revision web-r2."),
        ([], "abc", "CloneSet web was deleted."),
        ([namespace("shop", deleted=0)], "abc", "Namespace shop was deleted."),
        (web(3, "ab"), "c", "The PVC was deleted, and no change that explains it was seen."),
    ],
)
def test_each_loss_is_recorded_once_with_its_cause(stage, after, lost, cause):
    routes.add(None, "chat", "json://chat.invalid/", routes.Conditions())
    stage.holds(web(3, "abc"))
    stage.holds(after)
    stage.read()

    assert sorted(Loss.objects.values_list("claim_name", "volume", "bytes", "workload", "cause")) == [
        (f"data-web-{each}", f"pv-data-web-{each}", 10 * 2**30, "CloneSet web", cause) for each in lost
    ]
    assert AuditEntry.objects.filter(action="volume.lost").count() == len(lost)
    assert cause in Notification.objects.get(topic="loss").text


def test_the_pages_the_api_and_the_metric_show_it(stage, viewer, neighbour, signed_in, with_token):
    stage.holds(web(3, "abc"))
    stage.holds(web(1, "a"))

    page = signed_in(viewer).get("/losses/").text
    assert "data-web-b" in page and "Protect 1 PV, " in page and "protection/?namespaces=shop" in page
    assert len(with_token(viewer).get("/api/v1/losses/").json()["results"]) == 2
    assert 'fleetkeeper_lost_volumes{cluster="prod"} 2.0' in with_token(viewer).get("/metrics").text
    assert with_token(neighbour).get("/api/v1/losses/").json()["results"] == []


def test_a_finding_that_ends_so_never_says_resolved(stage, viewer, signed_in, with_token):
    claim, volume = b.stored("scratch")
    stage.holds(claim, volume, b.stored("taken-up"))
    # The provisioner has not come to it yet.
    stage.holds(b.volume(claim, phase="Released"), b.stored("taken-up"))
    assert not Loss.objects.exists() and stage.finding().resolved_at is None
    stage.holds(b.stored("taken-up"), b.pod(claims=["taken-up"]))

    page = signed_in(viewer).get(f"/findings/{stage.finding().pk}/").text
    assert "Data destroyed" in page and "Resolved" not in page
    rows = with_token(viewer).get("/api/v1/findings/?status=resolved&rule=orphan-claim").json()["results"]
    assert {row["object"]["name"]: row["outcome"] for row in rows} == {
        "scratch": "data destroyed",
        "taken-up": "resolved",
    }
    assert (
        "Data destroyed"
        in AuditEntry.objects.get(action="finding.resolved", target__endswith="/scratch").summary
    )
    assert Finding.objects.filter(loss__isnull=False, name="taken-up").count() == 0


def test_what_is_no_loss(stage):
    pod = b.pod("job")
    pod["spec"]["volumes"] = [{"name": "tmp", "ephemeral": {}}]
    claim, volume = b.stored("job-tmp", owner=pod)
    stage.set_policy(excluded_namespaces=["ci"])
    stage.holds(
        pod, claim, volume, b.stored("kept", policy="Retain"), b.volume(), b.stored("x", namespace="ci")
    )
    stage.holds(b.volume(claim, phase="Released"))
    stage.holds()
    assert not Loss.objects.exists()


def test_unread_is_not_lost_and_neither_is_a_cluster_that_was_built_again(stage):
    stage.holds(b.stored())
    stage.unread = [kinds.VOLUME]
    stage.holds()
    stage.unread = ()
    clusters.forget_identity(None, stage.cluster)
    stage.holds()
    assert not Loss.objects.exists()


def test_a_saved_pv_has_its_cause_and_a_whole_quarantine_time(stage):
    made, (_, claim, _) = web(2, "b")
    stage.holds(made, claim, b.retained(claim, released=False, since=90 * b.DAY))
    # Before Kubernetes 1.29, a PV does not say when it was Released.
    stage.holds(web(1, ""), b.retained(claim, since=90 * b.DAY))

    saved = QuarantinedVolume.objects.get()
    assert (saved.cause, saved.quarantined_at) == (
        "CloneSet web was scaled from 2 to 1.",
        stage.cluster.last_read_at,
    )
    stage.holds()
    assert "its disk may still exist" in Loss.objects.get().cause


def test_a_pause_that_is_lifted_with_its_annotation_is_told_once(stage):
    routes.add(None, "chat", "json://chat.invalid/", routes.Conditions())
    stage.holds(b.clone_set(annotations={"fleetkeeper.io/hold": "7"}, updateStrategy={"paused": True}))
    stage.holds(b.clone_set())
    stage.read()
    assert "CloneSet shop/web" in AuditEntry.objects.get(action="protection.pause-lifted").summary
    assert Notification.objects.filter(topic="pause-lifted").count() == 1


def database(replicas):
    made = b.stateful_set(replicas=replicas)
    return [made, *(b.member(made, ordinal) for ordinal in range(replicas))]


@pytest.mark.parametrize(
    ("then", "user", "cause"),
    [
        ([], [], "StatefulSet db was deleted."),
        (database(1), [], "StatefulSet db was scaled from 2 to 1."),
        ([], [b.pod(claims=["data-db-1"])], "The PVC was deleted, and no change that explains it was seen."),
    ],
)
def test_a_pvc_that_goes_some_reads_after_its_set_has_that_as_its_cause(stage, then, user, cause):
    stage.holds(database(2))
    stage.holds(then, b.member_claims(b.stateful_set(), 1, annotations={"fleetkeeper.io/keep": "true"}), user)
    stage.read()
    stage.holds(then)

    assert Loss.objects.get(claim_name="data-db-1").cause == cause
