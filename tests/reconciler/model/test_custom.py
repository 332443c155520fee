import msgspec
import pytest

from reconciler.model.claim_mentions import MOST_SUBSTITUTIONS
from reconciler.model.custom import BUILT_IN, CustomResource, custom_kinds, reduce_custom
from reconciler.model.policy import Policy
from tests import builders as b

EVICTED = {"type": "Failed", "status": "True", "reason": "MPIJobEvicted"}


def reduced(api_version="example.com/v1", kind="Thing", **rest):
    return reduce_custom(b.manifest(api_version, kind, "thing", **rest))


def parameter(name, value):
    return {"name": name, "value": value}


@pytest.mark.parametrize(
    "spec",
    [
        {"tasks": [{"template": {"spec": {"volumes": b.mounts("data")}}}]},
        {"volumes": [{"volumeClaimName": "data"}]},
        {"volumes": [{"dataVolume": {"name": "data"}}]},
        {"dataVolume": "data"},
        {"dataVolumeTemplates": [{"metadata": {"name": "data"}}]},
        {"sparkConf": {"spark.kubernetes.driver.volumes.persistentVolumeClaim.d.options.claimName": "data"}},
        {"predictor": {"model": {"storageUri": "pvc://data/models/1"}}},
        {"predictor": {"storageUris": [{"uri": "pvc://data"}]}},
        {"env": [{"name": "STORAGE_URI", "value": "pvc://data/model"}]},
        {"podSpecPatch": '{"volumes": [{"persistentVolumeClaim": {"claimName": "data"}}]}'},
        {"resource": {"manifest": "persistentVolumeClaim:\n  claimName: data\n  readOnly: true"}},
        {"claimName": "{{workflow.parameters.v}}", "arguments": {"parameters": [parameter("v", "data")]}},
        {"claimName": "da$(params.v)", "params": [{"name": "v", "default": "ta"}]},
        {
            "podSpecPatch": "claimName: '{{ inputs.parameters.inner }}'",
            "parameters": [parameter("inner", "{{workflow.parameters.outer}}"), parameter("outer", "data")],
        },
        {"workflowTemplateRef": {"name": "t"}, "parameters": [parameter("existingPVC", "data")]},
        {"sourcePVC": "data"},
        {"source": {"kind": "PersistentVolumeClaim", "name": "data"}},
    ],
)
def test_the_ways_to_name_a_claim(spec):
    assert reduced(**spec).claims == (("shop", "data"),)


def test_a_workspace_names_its_home():
    workspace = reduced("kubeflow.org/v1beta1", "Workspace", podTemplate={"volumes": {"home": "data"}})
    assert workspace.claims == (("shop", "data"),)


def test_parameters_that_refer_to_themselves_come_to_an_end():
    values = ["data", "$(params.v)$(params.v)", "a$(params.v)", "b$(params.v)"]
    claims = reduced(claimName="$(params.v)", params=[parameter("v", value) for value in values]).claims
    assert {("shop", "data"), ("shop", "abdata")} <= set(claims)
    assert len(claims) < MOST_SUBSTITUTIONS


@pytest.mark.parametrize("odd", [None, 3, "text", [], [[1]], {"claimName": 3, "pvc": [], "replicas": True}])
def test_a_spec_or_status_may_have_any_shape(odd):
    resource = reduce_custom(b.manifest("example.com/v1", "Thing", "thing") | {"spec": odd, "status": odd})
    assert (resource.claims, resource.finished, resource.replicas) == ((), False, None)


@pytest.mark.parametrize(
    ("group", "status", "finished"),
    [
        ("argoproj.io", {"phase": "Error"}, True),
        ("argoproj.io", {"phase": "Running", "conditions": [{"type": "Completed", "status": "True"}]}, False),
        ("batch.volcano.sh", {"state": {"phase": "Terminated"}}, True),
        ("batch.volcano.sh", {"state": {"phase": "Restarting"}}, False),
        ("sparkoperator.k8s.io", {"applicationState": {"state": "COMPLETED"}}, True),
        ("ray.io", {"jobDeploymentStatus": "Complete"}, True),
        ("kubeflow.org", {"conditions": [{"type": "Succeeded", "status": "True"}]}, True),
        ("kubeflow.org", {"conditions": [{"type": "Succeeded", "status": "False"}]}, False),
        ("kubeflow.org", {"conditions": [EVICTED]}, False),
        ("kubeflow.org", {"conditions": [EVICTED], "completionTime": "2026-06-01T00:00:00Z"}, True),
        ("tekton.dev", {"conditions": [{"type": "Succeeded", "status": "False"}]}, True),
        ("tekton.dev", {"conditions": [{"type": "Succeeded", "status": "Unknown"}]}, False),
    ],
)
def test_finished(group, status, finished):
    assert reduced(f"{group}/v1", status=status).finished == finished


def test_it_packs_and_holds_no_environment_value():
    env = {"env": [{"name": "PASSWORD", "value": "hunter2"}], "params": [parameter("token", "hunter2")]}
    resource = reduced(containers=[env], claimName="data", replicas=0, annotations={"copy": str(env)})
    packed = msgspec.msgpack.encode(resource)
    assert b"hunter2" not in packed
    assert msgspec.msgpack.decode(packed, type=CustomResource) == resource


def test_a_policy_adds_only_kinds_that_are_not_read_already():
    policy = Policy(
        custom_kinds=("caches.example.com", "caches.example.com", "rollouts.argoproj.io", "jobs.batch")
    )
    assert [kind.key for kind in custom_kinds(policy)[len(BUILT_IN) :]] == ["caches.example.com"]


def test_a_live_read_takes_every_kind_that_has_a_meaning_of_its_own():
    special = {
        "applications.argoproj.io",
        "datavolumes.cdi.kubevirt.io",
        "volumesnapshots.snapshot.storage.k8s.io",
    }
    assert special <= {kind.key for kind in custom_kinds(Policy())}
