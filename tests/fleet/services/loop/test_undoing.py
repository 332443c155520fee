"""A PV whose Retain does not last counts as not protected. The test itself stands in for the operator."""

from fleet.models import Role, TrackedVolume
from reconciler.model.policy import Policy
from reconciler.sources.permissions import role_rules
from tests.fleet.cli.running import run
from tests.fleet.services.loop import test_keeping
from tests.fleet.services.loop.test_keeping import patches, turn
from tests.lab import manifests as m
from tests.lab.crds import definition
from tests.lab.waiting import eventually
from tests.reconciler.executor.states import protected

live, proxy = test_keeping.live, test_keeping.proxy


def set_policy(lab, volume, policy):
    change = {"spec": {"persistentVolumeReclaimPolicy": policy}}
    lab.request("PATCH", lab.path_of(volume), change, fieldManager="sweeper")


def test_a_retain_that_is_undone_twice_is_given_up_until_someone_sets_it(
    lab,
    live,
    proxy,
    namespace,
    admin,
    make_user,
    with_token,
    signed_in,
):
    volume, api = lab.volume_of(lab.bound_claim(namespace, "data")), with_token(admin)
    stranger = make_user("nell", Role.ADMIN, live, "billing")
    for _ in range(4):
        turn(live)
        set_policy(lab, volume, "Delete")

    assert len(patches(proxy)) == 2
    reply = api.get("/api/v1/clusters/live/protection/").json()
    assert {name for name, amount in reply["covers"].items() if amount["volumes"]} == {"undone"}
    assert reply["read_at"] == live.last_read_at.isoformat().replace("+00:00", "Z")
    [unkept] = reply["unkept"]
    assert unkept["claim_name"] == "data" and "field manager sweeper" in unkept["reason"]
    assert with_token(stranger).get("/api/v1/clusters/live/protection/").json()["unkept"] == []
    assert with_token(stranger).get("/api/v1/clusters/live/protection/admission/").status_code == 403
    assert unkept["fix"] in signed_in(admin).get("/clusters/live/protection/").content.decode()
    scope = {"scope": {"namespaces": [namespace]}}
    matches = api.post("/api/v1/clusters/live/protection/matches/", scope, "application/json").json()
    assert (matches["protected"]["volumes"], list(matches["left_out"])) == (0, ["undone"])
    assert matches["read_at"] == reply["read_at"]

    set_policy(lab, volume, "Retain")
    turn(live)
    assert protected(lab, volume) and TrackedVolume.objects.get(claim_name="data").cover == "protected"


def test_nothing_is_written_against_tidbs_operator(request, lab, live, proxy, namespace):
    lab.resources["TidbCluster"] = ("pingcap.com/v1alpha1", "tidbclusters", True)
    lab.define(kind := definition("pingcap.com/v1alpha1", "TidbCluster", "tidbclusters"))
    request.addfinalizer(lambda: (lab.delete(kind), eventually(lambda: not lab.refresh(kind))))
    proxy.user.set_rules(role_rules(Policy(custom_kinds=("tidbclusters.pingcap.com",)), writes=True))
    spec = {"pvReclaimPolicy": "Delete"}
    resource = lab.create(m.manifest("pingcap.com/v1alpha1", "TidbCluster", namespace, "orders", spec))
    lab.create(m.statefulset(namespace, "orders-tikv", 0, owner=resource))
    labels = {"app.kubernetes.io/managed-by": "tidb-operator", "app.kubernetes.io/instance": "orders"}
    volume = lab.volume_of(lab.bound_claim(namespace, "tikv-orders-tikv-0", labels=labels))
    lab.wait_ready(lab.create(m.pod(namespace, "user", claims=["tikv-orders-tikv-0"])))

    turn(live)
    by_hand = run("protect", namespace, "--yes", "--kubeconfig", proxy.kubeconfig)

    assert (TrackedVolume.objects.get(namespace=namespace).cover, patches(proxy)) == ("contested", [])
    assert by_hand.exit_code == 1 and "their operator would undo the Retain" in by_hand.stderr

    lab.patch(resource, {"spec": {"pvReclaimPolicy": "Retain"}})
    turn(live)
    assert protected(lab, volume) and TrackedVolume.objects.get(namespace=namespace).cover == "protected"
