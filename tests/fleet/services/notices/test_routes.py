import pytest

from fleet.models import Alert, AuditEntry, Finding, Notification, Route
from fleet.services.admin import clusters
from fleet.services.approvals import snoozes
from fleet.services.core import credentials
from fleet.services.core.errors import Denied, Invalid, Refused
from fleet.services.notices import delivery, routes
from tests import builders as b
from tests.fleet.staged_reads import read
from tests.lab.receiver import Receiver

pytestmark = pytest.mark.postgres


@pytest.fixture
def receiver():
    with Receiver() as server:
        yield server


@pytest.fixture
def route(receiver, db):
    def add(name, path=None, **conditions):
        return routes.add(None, name, f"{receiver.url}/{path or name}", routes.conditions_from(conditions))

    return add


def stuck(name="web", namespace="shop", **rest):
    web = b.clone_set(name, namespace=namespace, **rest)
    return [web, b.member(web, "a", node="dead", deleted=b.DAY)]


def settled(name):
    """The same set on a good node. Its PV stays, so there is no loss to hear of."""
    web = b.clone_set(name)
    return [web, b.member(web, "a")]


DEAD = b.node("dead", ready=False)


def test_a_destination_hears_only_what_its_route_covers(cluster, other_cluster, receiver, route, settings):
    settings.NOTIFY_URLS = [f"{receiver.url}/all"]
    clusters.update(None, cluster, labels={"env": "prod"})
    route("label", cluster_labels={"env": "prod"})
    route("glob", namespaces=["preview-*"])
    route("owner", owners=["front"])
    route("both", owners=["front"], cluster_labels={"env": "prod"})
    route("pager", urgency="urgent")
    route("again", path="owner", owners=["front"], namespaces=["*"])
    read(cluster, b.stored("apple", labels={"team": "front"}), b.stored("berry", namespace="preview-1"))
    read(other_cluster, b.stored("cherry", labels={"team": "front"}), DEAD, stuck("damson"))

    delivery.deliver()

    fruit = ("apple", "berry", "cherry", "damson")
    assert {path: [name for name in fruit if name in receiver.heard(path)] for path in receiver.messages} == {
        "/all": list(fruit),
        "/label": ["apple", "berry"],
        "/glob": ["berry"],
        "/owner": ["apple", "cherry"],
        "/both": ["apple"],
        "/pager": ["damson"],
    }
    assert receiver.heard("/owner").count("- prod/shop (owner front): ") == 1
    assert [each["type"] for each in receiver.messages["/all"]] == ["failure", "info"]


def test_a_flood_is_counted_for_each_destination_apart(cluster, receiver, route):
    route("front", owners=["front"])
    mine = [b.stored(f"mine-{n}", labels={"team": "front"}) for n in range(7)]
    read(cluster, mine, [b.stored(f"theirs-{n}", namespace="billing") for n in range(9)])
    delivery.deliver()
    assert "prod: 7 orphan-claim in shop " in receiver.heard("/front")
    assert "owner=front" in receiver.heard("/front") and "billing" not in receiver.heard("/front")


def test_an_incident_ends_under_its_own_title_once_its_last_finding_has(cluster, receiver, route):
    route("pager", urgency="urgent")
    for manifests in (
        [stuck("web"), stuck("api")],
        [stuck("web"), stuck("api")],
        [stuck("api"), settled("web")],
    ):
        read(cluster, DEAD, manifests)
        delivery.deliver()
    [began] = receiver.messages["/pager"]
    assert (began["title"], began["type"]) == ("Fleetkeeper: prod, node dead", "failure")
    assert "- prod/shop, CloneSet web: " in began["message"] and "CloneSet api" in began["message"]

    # It ends, comes back and ends again while the pager is down. Nothing overtakes anything.
    receiver.down.add("/pager")
    for manifests in (settled("api"), stuck("api"), settled("api")):
        read(cluster, DEAD, settled("web"), manifests)
        delivery.deliver()
    receiver.down.clear()
    delivery.deliver()

    messages = receiver.messages["/pager"]
    assert [each["type"] for each in messages] == ["failure", "success", "failure", "success"]
    assert {each["title"] for each in messages} == {began["title"]}
    assert messages[-1]["message"].startswith("- Resolved: prod: Node dead is unreachable")
    assert "- Resolved: prod/shop, CloneSet api: " in messages[-1]["message"]
    assert not Alert.objects.exists()


