import json

import pytest
from django.core.files.uploadedfile import SimpleUploadedFile

from fleet.models import AuditEntry, Cluster, Finding, Shard
from tests import builders as b
from tests.reconciler.sources.test_bundles import as_archive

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


@pytest.mark.parametrize("objects", [[], [b.manifest("networking.k8s.io/v1", "Ingress", "web")]])
def test_an_upload_with_no_objects_never_replaces_a_good_one(page, objects):
    page.post(PAGE, {"name": "copy", "files": dump("scratch")})
    empty = SimpleUploadedFile(
        "none.json", json.dumps({"apiVersion": "v1", "kind": "List", "items": objects}).encode()
    )
    reply = page.post("/clusters/copy/settings/dump/", {"files": empty})
    assert (reply.status_code, "nothing was stored" in reply.text) == (400, True)
    assert [finding.name for finding in Finding.objects.open()] == ["scratch"]


def test_the_clusters_page_says_what_a_bundle_left_out(page, tmp_path):
    undated = b.claim("undated", bound=False)
    del undated["metadata"]["creationTimestamp"]
    archive = as_archive({"dump.json": [b.node(), b.pod(), undated], "<b>.json": {"version": 1}}, tmp_path)
    files = SimpleUploadedFile(archive.name, archive.read_bytes())
    text = page.post(PAGE, {"name": "copy", "files": files}, follow=True).text
    assert "the creation time is missing: 1 object" in text
    assert "&lt;b&gt;.json</code> contains something with no" in text
    assert "has no open finding" not in text
