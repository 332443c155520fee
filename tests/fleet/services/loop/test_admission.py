"""A server beside the admission policies, on the real API server and with the printed role."""

import json

import pytest

from fleet.models import AuditEntry, Finding, QuarantinedVolume
from fleet.services.admin import clusters
from fleet.services.plans import proposals, restores
from reconciler.model.policy import Policy
from reconciler.sources.permissions import role_rules
from tests.fleet.services.loop import test_keeping
from tests.fleet.services.loop.test_keeping import carried_out, pv, turn
from tests.lab import admission
from tests.lab import manifests as m
from tests.lab.objects import phase_of
from tests.lab.waiting import eventually
from tests.reconciler.executor.states import as_before, in_quarantine, policy_of, protected

live, proxy = test_keeping.live, test_keeping.proxy


@pytest.fixture
def report(live, viewer, with_token):
    return lambda: with_token(viewer).get("/api/v1/clusters/live/protection/admission/").json()


@pytest.fixture
def guarded(lab, live, namespace, report):
    """The cluster, with the policies that the API gives for a scope with a selector."""
    clusters.update(None, live, policy={"protect": [{"namespaces": [namespace], "selector": "tier!=cache"}]})
    turn(live)
    assert states(report) == ["missing", "missing"]
    listed = {"apiVersion": "v1", "kind": "List", "items": report()["manifests"]}
    admission.install(lab, json.dumps(listed), namespace)
    return live


def states(report):
    return [each["state"] for each in report()["policies"]]


def test_the_page_says_whether_they_are_installed_and_match(lab, guarded, proxy, report, admin, signed_in):
    def page():
        return signed_in(admin).get("/clusters/live/protection/").content.decode()

    assert "Not installed" in page() and "kind: MutatingAdmissionPolicyBinding" in page()
    turn(guarded)
    assert states(report) == ["installed", "installed"]
    assert "Not installed" not in page()

    lab.patch(admission.installed(lab)[-1], {"spec": {"validationActions": ["Warn"]}})
    clusters.update(None, guarded, policy={"protect": [{"namespaces": ["billing"]}]})
    assert states(report) == ["different", "installed"]
    turn(guarded)
    assert states(report) == ["different", "different"]

    clusters.update(None, guarded, policy={"protect": None})
    turn(guarded)
    assert report()["manifests"] == [] and "kubectl delete mutatingadmissionpolicybinding" in page()

    earlier = [rule for rule in role_rules(Policy(), True) if "admission" not in rule["apiGroups"][0]]
    proxy.user.set_rules(earlier)
    turn(guarded)
    assert (states(report), guarded.health) == (["unknown", "unknown"], "ok")


def test_a_note_is_completed_or_lifted(lab, guarded, namespace):
    kept, cache = (lab.bound_claim(namespace, tier, labels={"tier": tier}) for tier in ("db", "cache"))
    template = {"volumeClaimTemplate": {"spec": m.claim_spec()}}
    lab.wait_ready(lab.create(m.pod(namespace, "job", volumes=[{"name": "tmp", "ephemeral": template}])))
    ephemeral = lab.get("PersistentVolumeClaim", namespace, "job-tmp")
    assert all(pv(lab, each).retention.provisional for each in (kept, cache, ephemeral))

    in_git = lab.volume_of(lab.bound_claim(namespace, "in-git"))
    lab.patch(in_git, {"metadata": {"annotations": {"argocd.argoproj.io/tracking-id": "shop"}}})

    turn(guarded)

    assert policy_of(lab, in_git) == "Retain" and not protected(lab, in_git)
    note = pv(lab, kept).retention
    assert (note.provisional, note.former_policy) == (False, "Delete")
    assert (note.installation, note.claim_metadata.labels) == (guarded.policy.installation, {"tier": "db"})
    assert note.retained_at == pv(lab, kept).metadata.creation_timestamp
    assert as_before(lab, lab.volume_of(cache)) and as_before(lab, lab.volume_of(ephemeral))
    said = " ".join(AuditEntry.objects.filter(action="protection.call").values_list("summary", flat=True))
    assert "is ephemeral" in said and "outside the selector" in said
    assert not Finding.objects.filter(rule="retained-volume").exists()


def test_a_restore_a_purge_and_a_return_of_policy_all_pass(lab, guarded, namespace):
    def deleted():
        lab.delete(lab.get("PersistentVolumeClaim", namespace, "data"))
        eventually(lambda: in_quarantine(lab, volume))
        turn(guarded)
        return QuarantinedVolume.objects.get(namespace=namespace)

    volume, other = (lab.volume_of(lab.bound_claim(namespace, name)) for name in ("data", "other"))
    carried_out(restores.propose_restore(None, deleted()))
    assert protected(lab, volume)
    carried_out(proposals.propose_purge(None, deleted()))
    lab.wait_gone(volume)

    clusters.update(None, guarded, policy={"protect": None})
    turn(guarded)
    finding = Finding.objects.open().get(rule="retained-volume", namespace=namespace)
    carried_out(proposals.propose_fix(None, finding, finding.detail.remedies[0].name))
    assert as_before(lab, other)


@pytest.mark.slow
def test_a_purge_may_remove_the_pv_of_a_node_that_is_gone(lab, guarded, namespace):
    node = lab.add_node()["metadata"]["name"]
    claim = lab.bound_claim(namespace, "data", node=node)
    lab.delete(claim)
    volume = lab.wait(lab.volume_of(claim), lambda now: phase_of(now) == "Released")
    lab.remove_node(node)
    turn(guarded)

    plan = proposals.propose_purge(None, QuarantinedVolume.objects.get(namespace=namespace))
    assert plan.detail.steps[-1].describe().startswith("Delete ")
    carried_out(plan)
    lab.wait_gone(volume)
