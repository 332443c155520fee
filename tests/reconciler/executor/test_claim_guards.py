"""Races against a claim's quarantine, deletion and restore."""

import pytest

from reconciler import steps
from reconciler.executor.progress import Progress, StepProgress
from reconciler.planner.plan import Plan, Refusal
from reconciler.planner.request import Purge, Restore, Tidy
from tests.lab import manifests as m
from tests.lab.objects import is_deleted, name_of, namespace_of, phase_of, uid_of
from tests.lab.proxy import ALWAYS, after, before, fail
from tests.reconciler.executor.harness import Crash, MemoryJournal, apply, fix, propose, ref_of
from tests.reconciler.executor.midway import left_on_retain
from tests.reconciler.executor.setups import carry_out, orphan, retain_only
from tests.reconciler.executor.states import as_before, in_quarantine, let_go, policy_of

CLAIMS = "/persistentvolumeclaims"


@pytest.fixture
def stored(lab, namespace):
    return orphan(lab, namespace)


@pytest.fixture
def plan(connection, stored):
    return propose(connection, fix(stored[0], "orphan-claim", "quarantine"))


def remake(lab, claim):
    lab.delete(claim)
    lab.wait_gone(claim)
    return lab.bound_claim(claim["metadata"]["namespace"], name_of(claim))


def test_a_new_user_makes_it_stale_and_nothing_is_written(lab, namespace, proxy, connection, plan):
    lab.create(m.pod(namespace, "late", claims=["scratch"]))

    progress = apply(connection, plan)

    assert (progress.state, progress.left) == ("stale", ["Nothing was written."])
    assert proxy.user.writes() == []


def test_a_claim_made_again_makes_it_stale(lab, proxy, connection, stored, plan):
    remake(lab, stored[0])

    progress = apply(connection, plan)

    assert progress.state == "stale"
    assert "recreated" in progress.message
    assert proxy.user.writes() == []


def test_a_changed_effect_is_named(lab, namespace, connection, stored):
    plan = propose(connection, fix(stored[0], "orphan-claim", "quarantine"))
    lab.patch(stored[1], {"spec": {"capacity": {"storage": "3Gi"}}})

    progress = apply(connection, plan)

    assert progress.state == "stale"
    subject = f"The PV of the PVC {namespace}/{name_of(stored[0])} (3 GiB, {name_of(stored[1])})"
    assert f"Now also: {subject} goes into quarantine" in progress.message


def test_harmless_churn_neither_voids_it_nor_stops_it(lab, proxy, connection, stored, plan):
    claim, volume = stored
    lab.patch(claim, {"metadata": {"labels": {"seen": "1"}}})
    touch = before(lambda: lab.patch(claim, {"metadata": {"labels": {"seen": "2"}}}))
    proxy.on("DELETE", CLAIMS, touch)

    assert apply(connection, plan).state == "succeeded"
    assert [call.status for call in proxy.user.writes() if call.verb == "delete"] == [409, 200]
    assert in_quarantine(lab, volume)


def test_every_write_but_the_event_is_dry_run_first_which_leaves_its_object(
    lab, proxy, connection, stored, plan
):
    seen = []
    proxy.on("DELETE", CLAIMS, after(lambda: seen.append(lab.refresh(stored[0]))), dry_runs=True)

    assert apply(connection, plan).state == "succeeded"

    assert not is_deleted(seen[0])
    *writes, last = [(r.method, r.path.split("?")[0], r.dry_run) for r in proxy.requests if r.method != "GET"]
    assert last == ("POST", f"/api/v1/namespaces/{namespace_of(stored[0])}/events", False)
    assert writes[::2] == [(method, path, True) for method, path, _ in writes[1::2]]
    assert not any(dry_run for _, _, dry_run in writes[1::2])


@pytest.mark.parametrize("user", [m.pod, m.deployment], ids=["pod", "template"])
def test_a_user_that_comes_after_the_retain_keeps_the_claim(lab, namespace, connection, stored, plan, user):
    journal = retain_only(connection, plan)
    lab.create(
        user(namespace, "late", claims=["scratch"], **({"replicas": 0} if user is m.deployment else {}))
    )

    progress = apply(connection, plan, journal=journal)

    assert [step.state for step in progress.steps] == ["put-back", "failed"]
    assert not is_deleted(lab.refresh(stored[0]))
    assert as_before(lab, stored[1])


def test_a_retain_that_someone_lifted_stops_the_delete(lab, proxy, connection, stored, plan):
    journal = retain_only(connection, plan)
    lab.patch(stored[1], {"spec": {"persistentVolumeReclaimPolicy": "Delete"}})

    progress = apply(connection, plan, journal=journal)

    assert progress.state == "failed"
    assert "no longer retained" in progress.message
    assert not is_deleted(lab.refresh(stored[0]))


def test_a_claim_made_again_at_the_last_moment_is_not_deleted(lab, proxy, connection, stored, plan):
    newcomers = []
    proxy.on("DELETE", CLAIMS, before(lambda: newcomers.append(remake(lab, stored[0]))))

    apply(connection, plan)

    survivor = lab.refresh(stored[0])
    assert (uid_of(survivor), is_deleted(survivor)) == (uid_of(newcomers[0]), False)
    assert in_quarantine(lab, stored[1])


def test_a_refused_delete_puts_the_policy_back(lab, proxy, connection, stored, plan):
    proxy.on("DELETE", CLAIMS, fail(403))

    progress = apply(connection, plan)

    assert (progress.state, left_on_retain(lab, plan, progress)) == ("failed", [])
    assert as_before(lab, stored[1])


