"""Admins' changes that overlap all take effect. PostgreSQL would abort one of two that lock out of order."""

import json
import threading
import time
from types import SimpleNamespace

import pytest

from fleet.models import Cluster, Role, StandingApproval, User
from fleet.services.admin import clusters, stoppages
from fleet.services.admin.accounts import oidc_accounts, people
from fleet.services.admin.config import applying
from fleet.services.admin.operations import first_start
from fleet.services.core import audit
from fleet.services.inventory import ledger
from fleet.services.plans import lifecycle
from tests.fleet.at_once import at_once

pytestmark = [pytest.mark.postgres, pytest.mark.django_db(transaction=True)]

# Long enough for the other change to get as far as it can. On SQLite it cannot even begin.
PAUSE_SECONDS = 0.5


@pytest.fixture
def pause_before(monkeypatch):
    """Holds up a function's first call. The event that it returns is set when that call arrives."""

    def pause(module, name):
        real, arrived = getattr(module, name), threading.Event()

        def paused(*arguments, **options):
            if not arrived.is_set():
                arrived.set()
                time.sleep(PAUSE_SECONDS)
            return real(*arguments, **options)

        monkeypatch.setattr(module, name, paused)
        return arrived

    return pause


def after(event, change, *arguments):
    """A call for `at_once` that makes the change when the event has been set."""
    return lambda: event.wait(30) and change(*arguments)


def fleet_file(**defaults):
    return json.dumps({"defaults": defaults}).encode()


def test_an_apply_and_a_change_to_a_cluster_that_was_registered_meanwhile(cluster, pause_before):
    before_gate, under_gate = pause_before(lifecycle, "gate_lock"), pause_before(applying, "_changes")

    def register_and_stop_writes():
        new = clusters.register(None, "new", Cluster(source=Cluster.Source.INLINE), allow_writes=True)
        assert under_gate.wait(30)
        clusters.update(None, new, allow_writes=False)

    file = fleet_file(policy={"second_person": True})
    at_once([lambda: applying.apply(file, {}), after(before_gate, register_and_stop_writes)])

    new = Cluster.objects.get(name="new")
    assert (new.allow_writes, new.policy.second_person) == (False, True)


def approve_as_bob(*namespaces):
    approval = {"rule": "orphan-claim", "namespaces": namespaces, "approver": "bob"}
    applying.apply(fleet_file(standing_approvals=[approval]), {})


# One of the two has the apply and the removal lock the approvals in opposite orders.
@pytest.mark.parametrize("kept", ["shop", "billing"])
def test_an_apply_and_the_removal_of_the_admin_whom_it_names(cluster, admin, make_user, pause_before, kept):
    bob = make_user("bob", Role.ADMIN)
    approve_as_bob("shop", "billing")
    changed = pause_before(applying, "_notes")
    at_once([lambda: approve_as_bob(kept), after(changed, people.deactivate, admin, bob)])

    assert not User.objects.get(pk=bob.pk).is_active
    assert [(each.namespace, bool(each.voided_at)) for each in StandingApproval.objects.all()] == [
        (kept, True)
    ]


def test_a_removal_asks_about_an_approval_that_an_apply_is_giving(cluster, admin, make_user, pause_before):
    bob, given = make_user("bob", Role.ADMIN), pause_before(applying, "_notes")

    def remove():
        with pytest.raises(stoppages.Unconfirmed), stoppages.of_person(bob, confirmed=False):
            people.deactivate(admin, bob)

    at_once([lambda: approve_as_bob("shop"), after(given, remove)])

    assert StandingApproval.objects.get().voided_at is None


def test_a_single_sign_on_and_the_removal_of_its_cluster(cluster, settings, pause_before):
    settings.OIDC_GROUP_ROLES = [
        SimpleNamespace(group="shop", role="viewer", cluster=name, namespace="")
        for name in ("", cluster.name)
    ]
    claims = {"sub": "sam", "groups": ["shop"]}
    assert oidc_accounts.admit(claims).grants.count() == 2

    removing = pause_before(ledger, "keep_prices")
    _, sam = at_once([lambda: clusters.remove(None, cluster), after(removing, oidc_accounts.admit, claims)])

    assert sam.grants.get().cluster is None


def test_the_first_start_and_adding_a_person(pause_before):
    starting = pause_before(people, "fleet_admin_grants")
    at_once([first_start.prepare, after(starting, people.add, None, "cy", Role.VIEWER)])

    assert {each.username for each in User.objects.all()} == {first_start.FIRST_ADMIN, "cy"}


def test_adding_one_person_and_removing_another(admin, viewer, pause_before):
    created = pause_before(people, "grant")
    at_once([lambda: people.add(admin, "cy", Role.VIEWER), after(created, people.deactivate, admin, viewer)])

    assert set(User.objects.filter(is_active=True)) == {admin, people.named("cy")}


@pytest.mark.parametrize("by_file", [False, True])
def test_a_change_of_settings_leaves_the_audit_log_free_until_its_end(cluster, monkeypatch, by_file):
    append, appended = audit._append, []
    monkeypatch.setattr(audit, "_append", lambda batch: appended.append(len(batch)) or append(batch))
    policy = {"protect": [{"namespaces": ["shop"]}]}

    if by_file:
        applying.apply(fleet_file(policy=policy), {})
    else:
        clusters.update(None, cluster, policy=policy)

    [entries] = appended
    assert entries > 1
