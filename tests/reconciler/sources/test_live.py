import json
import re
from dataclasses import replace
from datetime import UTC, datetime, timedelta

import pytest

from reconciler.model import kinds
from reconciler.model.custom import CustomResource
from reconciler.model.policy import Policy
from reconciler.model.snapshot import COMPLETE
from reconciler.model.workload import Workload
from reconciler.planner.scan import scan
from reconciler.sources import listing
from reconciler.sources.connection import Patience
from reconciler.sources.errors import BadCertificate, ClusterError, Rejected, TimedOut, Unreachable
from reconciler.sources.extent import Extent
from reconciler.sources.kubeconfig import from_file, from_inline
from reconciler.sources.live import cluster_identity, list_objects, read_snapshot
from tests.lab import manifests as m
from tests.lab.control_plane import start_lab
from tests.lab.crds import definition, definitions
from tests.lab.proxy import ALWAYS, FaultProxy, cut_body, fail, gone, hang
from tests.lab.waiting import eventually
from tests.reconciler.sources.scripted_server import encoded

POLICY = Policy()
NO_PAUSES = Patience(connect=60, reply=60, page=60, pauses=(0, 0, 0))
PODS = r"/pods\?"
LATER_PODS = r"/pods\?.*continue="


def read(kubeconfig, patience=NO_PAUSES, policy=POLICY, **extent):
    with from_file(kubeconfig) as connection:
        connection.patience = patience
        return read_snapshot(connection, policy, Extent(**extent))


def unread(snapshot):
    return {each.kind: each.reason for each in snapshot.coverage.unread}


def orphans(snapshot, namespace):
    findings = scan(snapshot, POLICY, datetime.now(UTC) + timedelta(1), ["orphan-claim"]).findings
    return [finding.object.name for finding in findings if finding.namespace == namespace]


def answer(body):
    return lambda exchange: exchange.reply(200, [], json.dumps(body).encode())


@pytest.fixture(scope="module")
def staged(lab):
    """A namespace with one orphan, and one claim that only the last of five pods uses."""
    with lab.scratch_namespace() as namespace:
        for name in ("orphan", "used"):
            lab.bound_claim(namespace, name)
        for number in range(5):
            lab.create(m.pod(namespace, f"pod-{number}", claims=["used"] * (number == 4), node="node-1"))
        yield namespace


@pytest.fixture
def small_pages(monkeypatch):
    monkeypatch.setattr(listing, "PAGE_SIZE", 2)
    monkeypatch.setattr(listing, "LARGEST_PAGE_SIZE", 2)


def test_a_whole_read_is_paged_and_reads_what_protects_last(staged, proxy, small_pages):
    snapshot = read(proxy.kubeconfig)
    assert snapshot.coverage == COMPLETE
    assert orphans(snapshot, staged) == ["orphan"]

    lists = [request.path for request in proxy.requests if "limit=" in request.path]
    plurals = list(dict.fromkeys(re.search(r"(\w+)\?", path)[1] for path in lists))
    assert plurals[:4] == ["persistentvolumeclaims", "persistentvolumes", "podgroups", "clonesets"]
    assert plurals[-3:] == ["pods", "nodes", "namespaces"]
    assert sum("/pods?" in path for path in lists) >= 3
    assert not any("resourceVersion" in path for path in lists)
    assert {request.method for request in proxy.requests} == {"GET"}


@pytest.mark.parametrize(
    "fault",
    [fail(429, retry_after=0), fail(500), gone(), cut_body()],
    ids=["429", "500", "410", "cut"],
)
class TestAFaultBetweenPages:
    def test_that_passes_changes_nothing(self, staged, proxy, small_pages, fault):
        rule = proxy.on("GET", LATER_PODS, fault, times=2)
        snapshot = read(proxy.kubeconfig, namespace=staged, local=[kinds.POD])
        assert (rule.hits, unread(snapshot), orphans(snapshot, staged)) == (2, {}, ["orphan"])
        assert [pod.name for pod in snapshot.pods_on("node-1")] == [f"pod-{n}" for n in range(5)]

    def test_that_lasts_leaves_the_kind_unread_and_calls_nothing_an_orphan(
        self, staged, proxy, small_pages, fault
    ):
        proxy.on("GET", LATER_PODS, fault, times=ALWAYS)
        snapshot = read(proxy.kubeconfig)
        assert (list(unread(snapshot)), orphans(snapshot, staged)) == (["pods"], [])
        assert snapshot.pods_on("node-1") == []
        assert "node-1" in snapshot.nodes


def test_after_a_410_the_list_starts_again(staged, proxy, small_pages):
    proxy.on("GET", LATER_PODS, gone())
    read(proxy.kubeconfig, namespace=staged, kinds=[kinds.POD])
    assert ["continue=" in r.path for r in proxy.requests[1:]] == [False, True, False, True, True]