def test_a_delete_of_unknown_outcome_lifts_no_retain(lab, proxy, connection, stored, plan):
    proxy.on("DELETE", CLAIMS, fail(500), times=ALWAYS)

    progress = apply(connection, plan, hurry=200)

    assert progress.state == "failed"
    assert progress.message.startswith("No progress for 5 minutes. HTTP 500")
    assert left_on_retain(lab, plan, progress) == [ref_of(stored[1])]
    assert policy_of(lab, stored[1]) == "Retain"


@pytest.mark.parametrize("status", [429, 500])
def test_a_passing_failure_is_waited_out(lab, proxy, connection, stored, plan, status):
    fault = proxy.on("PATCH|DELETE", "", fail(status), times=3)

    assert apply(connection, plan).state == "succeeded"
    assert fault.hits == 3
    assert in_quarantine(lab, stored[1])


def test_a_404_that_is_not_about_the_claim_does_not_count_as_gone(lab, proxy, connection, stored, plan):
    journal = retain_only(connection, plan)
    proxy.on("GET", f"{CLAIMS}/scratch", fail(404))

    assert apply(connection, plan, journal=journal).state == "failed"


def test_a_cancel_before_it_starts_writes_nothing(proxy, connection, plan):
    journal = MemoryJournal()
    journal.cancel()

    assert apply(connection, plan, journal=journal).state == "cancelled"
    assert proxy.user.writes() == []


def test_a_cancel_during_the_last_check_keeps_the_claim(lab, proxy, connection, stored, plan):
    journal = retain_only(connection, plan)
    proxy.on("GET", r"/namespaces\?", before(journal.cancel))

    assert apply(connection, plan, journal=journal).state == "cancelled"
    assert not is_deleted(lab.refresh(stored[0]))


def test_a_restore_that_cannot_make_the_claim_leaves_the_pv_in_quarantine(lab, proxy, connection, stored):
    claim, volume = stored
    carry_out(connection, fix(claim, "orphan-claim", "quarantine"))
    plan = propose(connection, Restore(ref_of(volume), "other"))
    proxy.on("POST", CLAIMS, fail(403))

    progress = apply(connection, plan)

    assert (progress.state, progress.steps[0].state) == ("failed", "failed")
    back = lab.wait(volume, lambda now: phase_of(now) == "Released")
    assert (back["spec"]["claimRef"]["name"], back["spec"]["claimRef"]["uid"]) == ("scratch", uid_of(claim))
    assert in_quarantine(lab, volume)


def test_a_restore_returns_the_policy_only_once_the_claim_is_bound(lab, proxy, connection, stored):
    claim, volume = stored
    carry_out(connection, fix(claim, "orphan-claim", "quarantine"))
    phases = []
    look = before(lambda: phases.append(phase_of(lab.refresh(claim))))
    proxy.on("PATCH", "/persistentvolumes/", look, skip=1)

    carry_out(connection, Restore(ref_of(volume)))

    assert phases == ["Bound"]
    assert as_before(lab, volume)


def reserved_by_an_earlier_release(lab, connection, stored):
    claim, volume = stored
    carry_out(connection, fix(claim, "orphan-claim", "quarantine"))
    lab.patch(volume, {"spec": {"claimRef": {"name": "other", "uid": None, "resourceVersion": None}}})
    lab.wait(volume, lambda now: phase_of(now) == "Available")


def test_a_restore_that_an_earlier_release_left_in_mid_flight_ends_and_says_what_to_do(
    lab, connection, stored
):
    reserved_by_an_earlier_release(lab, connection, stored)
    volume = ref_of(stored[1])
    step = steps.RestoreClaim(target=volume, namespace=ref_of(stored[0]).namespace, claim_name="other")
    journal = MemoryJournal()
    journal.save(Progress(steps=[StepProgress("running", wrote=True, accepted=True)]))

    progress = apply(connection, Plan(Restore(volume, "other"), "", (step,), ()), journal=journal)

    assert (progress.state, "Restore again" in progress.message) == ("failed", True)
    assert progress.left[0].startswith("In quarantine: 1 PV")


@pytest.mark.parametrize("name", ["other", "scratch"])
def test_an_abandoned_restore_can_be_done_again_under_either_name(lab, connection, stored, name):
    reserved_by_an_earlier_release(lab, connection, stored)

    carry_out(connection, Restore(ref_of(stored[1]), name))

    assert as_before(lab, stored[1])
    assert lab.refresh(stored[1])["spec"]["claimRef"]["name"] == name


def test_a_purge_after_an_abandoned_restore_lets_the_volume_be_reclaimed(lab, proxy, connection, stored):
    reserved_by_an_earlier_release(lab, connection, stored)
    phases = []
    look = before(lambda: phases.append(phase_of(lab.refresh(stored[1]))))
    proxy.on("PATCH", "/persistentvolumes/", look, times=ALWAYS)

    carry_out(connection, Purge(ref_of(stored[1])))

    assert (phases[0], phases[-1]) == ("Available", "Released")
    assert let_go(lab, stored[1])


def test_a_restore_abandoned_after_it_made_the_claim_keeps_retain_until_it_is_run_again(
    lab, connection, stored
):
    def crash(progress, _entry):
        if progress.steps and progress.steps[1].accepted:
            raise Crash

    carry_out(connection, fix(stored[0], "orphan-claim", "quarantine"))
    plan, journal = propose(connection, Restore(ref_of(stored[1]))), MemoryJournal(after_save=crash)
    apply(connection, plan, journal=journal, until=lambda saved: saved.steps and saved.steps[1].accepted)
    lab.wait(stored[1], lambda now: phase_of(now) == "Bound")

    with pytest.raises(Refusal, match="its restore has not finished"):
        propose(connection, Tidy(ref_of(stored[1]), (ref_of(stored[1]),)))
    carry_out(connection, Restore(ref_of(stored[1])))

    assert as_before(lab, stored[1])
