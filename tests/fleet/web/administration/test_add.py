import pytest
import yaml

from fleet.models import Cluster
from reconciler.model.policy import Policy
from reconciler.sources.permissions import role_rules
from tests.fleet.kubeconfigs import TOKEN, kubeconfig
from tests.lab.processes import free_port

PAGE = "/clusters/-/add/"


@pytest.fixture
def page(admin, signed_in):
    return signed_in(admin, headers={"HX-Request": "true"})


def test_testing_names_each_missing_permission_and_stores_nothing(page, lab):
    rules = role_rules(Policy(), writes=False)
    for rule in rules:
        rule["resources"] = [resource for resource in rule["resources"] if resource != "pods"]
    text = page.post(PAGE, {"kubeconfig": lab.user(rules=rules).kubeconfig.read_text(), "test": "yes"}).text
    assert "list pods" in text
    assert "delete persistentvolumeclaims" in text
    assert "list nodes" not in text
    assert not Cluster.objects.exists()


def test_adding_with_writes_warns_that_the_credentials_only_read(page, lab):
    text = lab.user(rules=role_rules(Policy(), writes=False)).kubeconfig.read_text()
    reply = page.post(PAGE, {"name": "prod", "kubeconfig": text, "labels": "env=prod", "allow_writes": "on"})
    assert reply["HX-Redirect"] == "/clusters/prod/"
    assert Cluster.objects.values_list("labels", "allow_writes").get() == ({"env": "prod"}, True)
    settings = page.get("/clusters/prod/settings/", headers={"HX-Request": ""}).text
    assert "The credentials lack" in settings
    assert not any(secret in settings for secret in yaml.safe_load(text)["users"][0]["user"].values())


def test_a_cluster_that_does_not_answer_is_added_only_when_asked(page):
    form = {"name": "prod", "kubeconfig": kubeconfig(server=f"https://127.0.0.1:{free_port()}")}
    reply = page.post(PAGE, form)
    assert (reply.status_code, Cluster.objects.count()) == (409, 0)
    assert "Cannot connect" in reply.text
    page.post(PAGE, form | {"untested": "on"})
    assert not Cluster.objects.get().allow_writes


@pytest.mark.parametrize(
    "form",
    [
        {"name": ""},
        {"name": "a b"},
        {"labels": "env"},
        {"context": "missing"},
        {"kubeconfig": f"users: [{{user: {{token: {TOKEN}: [}}"},
        {"kubeconfig": f"token: '{TOKEN}"},
        {"kubeconfig": f"token: !{TOKEN} x"},
        {"kubeconfig": f"users: {TOKEN}"},
        {"kubeconfig": TOKEN},
        {"kubeconfig": kubeconfig() + "\0"},
    ],
)
def test_no_refusal_repeats_the_credentials(admin, signed_in, caplog, form):
    reply = signed_in(admin).post(PAGE, {"name": "prod", "kubeconfig": kubeconfig(), "untested": "on"} | form)
    assert reply.status_code == 400
    assert TOKEN not in reply.text + caplog.text


def test_new_credentials_for_another_cluster_are_refused(page, cluster, lab):
    Cluster.objects.update(identity="some-other-cluster")
    reply = page.post("/clusters/prod/settings/credentials/", {"kubeconfig": lab.kubeconfig.read_text()})
    assert "different cluster" in reply.text
    assert Cluster.objects.get().encrypted_kubeconfig == ""
