"""A restored PVC has its former marks, and a tool that goes by those may prune it."""

import pytest

from reconciler.planner.request import Restore
from tests import builders as b
from tests.reconciler.planner.test_lifting_retain import SHOP, stays_retained
from tests.reconciler.planner.verdicts import plan_for

INSTANCE = {"app.kubernetes.io/instance": "shop"}


def restore(labels, *world, **options):
    volume = b.retained(b.claim("data-db-0", labels=labels, uid="former"))
    return plan_for(Restore(b.ref(volume), **options), volume, SHOP, world)


def test_the_instance_label_alone_keeps_the_pv_on_retain():
    assert stays_retained(restore(INSTANCE))
    assert not stays_retained(restore({"app": "shop"}))


def test_unless_argo_cd_takes_the_pvc_for_a_stateful_sets():
    assert not stays_retained(restore(INSTANCE, b.stateful_set()))
    assert restore(INSTANCE, b.stateful_set(), claim_name="copy").steps[0].restorations[0].drops == (
        *INSTANCE,
    )
    assert stays_retained(restore(INSTANCE, b.stateful_set(api_version="apps.kruise.io/v1beta1")))


@pytest.mark.parametrize("labels", [INSTANCE, {"argocd.argoproj.io/instance": "shop"}])
def test_a_swap_makes_the_pvc_with_those_marks_too(labels):
    present = b.claim("data-db-0", volumeName="pv-new")

    assert stays_retained(restore(labels, present, b.volume(present), replace=True))
