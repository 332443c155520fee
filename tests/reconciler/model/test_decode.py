import json

import msgspec
import pytest

from reconciler.model import kinds
from reconciler.model.custom import CustomResource
from reconciler.model.decode import Undecodable, decode_item, decode_object, decode_page
from tests import builders as b


def page(*items, **metadata):
    bare = [
        {key: value for key, value in item.items() if key not in ("apiVersion", "kind")} for item in items
    ]
    return json.dumps({"metadata": metadata, "items": bare}).encode()


@pytest.mark.parametrize("manifest", [b.pod(), b.claim(), b.clone_set(), b.pod_group(name="g"), b.node()])
def test_an_item_of_a_typed_list_equals_the_whole_manifest(manifest):
    kind = kinds.kind_of(manifest["apiVersion"], manifest["kind"])
    body = page(manifest, resourceVersion="7", **{"continue": "next"})
    objects, meta = decode_page(kind, manifest["apiVersion"], body)
    assert objects == [decode_object(manifest)]
    assert objects[0].ref.api_version == manifest["apiVersion"]
    assert (meta.resource_version, meta.next_page) == ("7", "next")


@pytest.mark.parametrize("kind", kinds.KNOWN, ids=lambda kind: kind.key)
def test_every_known_kind_has_a_model(kind):
    api_version = f"{kind.group}/{kind.versions[0]}".lstrip("/")
    item = decode_item(kind, api_version, b'{"metadata": {"name": "a"}, "spec": {}, "unknown": [1]}')
    assert not isinstance(item, CustomResource)
    assert (item.ref.api_version, item.ref.kind) == (api_version, kind.name)


def test_a_null_is_a_field_left_out():
    pod = b.pod(claims=["data"])
    pod["metadata"] |= {"labels": None, "ownerReferences": None}
    pod["spec"]["volumes"][0]["ephemeral"] = None
    assert decode_page(kinds.POD, "v1", page(pod))[0] == [decode_object(b.pod(claims=["data"]))]


def test_the_object_at_fault_is_named_with_its_field():
    with pytest.raises(Undecodable, match=r"Pod shop/bad could not be decoded: .*\$\.spec\.volumes"):
        decode_page(kinds.POD, "v1", page(b.pod("good"), b.pod("bad", volumes="all")))


@pytest.mark.parametrize("kind", ["Secret", "ConfigMap", "Event"])
def test_some_kinds_are_never_kept(kind):
    assert decode_object(b.manifest("v1", kind, "a")) is None


def test_no_environment_value_is_held():
    spec = {"containers": [{"name": "app", "env": [{"name": "KEY", "value": "hunter2"}]}]}
    copy = {"kubectl.kubernetes.io/last-applied-configuration": json.dumps(spec)}
    manifests = [
        b.pod(annotations=copy, **spec),
        b.workload("Deployment", "a", annotations=copy, template={"spec": spec}),
        b.clone_set(annotations=copy, template={"spec": spec}),
        b.manifest("apps/v1", "ControllerRevision", "a", owner=b.clone_set())
        | {"data": {"spec": {"template": {"spec": spec}}}},
        b.manifest("argoproj.io/v1alpha1", "Rollout", "a", annotations=copy, template={"spec": spec}),
    ]
    assert b"hunter2" not in msgspec.json.encode([decode_object(manifest) for manifest in manifests])
