"""A deleted namespace comes back with its bytes. With `--real`, the CloneSet's controller is Kruise's own."""

from functools import partial

import pytest

from reconciler import steps
from reconciler.executor import client
from reconciler.sources.kubeconfig import from_file
from tests.lab.waiting import eventually
from tests.nodes.restoring import ApplicationWithBytes, by_approval, by_command
from tests.reconciler.executor.harness import Crash, MemoryJournal, apply
from tests.reconciler.executor.restoring import shop
from tests.reconciler.executor.test_restoring_applications import (
    NO_REUSE,
    cancelled_in,
    proposal_or_none,
)

pytestmark = pytest.mark.timeout(900)
KILLED_IN = (
    steps.BarClaims,
    steps.PinClaims,
    steps.AttachClaims,
    steps.SwapOutClaims,
    steps.BindVolumes,
    steps.FinishRestore,
)


def test_with_one_approval(lab, namespace):
    application = ApplicationWithBytes(lab, namespace, shop(namespace))
    application.come_back_empty()

    by_approval(lab, namespace)

    application.see_it_whole()


def test_with_one_command_and_no_server(lab, namespace):
    application = ApplicationWithBytes(lab, namespace, shop(namespace, storage_class="local", **NO_REUSE))
    application.come_back_empty()

    by_command(lab, namespace)

    application.see_it_whole()
    assert lab.get("CloneSet", namespace, "web")["spec"]["scaleStrategy"]["disablePVCReuse"]


def killed_in(step, connection, namespace):
    """Restore the namespace, kill that for good after the step's first writes, and return whether it did."""
    plan, killed = proposal_or_none(connection, namespace), []

    def kill(progress, _entry):
        records = zip(plan.steps, progress.steps, strict=False)
        if any(isinstance(each, step) and record.accepted for each, record in records):
            killed.append(step)
            raise Crash

    if plan:
        progress = apply(
            connection, plan, journal=MemoryJournal(after_save=kill), until=lambda _: killed, seconds=400
        )
        # While pods restart, a plan may be overtaken before it gets that far.
        assert killed or progress.state != "succeeded", f"{step.__name__} wrote nothing."
    return bool(killed)


def test_cancelled_and_then_killed_in_each_step_with_every_pod_restarted(lab, namespace, monkeypatch):
    # Three writes at a time leave some pod with one of its two PVCs done and the other not.
    monkeypatch.setattr(client, "WAVE", 3)
    application = ApplicationWithBytes(lab, namespace, shop(namespace, **NO_REUSE))
    application.come_back_empty()

    with from_file(lab.kubeconfig, None) as connection:
        assert cancelled_in(steps.BarClaims, connection, namespace).state == "cancelled"
        assert set(application.contents().values()) == {""}

        for step in KILLED_IN:
            eventually(partial(killed_in, step, connection, namespace), 400, interval=1)
            pods = lab.list("Pod", namespace)
            for pod in pods:
                lab.delete(pod)
            for pod in pods:
                lab.wait_gone(pod)
    by_command(lab, namespace)

    application.see_it_whole()
