import msgspec
import pytest

from reconciler.model import kinds
from reconciler.model.decode import decode_object
from reconciler.model.wire.registry import WIRE_TYPES
from tests import builders as b
from tests.reconciler.planner.scaledown.sets import managed, revisions


@pytest.mark.parametrize("kind", WIRE_TYPES, ids=lambda kind: kind.key)
def test_every_version_decodes_from_a_bare_list_item_and_survives_storage(kind):
    for version in kind.versions:
        api_version = f"{kind.group}/{version}".lstrip("/")
        item = msgspec.json.decode(b'{"metadata": {"name": "x"}}', type=WIRE_TYPES[kind]).normalised(
            api_version
        )
        assert (item.ref.kind, item.ref.api_version) == (kind.name, api_version)
        assert msgspec.msgpack.decode(msgspec.msgpack.encode(item), type=type(item)) == item


def test_every_workload_kind_has_a_wire_form():
    assert set(kinds.WORKLOADS) <= WIRE_TYPES.keys()


@pytest.mark.parametrize(
    ("version", "strategy", "reuses"),
    [
        ("v1alpha1", {}, True),
        ("v1alpha1", {"disablePVCReuse": True}, False),
        ("v1beta1", {}, False),
        ("v1beta1", {"enablePVCReuse": True}, True),
    ],
)
def test_the_default_for_claim_reuse_differs_by_version(version, strategy, reuses):
    assert decode_object(b.clone_set(version=version, scaleStrategy=strategy)).reuses_claims == reuses


def test_both_layouts_of_the_update_strategy_mean_the_same():
    rolling = {"partition": "30%", "paused": True, "maxSurge": 2, "maxUnavailable": 0}
    alpha = b.clone_set(updateStrategy=rolling | {"type": "InPlaceOnly"})
    beta = b.clone_set(
        version="v1beta1", updateStrategy={"rollingUpdate": rolling | {"podUpdatePolicy": "InPlaceOnly"}}
    )
    for each in map(decode_object, (alpha, beta)):
        assert (each.partition, each.paused, each.max_surge, each.max_unavailable) == ("30%", True, 2, 0)
        assert each.update_policy == "InPlaceOnly"


def test_managers_are_kept_for_the_two_fields_and_survive_storage():
    [manifest] = managed([b.clone_set()], "argocd-controller", {"f:updateStrategy": {"f:paused": {}}})
    manifest["metadata"]["managedFields"] += [
        {"manager": "kubectl", "fieldsV1": {"f:spec": {"f:replicas": {}}}},
        {"manager": "kruise-manager", "fieldsV1": {"f:status": {"f:replicas": {}}}},
    ]
    workload = decode_object(manifest)
    assert (workload.managers.replicas, workload.managers.paused) == (("kubectl",), ("argocd-controller",))
    assert msgspec.msgpack.decode(msgspec.msgpack.encode(workload), type=type(workload)) == workload


def test_jobs_finish_and_a_cron_jobs_template_is_found():
    done = {"conditions": [{"type": "Failed", "status": "True"}]}
    job = b.workload("Job", "load", api_version="batch/v1", replicas=None, claims=["input"], status=done)
    cron = b.manifest("batch/v1", "CronJob", "nightly", jobTemplate={"spec": job["spec"]})
    assert [
        (each.finished, each.replicas, each.template.named_claims) for each in map(decode_object, (job, cron))
    ] == [
        (True, None, ("input",)),
        (False, None, ("input",)),
    ]


def test_a_revision_holds_no_environment_value():
    _, manifest = revisions(b.clone_set(), {"env": [{"name": "PASSWORD", "value": "hunter2"}]})
    manifest["metadata"]["annotations"]["copied-from-the-set"] = "hunter2"
    revision = decode_object(manifest)
    assert revision.beyond_images
    assert b"hunter2" not in msgspec.msgpack.encode(revision)


@pytest.mark.parametrize("data", [None, 7, {"spec": {"template": {"spec": {"containers": "none"}}}}])
def test_a_revision_with_odd_data_has_no_digest(data):
    assert decode_object(revisions(b.clone_set(), {})[0] | {"data": data}).beyond_images == ""
