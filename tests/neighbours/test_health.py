"""What Argo CD and Flux show for a paused CloneSet that has an update waiting, as docs/previews.md says."""

import pytest

from tests.lab import manifests as m
from tests.lab.objects import condition_of
from tests.recorders.observing import VERSIONS, strategies


def paused(namespace, version, **fields):
    return m.cloneset(namespace, "web", version=version, **strategies(version, paused=True), **fields)


@pytest.mark.parametrize("version", VERSIONS)
def test_argo_calls_a_paused_set_suspended(lab, namespace, argo, repository, version):
    repository.commit(paused(namespace, version))
    application = argo.sync(lab.create(argo.application(repository, namespace)))
    lab.wait_ready(paused(namespace, version))
    repository.commit(paused(namespace, version, image="app.invalid/app:2"))
    argo.sync(application)
    lab.settle()

    assert argo.refresh(application)["status"]["health"]["status"] == "Suspended"


@pytest.mark.parametrize("version", VERSIONS)
def test_flux_calls_a_paused_set_ready_unless_it_is_given_a_health_check(
    lab, namespace, flux, repository, version
):
    repository.commit(paused(namespace, version))
    kustomization = flux.reconcile(lab.create(flux.kustomization(repository, namespace, wait=True)))
    repository.commit(paused(namespace, version, image="app.invalid/app:2"))
    flux.reconcile(kustomization)
    assert lab.get("CloneSet", namespace, "web")["status"]["updatedReplicas"] == 0

    check = {
        "apiVersion": f"apps.kruise.io/{version}",
        "kind": "CloneSet",
        "current": "status.updatedReadyReplicas == spec.replicas",
    }
    lab.patch(kustomization, {"spec": {"healthCheckExprs": [check], "timeout": "5s"}})
    assert condition_of(flux.reconcile(kustomization, ready=False), "Ready")["reason"] == "HealthCheckFailed"
