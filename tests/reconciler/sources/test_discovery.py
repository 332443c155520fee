"""Shapes of discovery that the lab cannot serve. test_live.py has those that it can."""

import pytest

from reconciler.model import kinds
from reconciler.model.kinds import Kind
from reconciler.sources.connection import Patience
from reconciler.sources.discovery import Discovery, Served
from reconciler.sources.errors import ClusterError
from reconciler.sources.kubeconfig import from_inline

ALPHA, BETA = "apps.kruise.io/v1alpha1", "apps.kruise.io/v1beta1"


def discover(server, served):
    """`served` maps each API version to its plurals, or to the status that its discovery fails with."""
    groups = {}
    for api_version in served:
        group, version = api_version.split("/")
        groups.setdefault(group, []).extend([{"version": version}] if version else [])

    def answer(request):
        if request.path == "/apis":
            return request.reply(200, {"groups": [{"name": n, "versions": v} for n, v in groups.items()]})
        plurals = served[request.path.removeprefix("/apis/")]
        if isinstance(plurals, int):
            return request.reply(plurals, {})
        resources = [{"name": plural, "kind": "Thing", "namespaced": False} for plural in plurals]
        return request.reply(200, {"resources": resources})

    server.answer = answer
    connection = from_inline(server.kubeconfig())
    connection.patience = Patience(connect=60, reply=60, pauses=())
    return Discovery(connection)


@pytest.mark.parametrize(
    ("served", "chosen"),
    [
        ({ALPHA: ["clonesets"], BETA: ["statefulsets"]}, ALPHA),
        ({ALPHA: ["clonesets"], BETA: ["clonesets"]}, BETA),
        ({ALPHA: ["sidecarsets"]}, None),
        ({}, None),
    ],
)
def test_the_best_version_that_has_the_kind_is_chosen(server, served, chosen):
    found = discover(server, {"apps/v1": []} | served).find(kinds.CLONE_SET)
    assert found == (chosen and Served(kinds.CLONE_SET, chosen))


@pytest.mark.parametrize(
    ("served", "reason"),
    [
        ({"apps/v1": [], ALPHA: 503}, "v1alpha1 failed: HTTP 503"),
        ({"apps/v1": [], ALPHA: 404}, "v1alpha1 failed: HTTP 404"),
        ({"apps/v1": [], ALPHA: []}, "stale"),
        ({"apps/v1": [], "apps.kruise.io/": []}, "stale"),
        ({"apps/v1": [], "apps.kruise.io/v2": ["clonesets"]}, "served as v2"),
        ({}, "incomplete"),
    ],
)
def test_doubt_is_never_taken_for_absence(server, served, reason):
    discovery = discover(server, served)
    for _ in range(2):
        with pytest.raises(ClusterError, match=reason):
            discovery.find(kinds.CLONE_SET)
    assert discovery.find(kinds.POD) == Served(kinds.POD, "v1")


def test_an_older_cluster_serves_autoscalers_as_v1(server):
    discovery = discover(server, {"apps/v1": [], "autoscaling/v1": []})
    assert discovery.find(kinds.AUTOSCALER).api_version == "autoscaling/v1"


def test_a_policys_kind_takes_its_name_and_scope_from_the_cluster(server):
    discovery = discover(server, {"apps/v1": [], "example.com/v3": ["things"]})
    expected = Served(Kind("example.com", "Thing", "things", (), namespaced=False), "example.com/v3")
    assert discovery.find(Kind("example.com", "", "things", ())) == expected


@pytest.mark.parametrize(("code", "body"), [(200, b"<html>"), (200, b"{}"), (404, b"Not found")])
def test_some_other_server_is_not_an_empty_cluster(server, code, body):
    server.answer = lambda request: request.reply(code, body)
    with pytest.raises(ClusterError, match="Kubernetes API server"):
        Discovery(from_inline(server.kubeconfig()))
