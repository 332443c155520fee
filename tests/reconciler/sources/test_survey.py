"""Custom kinds that no table lists, on a real API server in which nothing else runs."""

from datetime import UTC, datetime

import msgspec
import pytest
import yaml

from reconciler.executor.run import read_for
from reconciler.model.custom import CustomResource
from reconciler.model.policy import Policy
from reconciler.planner.make import make_plan
from reconciler.planner.request import HoldUpdates
from reconciler.planner.scan import scan
from reconciler.sources import listing, watch
from reconciler.sources.connection import Patience
from reconciler.sources.kubeconfig import from_file
from reconciler.sources.live import read_snapshot
from reconciler.sources.permissions import role_rules
from tests.fleet.cli.running import run
from tests.lab import manifests as m
from tests.lab.control_plane import start_lab
from tests.lab.crds import definition
from tests.lab.proxy import ALWAYS, FaultProxy, fail
from tests.lab.waiting import eventually
from tests.reconciler.executor.harness import fix, ref_of

EAGER = Policy(min_age_seconds=0)
TYPES = {
    "Backup": ("backup.example.com/v1", "backups"),
    "Shard": ("db.example.com/v1", "shards"),
    "Database": ("top.example.com/v1", "databases"),
    "SealedSecret": ("keys.example.com/v1", "sealedsecrets"),
}


def thing(kind, namespace, name, owner=None, **spec):
    return m.manifest(TYPES[kind][0], kind, namespace, name, spec, owner=owner)


@pytest.fixture(scope="module")
def still(own_servers):
    """In `shop`, a Backup names one of two unused PVCs. In `busy` all is in use, under a chain of owners."""
    with start_lab(controllers=(), stand_ins=False, nodes=0) as lab:
        lab.define(*(definition(version, kind, plural) for kind, (version, plural) in TYPES.items()))
        lab.resources |= {kind: (*rest, True) for kind, rest in TYPES.items()}
        for name in ("shop", "busy"):
            lab.add_namespace(name)
        for name in ("orphan", "dumps"):
            lab.create(m.claim("shop", name))
        lab.create(thing("Backup", "shop", "monday", into="dumps", password="hunter2"))
        for number in range(3):
            lab.create(thing("Backup", "busy", f"other-{number}"))
        shard = lab.create(thing("Shard", "busy", "a", owner=lab.create(thing("Database", "busy", "db"))))
        lab.create(m.claim("busy", "used", owner=shard))
        lab.create(m.pod("busy", "app", claims=["used"]))
        lab.create(m.cloneset("busy", "web"))
        yield lab


@pytest.fixture
def proxy(still):
    with FaultProxy(still) as running:
        yield running


@pytest.fixture
def connection(proxy):
    with from_file(proxy.kubeconfig) as opened:
        opened.patience = Patience(connect=60, reply=60, page=60, pauses=(0, 0, 0))
        yield opened


def found(snapshot):
    return {
        each.object.name: each for each in scan(snapshot, EAGER, datetime.now(UTC), ["orphan-claim"]).findings
    }


def offered(snapshot):
    return sorted(name for name, finding in found(snapshot).items() if finding.remedies)


def lists_of(proxy, plural):
    return [
        r.path.partition("?")[0] for r in proxy.requests if f"/{plural}?" in r.path and "watch" not in r.path
    ]


def test_any_kind_is_looked_at_but_one_that_may_hold_credentials(connection, proxy):
    snapshot = read_snapshot(connection, EAGER)
    assert offered(snapshot) == ["orphan"]
    assert "Backup shop/monday has its name in a field" in found(snapshot)["dumps"].withheld[0]
    assert len(lists_of(proxy, "backups")) == len(lists_of(proxy, "shards")) == 1
    assert not any("secrets" in request.path for request in proxy.requests)


def test_a_large_kind_is_listed_only_where_a_pvc_is_unused(connection, proxy, monkeypatch):
    monkeypatch.setattr(listing, "SMALL_KIND", 2)
    assert offered(read_snapshot(connection, EAGER)) == ["orphan"]
    assert lists_of(proxy, "backups")[1:] == ["/apis/backup.example.com/v1/namespaces/shop/backups"]


