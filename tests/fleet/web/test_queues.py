import pytest

from reconciler.model import kinds
from tests import builders as b
from tests.fleet.web.pages import MARKUP, stays_text, text_of

PATH = "/clusters/prod/queues/gpu/"


def group(name, phase="Inqueue", owner=None, **rest):
    asks = {"cpu": "32", "nvidia.com/gpu": "8"}
    return b.pod_group(owner, name=name, phase=phase, queue="gpu", minResources=asks, **rest)


def member(name, **rest):
    return b.pod(name, annotations={"scheduling.k8s.io/group-name": name}, **rest)


@pytest.fixture
def client(stage, viewer, signed_in):
    stage.holds(
        group("ownerless"),
        group("unread", owner=b.manifest("example.com/v1", "Trainer", MARKUP), age=5),
        [group("unplaced"), member("unplaced", node=None)],
        [group("busy", "Running"), member("busy")],
        [group("done", "Completed"), member("done", phase="Succeeded")],
        group("next", "Pending"),
        b.manifest("batch.volcano.sh/v1alpha1", "Job", "lost", queue="gpu"),
        b.pod_group(name="elsewhere"),
    )
    return signed_in(viewer)


def test_it_shows_who_uses_quota_while_running_nothing_and_who_waits(client, stage):
    page = client.get(PATH)
    sections = {
        part: [e.object.name for e, _ in page.context[part]] for part in ("idle", "waiting", "running")
    }
    assert sections == {
        "idle": ["ownerless", "unplaced", "unread"],
        "waiting": ["next", "lost"],
        "running": ["busy"],
    }
    assert "3 PodGroups use 96 CPU, 0 B of memory and 24 GPUs" in text_of(page)
    assert f"/findings/{stage.finding('ownerless').pk}/" in page.text
    assert stays_text(page)


def test_the_list_totals_each_queue(client):
    assert "default 1 4 0 0 0 gpu 3 96 24 2 1" in text_of(client.get("/clusters/prod/queues/"))
    assert "This queue is empty" in text_of(client.get("/clusters/prod/queues/nope/"))


def test_with_pods_unread_no_group_is_called_idle(client, stage):
    stage.unread = [kinds.POD]
    stage.read()
    text = text_of(client.get(PATH))
    assert "pods could not be read" in text and "running nothing" not in text