def test_whoever_heard_the_beginning_hears_the_end_and_nobody_else(cluster, receiver, route):
    route("front", owners=["front"])
    route("data", owners=["data"])
    read(cluster, DEAD, stuck(labels={"team": "front"}))
    read(cluster, DEAD, stuck(labels={"team": "left"}))
    snoozes.dismiss(None, Finding.objects.get(rule="stuck-pod"), "Known")
    read(cluster, DEAD, stuck(labels={"team": "left"}))
    delivery.deliver()
    assert {path: [m["type"] for m in heard] for path, heard in receiver.messages.items()} == {
        "/front": ["failure", "success"]
    }
    assert "Resolved" not in receiver.heard("/front")


def test_removing_a_cluster_ends_its_incidents(cluster, receiver, route):
    route("pager")
    read(cluster, DEAD, stuck())
    clusters.remove(None, cluster)
    delivery.deliver()
    assert [each["type"] for each in receiver.messages["/pager"]] == ["failure", "success"]


def test_a_removed_route_hears_no_more(cluster, receiver, route):
    pager = route("pager")
    read(cluster, DEAD, stuck())
    routes.remove(None, pager)
    delivery.deliver()
    assert (receiver.messages, Notification.objects.count(), Alert.objects.count()) == ({}, 0, 0)


def test_the_url_is_stored_encrypted_and_survives_a_new_key(receiver, route, settings, tmp_path):
    settings.HOME, settings.CREDENTIAL_KEYS = tmp_path, []
    route("chat", path="s3cret")
    credentials.rotate()
    routes.send_test(None, Route.objects.get())
    assert "This tests the route chat" in receiver.heard("/s3cret")
    assert "s3cret" not in str([*Route.objects.values(), *AuditEntry.objects.values()])

    receiver.down.add("/s3cret")
    with pytest.raises(Refused, match="The test failed"):
        routes.send_test(None, Route.objects.get())


def test_bad_input_and_a_lesser_admin_are_refused(receiver, route, cluster_admin):
    chat = route("chat")
    with pytest.raises(Invalid, match="already a route named chat"):
        route("chat")
    with pytest.raises(Invalid, match=r"namespaces\[0\]: 'Shop' is not valid"):
        route("other", namespaces=["Shop"])
    with pytest.raises(Invalid, match="not an Apprise URL") as caught:
        routes.add(None, "other", "s3cret", routes.Conditions())
    assert "s3cret" not in str(caught.value)
    with pytest.raises(Denied):
        routes.send_test(cluster_admin, chat)
    assert (Route.objects.count(), receiver.messages) == (1, {})


def test_a_failed_test_gives_the_status_and_not_the_url(receiver, route):
    chat = routes.add(None, "chat", f"{receiver.url}/s3cret", routes.Conditions())
    receiver.down.add("/s3cret")
    with pytest.raises(Refused, match="answered 503") as caught:
        routes.send_test(None, chat)
    assert "s3cret" not in str(caught.value)

    with Receiver() as closed:
        gone = routes.add(None, "gone", closed.url, routes.Conditions())
    with pytest.raises(Refused, match="could not be reached"):
        routes.send_test(None, gone)


def test_a_test_reaches_opsgenie(db, receiver, monkeypatch, settings, tmp_path):
    """The plugin is Apprise's own. Its address is changed to that of the receiver, which stands in."""
    from apprise.plugins import opsgenie

    settings.HOME = tmp_path
    for region in opsgenie.OPSGENIE_API_LOOKUP:
        monkeypatch.setitem(opsgenie.OPSGENIE_API_LOOKUP, region, receiver.url.replace("json", "http"))
    routes.send_test(None, routes.add(None, "pager", "opsgenie://key", routes.Conditions()))
    assert [alert["message"] for alert in receiver.messages["/"]] == ["Fleetkeeper: a test"]
