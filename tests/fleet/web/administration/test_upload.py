import json

import pytest
from django.core.files.uploadedfile import SimpleUploadedFile

from fleet.models import AuditEntry, Cluster, Finding, Shard
from tests import builders as b

PAGE = "/clusters/-/upload/"


def dump(*claims, padding=0):
    objects = [b.node(), b.pod("idle"), *(item for name in claims for item in b.stored(name))]
    text = json.dumps({"apiVersion": "v1", "kind": "List", "items": objects}) + " " * padding
    return SimpleUploadedFile("dump.json", text.encode())


@pytest.fixture
def page(admin, signed_in):
    return signed_in(admin)


def test_a_dump_becomes_a_read_only_cluster_that_a_newer_dump_replaces(page):
    reply = page.post(PAGE, {"name": "copy", "files": dump("scratch", padding=5 * 1024**2)})
    assert reply["Location"] == "/clusters/copy/"
    assert Cluster.objects.values_list("source", "allow_writes").get() == ("upload", False)
    assert [finding.name for finding in Finding.objects.open()] == ["scratch"]
    page.post("/clusters/copy/settings/dump/", {"files": dump("newer")})
    assert [finding.name for finding in Finding.objects.open()] == ["newer"]


@pytest.mark.parametrize("content", [b"", b'{"items": [', b"\x89PNG\0"])
def test_a_bad_file_is_named_and_leaves_no_cluster(page, content):
    reply = page.post(PAGE, {"name": "copy", "files": [dump(), SimpleUploadedFile("<b>.json", content)]})
    assert reply.status_code == 400
    assert "&lt;b&gt;.json" in reply.text
    assert not Cluster.objects.exists()
    assert not AuditEntry.objects.exists()


def test_a_dump_never_replaces_a_live_cluster(page, cluster):
    assert page.post(PAGE, {"name": "prod", "files": dump("scratch")}).status_code == 400
    assert page.post("/clusters/prod/settings/dump/", {"files": dump("scratch")}).status_code == 409
    assert not Shard.objects.exists()