def test_custom_kinds_whose_token_comes_last_are_paged_too(lab, namespace, small_pages):
    names = [lab.create(m.podgroup(namespace, f"group-{n}"))["metadata"]["name"] for n in range(5)]
    listed = list_objects(
        from_file(lab.kubeconfig), kinds.VOLCANO_GROUP, "scheduling.volcano.sh/v1beta1", namespace
    )
    assert [group.name for group in listed] == names


def test_a_bad_object_on_an_early_page_is_not_lost(staged, proxy, small_pages):
    def spoil(exchange):
        exchange.reply(200, [], exchange.forward().read().replace(b'"nodeName":"node-1"', b'"nodeName":1'))

    proxy.on("GET", PODS, spoil)
    snapshot = read(proxy.kubeconfig, namespace=staged, local=[kinds.POD])
    assert f"Pod {staged}/pod-0 could not" in unread(snapshot)["pods"]


def hanging_on(proxy, pattern):
    """A connection that is impatient only where it will hang, so that a busy machine fails nothing else."""
    proxy.on("GET", pattern, hang(), times=ALWAYS)
    connection = from_file(proxy.kubeconfig)
    get_page = connection.get_page

    def choosy(path, *rest):
        connection.patience = replace(NO_PAUSES, page=0.2) if re.search(pattern, f"{path}?") else NO_PAUSES
        return get_page(path, *rest)

    connection.get_page = choosy
    return connection


@pytest.mark.parametrize(
    ("pattern", "lost"),
    [(PODS, [kinds.POD]), (r"kruise.*sets\?", [kinds.CLONE_SET, kinds.ADVANCED_STATEFUL_SET])],
)
def test_a_kind_that_hangs_is_unread(staged, proxy, pattern, lost):
    snapshot = read_snapshot(hanging_on(proxy, pattern), POLICY)
    assert list(unread(snapshot)) == [kind.key for kind in lost]
    assert all("timed out" in reason for reason in unread(snapshot).values())
    assert not any(f.remedies for f in scan(snapshot, POLICY, datetime.now(UTC) + timedelta(1)).findings)


def test_a_cluster_whose_every_list_hangs_is_given_up_early(proxy):
    with pytest.raises(TimedOut):
        read_snapshot(hanging_on(proxy, r"/v1\w*/\w+\?"), POLICY)
    assert sum("limit=" in request.path for request in proxy.requests) <= 3


def test_a_cluster_that_goes_away_midway_raises(proxy):
    proxy.on("GET", "", cut_body(), skip=3, times=ALWAYS)
    with pytest.raises(Unreachable):
        read(proxy.kubeconfig)


def test_credentials_that_expire_midway_raise(proxy):
    proxy.on("GET", PODS, fail(401), times=ALWAYS)
    with pytest.raises(Rejected, match="HTTP 401"):
        read(proxy.kubeconfig)


@pytest.mark.parametrize(
    ("body", "reason"),
    [
        ({}, "not a whole list"),
        ({"kind": "Status", "metadata": {}}, "not a whole list"),
        ({"metadata": {"continue": "again"}, "items": []}, "same page"),
        (
            {
                "metadata": {},
                "items": [{"metadata": {"namespace": "a", "name": "b"}, "spec": {"volumes": 1}}],
            },
            r"Pod a/b could not be decoded: .*spec\.volumes",
        ),
    ],
)
def test_a_reply_that_is_not_a_list_of_pods_leaves_them_unread(staged, proxy, body, reason):
    proxy.on("GET", PODS, answer(body), times=ALWAYS)
    snapshot = read(proxy.kubeconfig)
    assert re.search(reason, unread(snapshot)["pods"])
    assert orphans(snapshot, staged) == []


def test_a_real_object_that_cannot_be_decoded_is_named(lab, namespace):
    lab.create(m.podgroup(namespace, "odd", queue=["not", "text"]))
    reason = unread(read(lab.kubeconfig))[kinds.VOLCANO_GROUP.key]
    assert f"PodGroup {namespace}/odd could not be decoded" in reason


@pytest.mark.parametrize(
    ("pattern", "code", "lost", "kept"),
    [
        ("^/apis$", 503, [kinds.CLONE_SET, kinds.UNAVAILABLE_BUDGET, kinds.CUSTOM], kinds.DEPLOYMENT),
        ("^/apis$", 403, [kinds.CLONE_SET, kinds.VOLCANO_GROUP, kinds.CUSTOM], kinds.POD),
        (r"^/apis/apps.kruise.io/\w+$", 503, [kinds.CLONE_SET, kinds.CUSTOM], kinds.VOLCANO_GROUP),
        (r"/clonesets\?", 404, [kinds.CLONE_SET], kinds.ADVANCED_STATEFUL_SET),
    ],
)
def test_failed_or_stale_discovery_is_unread(proxy, pattern, code, lost, kept):
    proxy.on("GET", pattern, fail(code), times=ALWAYS)
    snapshot = read(proxy.kubeconfig)
    assert [gap.kind for gap in snapshot.gaps([*lost, kept])] == [kind.key for kind in lost]
    assert all(f"HTTP {code}" in reason for reason in unread(snapshot).values())