def test_a_plans_read_follows_owners_to_any_depth_and_lists_no_other_kind(still, connection):
    snapshot = read_for(connection, EAGER, HoldUpdates(ref_of(still.get("CloneSet", "busy", "web"))))
    assert {each.kind for each in snapshot.all(CustomResource)} == {"Shard", "Database"}


def test_a_finding_names_the_kinds_that_are_forbidden_and_the_printed_role_opens_them(still):
    user = still.user(role_rules(EAGER, writes=False))
    snapshot = read_snapshot(from_file(user.kubeconfig), EAGER)
    assert (offered(snapshot), snapshot.coverage.unread) == (["dumps", "orphan"], ())
    assert (
        "may refer to this PVC: backups.backup.example.com, databases"
        in found(snapshot)["dumps"].evidence[-1]
    )

    printed = run("rbac", "--crds", "--kubeconfig", user.kubeconfig).stdout
    assert "secrets" not in printed and "*" not in printed
    user.set_rules(yaml.safe_load(printed)["rules"])
    snapshot = read_snapshot(from_file(user.kubeconfig), EAGER)
    assert (offered(snapshot), snapshot.coverage.unlisted) == (["orphan"], ())


def test_a_kind_that_may_be_listed_only_in_the_namespace_is_found_there(connection, proxy):
    proxy.on("GET", r"v1/backups\?", fail(403), times=ALWAYS)
    snapshot = read_snapshot(connection, EAGER)
    assert (offered(snapshot), snapshot.coverage.unlisted) == (["orphan"], ())


def test_a_list_that_fails_frees_no_pvc(connection, proxy):
    proxy.on("GET", r"/backups\?", fail(500), times=ALWAYS)
    snapshot = read_snapshot(connection, EAGER)
    assert (offered(snapshot), snapshot.coverage.unread) == ([], ())
    assert "failed to list backups.backup.example.com" in found(snapshot)["dumps"].withheld[0]


@pytest.mark.parametrize(
    ("pattern", "status"),
    [(r"/shards\?", 404), (r"^/apis/db.example.com/v1$", 503)],
    ids=["removed", "silent"],
)
def test_a_kind_that_comes_and_goes_changes_no_offer_and_no_plan(still, connection, proxy, pattern, status):
    request = fix(still.get("PersistentVolumeClaim", "shop", "orphan"), "orphan-claim", "delete")

    def state():
        plan = make_plan(read_for(connection, EAGER, request), EAGER, datetime.now(UTC), request)
        return offered(read_snapshot(connection, EAGER)), plan.digest

    before = state()
    rule = proxy.on("GET", pattern, fail(status), times=ALWAYS)
    assert (state(), bool(rule.hits)) == (before, True)


@pytest.mark.parametrize("small", [200, 2], ids=["small", "large"])
def test_they_are_followed_by_watch_and_no_other_word_of_theirs_is_kept(
    still, connection, proxy, monkeypatch, small
):
    monkeypatch.setattr(listing, "SMALL_KIND", small)
    monkeypatch.setattr(watch, "MOST_LISTED", 0)
    mirrors = [watch.list_all(connection, EAGER)]
    late = still.create(thing("Backup", "shop", "late", into="orphan", password="hunter2"))

    def caught_up():
        mirrors.append(watch.catch_up(connection, EAGER, mirrors[-1].objects, mirrors[-1].cursors))
        return offered(mirrors[-1].snapshot)

    try:
        eventually(lambda: caught_up() == [])
    finally:
        still.delete(late)
    eventually(lambda: caught_up() == ["orphan"])
    assert "backups.backup.example.com" in mirrors[-1].watched
    assert all(b"hunter2" not in msgspec.json.encode(mirror.objects) for mirror in mirrors)


def test_a_catch_up_does_not_ask_again_for_what_was_forbidden(connection, proxy):
    mirror = watch.catch_up(connection, EAGER, {}, {}, ["backups.backup.example.com"])
    assert (lists_of(proxy, "backups"), mirror.snapshot.coverage.unlisted) == (
        [],
        ("backups.backup.example.com",),
    )
