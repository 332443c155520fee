"""Real Kruise's workloads get their bytes back: CloneSets of both API versions, with reuse on and off."""

import pytest

from tests.lab import manifests as m
from tests.nodes.restoring import ApplicationWithBytes, by_approval, by_command
from tests.reconciler.executor.restoring import TWO

pytestmark = pytest.mark.timeout(1200)

# By each set's name, its API version and what its manifest says of reuse.
SETS = {
    "alpha-on": ("v1alpha1", {}),
    "alpha-off": ("v1alpha1", {"disablePVCReuse": True}),
    "beta-on": ("v1beta1", {"enablePVCReuse": True}),
    "beta-off": ("v1beta1", {}),
}


@pytest.mark.parametrize("restore", [by_approval, by_command])
def test_every_kind_of_set_comes_back_whole_with_its_spec_as_it_was(lab, namespace, restore):
    manifests = [
        m.cloneset(namespace, name, 2, version=version, claim_templates=TWO, scaleStrategy=scaling)
        for name, (version, scaling) in SETS.items()
    ]
    manifests.append(
        m.statefulset(namespace, "db", 2, api_version="apps.kruise.io/v1beta1", claim_templates=TWO)
    )
    application = ApplicationWithBytes(lab, namespace, manifests)
    application.come_back_empty()
    specs = [lab.refresh(each)["spec"] for each in manifests]

    restore(lab, namespace)

    application.see_it_whole()
    assert [lab.refresh(each)["spec"] for each in manifests] == specs