def test_forbidden_pods_are_unread_with_the_servers_reason(lab, staged):
    others = [kind.plural for kind in kinds.KNOWN if kind != kinds.POD]
    user = lab.user([{"apiGroups": ["*"], "resources": others, "verbs": ["list"]}])
    snapshot = read(user.kubeconfig)
    assert unread(snapshot)["pods"].startswith("HTTP 403: pods is forbidden")
    assert orphans(snapshot, staged) == []


def test_a_wrong_token_or_authority_raises(lab, client_pair):
    with pytest.raises(Rejected, match="HTTP 401: the credentials were refused"):
        read_snapshot(from_inline(lab.kubeconfig.read_text().replace(lab.token, "wrong")), POLICY)
    text = lab.kubeconfig.read_text().replace(encoded(lab.authority), encoded(client_pair[0]))
    with pytest.raises(BadCertificate):
        read_snapshot(from_inline(text), POLICY)


def test_a_narrow_read_knows_what_it_does_not_cover(lab, staged):
    by_pods = read(lab.kubeconfig, namespace="default", local=[kinds.POD])
    assert [gap.kind for gap in by_pods.gaps([kinds.CLAIM, kinds.POD], staged)] == ["pods"]
    assert orphans(by_pods, staged) == []

    by_namespace = read(lab.kubeconfig, namespace=staged, kinds=[kinds.CLAIM, kinds.NODE, kinds.CUSTOM])
    assert by_namespace.coverage.read.keys() == {kinds.CLAIM.key, "nodes", kinds.CUSTOM.key}
    assert [gap.kind for gap in by_namespace.gaps([kinds.CLAIM, kinds.NODE])] == [kinds.CLAIM.key]


def test_a_namespace_cannot_steer_the_request(proxy):
    with pytest.raises(ClusterError, match="not the name of a namespace"):
        list_objects(from_file(proxy.kubeconfig), kinds.POD, "v1", "default/secrets/x/..")
    assert proxy.requests == []


def test_identity_is_the_uid_of_kube_system(lab):
    expected = lab.get("Namespace", "", "kube-system")["metadata"]["uid"]
    assert cluster_identity(from_file(lab.kubeconfig)) == expected


def test_a_cluster_with_no_crds_is_complete_and_new_ones_are_then_found(own_servers):
    policy = Policy(custom_kinds=("caches.example.com",))
    with start_lab(crds=False, controllers=(), stand_ins=False, nodes=1) as bare:
        assert read(bare.kubeconfig, policy=policy).coverage == COMPLETE

        bare.define(*definitions("v1beta1"), definition("example.com/v1", "Cache", "caches"))
        bare.resources["Cache"] = ("example.com/v1", "caches", True)
        bare.create(m.cloneset("default", "web", version="v1beta1"))
        bare.create(m.manifest("example.com/v1", "Cache", "default", "c", {"disk": {"claimName": "data"}}))

        def both_seen():
            snapshot = read(bare.kubeconfig, policy=policy)
            return snapshot.all(Workload) and snapshot.all(CustomResource) and snapshot

        snapshot = eventually(both_seen)
        [cloneset], [cache] = snapshot.all(Workload), snapshot.all(CustomResource)
        assert (cloneset.api_version, cloneset.reuses_claims) == ("apps.kruise.io/v1beta1", False)
        assert (cache.kind, cache.claims) == ("Cache", (("default", "data"),))

        known_only = [{"apiGroups": ["*"], "resources": [k.plural for k in kinds.KNOWN], "verbs": ["list"]}]
        reasons = unread(read(bare.user(known_only).kubeconfig, policy=policy))
        assert list(reasons) == [kinds.CUSTOM.key]
        assert reasons[kinds.CUSTOM.key].startswith("caches.example.com: HTTP 403")


@pytest.mark.parametrize(("page_bytes", "limits"), [(10**7, [1, 4]), (100, [1, 1, 1, 1])])
def test_pages_grow_only_while_their_objects_are_small(lab, monkeypatch, page_bytes, limits):
    for name, value in {"PAGE_SIZE": 1, "LARGEST_PAGE_SIZE": 4, "PAGE_BYTES": page_bytes}.items():
        monkeypatch.setattr(listing, name, value)
    built_in = "kubernetes.io/metadata.name in (default,kube-system,kube-public,kube-node-lease)"
    with FaultProxy(lab) as proxy, from_file(proxy.kubeconfig, None) as connection:
        listed = listing.list_kind(connection, kinds.NAMESPACE, "v1", labelSelector=built_in)
    asked = [int(re.search(r"limit=(\d+)", request.path)[1]) for request in proxy.requests]
    assert (len(listed.objects), asked[: len(limits)]) == (4, limits)
