"""Quarantines of one namespace that a worker runs as one batch, on a real API server."""

from collections import Counter
from datetime import timedelta

import pytest
from django.utils import timezone

from fleet import tasks
from fleet.models import AuditEntry, Finding, Plan, SavedVolume
from fleet.services.admin import clusters
from fleet.services.approvals import decisions, freezing, snoozes
from fleet.services.loop import journal, reconcile
from fleet.services.plans import lifecycle, proposals
from reconciler.executor import client, lockstep
from reconciler.executor.handlers import claims
from reconciler.sources.permissions import role_rules
from tests.lab import manifests as m
from tests.lab.objects import is_deleted, name_of
from tests.lab.proxy import ALWAYS, FaultProxy, after, fail, lose_reply
from tests.lab.waiting import eventually
from tests.reconciler.executor.harness import EAGER
from tests.reconciler.executor.states import as_before, in_quarantine

SIZE = 6


class Batch:
    def __init__(self, lab, namespace, proxy, approver):
        self.lab, self.namespace, self.proxy = lab, namespace, proxy
        made = [lab.create(m.claim(namespace, f"scratch-{n}")) for n in range(SIZE)]
        self.claims = [lab.wait(each, lambda now: now["status"]["phase"] == "Bound") for each in made]
        self.volumes = [lab.volume_of(each) for each in self.claims]
        policy = {"min_age_seconds": 0, "confirm_seconds": 0, "breaker_claims": 10_000, "breaker_nodes": 1000}
        self.cluster = clusters.register_inline(
            None, "lab", proxy.kubeconfig.read_text(), allow_writes=True, policy=policy
        )
        assert reconcile.reconcile(self.cluster.pk)
        self.findings = list(Finding.objects.filter(namespace=namespace).order_by("name"))
        outcomes = proposals.propose_many(approver, [(each, "quarantine") for each in self.findings])
        self.plans = [each.plan for each in outcomes]
        decisions.approve_many(approver, [(plan, plan.digest, "") for plan in self.plans])
        proxy.requests.clear()

    def run(self):
        """Return the plans' states once all have ended."""

        def turn():
            Plan.objects.active().update(wake_at=timezone.now())
            first = Plan.objects.active().order_by("pk").first()
            return first is None or tasks.apply_plan(first.pk)

        eventually(turn, 90)
        return list(Plan.objects.order_by("pk").values_list("state", flat=True))

    def assert_only_kept(self, *numbers):
        for number, (claim, volume) in enumerate(zip(self.claims, self.volumes, strict=True)):
            if number in numbers:
                assert not is_deleted(self.lab.refresh(claim)) and as_before(self.lab, volume)
            else:
                assert in_quarantine(self.lab, volume)

    def assert_each_write_made_once(self):
        made = Counter((w.verb, w.resource, w.name) for w in self.proxy.user.writes() if w.status < 300)
        assert Counter(verb for verb, _, _ in made.elements()) == dict.fromkeys(
            ("patch", "delete", "create"), SIZE
        )


@pytest.fixture
def batch(db, lab, namespace, approver, monkeypatch):
    # However slow the machine, the plans stay in step.
    for name in ("READ_WAITS_SECONDS", "SAVE_WAITS_SECONDS", "SILENCE_SECONDS"):
        monkeypatch.setattr(lockstep, name, 60)
    monkeypatch.setattr(client, "GUARDS_SERVE_SECONDS", 60)
    # The test's transaction hides the rows from the thread that renews leases.
    monkeypatch.setattr(journal, "LEASE", journal.Terms(seconds=600, renew_seconds=600))
    with FaultProxy(lab, lab.user(role_rules(EAGER, writes=True))) as proxy:
        yield Batch(lab, namespace, proxy, approver)


def before_save(monkeypatch, action, callback):
    """Call back once, just before the first entries with this action are saved."""
    save, pending = journal._save_each, [callback]

    def spy(saves):
        if pending and any(entry.action == action for each in saves for entry in each.entries):
            pending.pop()()
        return save(saves)

    monkeypatch.setattr(journal, "_save_each", spy)


def test_a_batch_shares_its_reads_and_each_plan_keeps_its_own_record(batch):
    assert batch.run() == ["succeeded"] * SIZE
    batch.assert_only_kept()
    batch.assert_each_write_made_once()
    assert sum("/deployments?" in each.path for each in batch.proxy.requests) == 2
    for plan, claim in zip(batch.plans, batch.claims, strict=True):
        calls = AuditEntry.objects.filter(plan_id=plan.pk, action="plan.call").values_list(
            "summary", flat=True
        )
        assert len(calls) == 3 and sum(f"/{name_of(claim)}: HTTP 200" in each for each in calls) == 1


def test_what_comes_after_the_retains_stops_only_the_plans_that_it_concerns(batch, approver, monkeypatch):
    lab, namespace = batch.lab, batch.namespace

    def meanwhile():
        lab.create(m.deployment(namespace, "late", 0, claims=["scratch-0"]))
        decisions.cancel(approver, batch.plans[1])
        snoozes.snooze(approver, batch.findings[2], timezone.now() + timedelta(days=1), "Still wanted")
        Finding.objects.filter(pk=batch.findings[3].pk).update(seen_since_read=10**6)

    before_save(monkeypatch, "plan.step-ended", meanwhile)
    # This comes after the second check has read the pods, so only the guard's own list can show it.
    late_pod = m.pod(namespace, "later", claims=["scratch-4"])
    rule = batch.proxy.on("GET", f"/{namespace}/pods", after(lambda: lab.create(late_pod)), skip=1)

    assert batch.run() == ["failed", "cancelled", "cancelled", "stale", "failed", "succeeded"]
    assert rule.hits == 1
    batch.assert_only_kept(0, 1, 2, 3, 4)


def test_a_freeze_stops_the_whole_batch_before_its_deletions(batch, monkeypatch):
    before_save(monkeypatch, "plan.step-ended", lambda: freezing.freeze(None))
    assert batch.run() == ["cancelled"] * SIZE
    batch.assert_only_kept(*range(SIZE))


def test_a_plan_whose_lease_is_lost_writes_nothing_more_and_the_others_go_on(batch, monkeypatch):
    taken = Plan.objects.filter(pk=batch.plans[0].pk)
    before_save(monkeypatch, "plan.writing", lambda: taken.update(lease_token="another"))
    tasks.apply_plan(batch.plans[0].pk)
    assert Counter(each.verb for each in batch.proxy.user.writes())["delete"] == SIZE - 1
    assert as_before(batch.lab, batch.volumes[0])


def test_with_a_broken_turn_and_every_reply_lost_each_plan_finishes_once(batch, monkeypatch):
    def break_off():
        raise OSError("the database went away")

    before_save(monkeypatch, "plan.call", break_off)
    batch.proxy.on("PATCH|POST|DELETE", "", lose_reply(), times=ALWAYS)
    assert batch.run() == ["succeeded"] * SIZE
    batch.assert_only_kept()
    batch.assert_each_write_made_once()


@pytest.mark.parametrize("action", ["plan.writing", "plan.call", "plan.step-ended"])
def test_a_worker_that_dies_in_a_batch_leaves_each_plan_to_finish_once(batch, monkeypatch, action):
    def die():
        # Nothing more reaches the database, neither a save nor the return of a lease.
        Plan.objects.update(lease_token="of-a-dead-worker", lease_until=timezone.now())

    before_save(monkeypatch, action, die)
    tasks.apply_plan(batch.plans[0].pk)
    assert set(Plan.objects.values_list("state", "broken_turns")) == {("applying", 1)}
    assert batch.run() == ["succeeded"] * SIZE
    batch.assert_only_kept()
    batch.assert_each_write_made_once()


def test_a_plan_whose_end_cannot_be_recorded_holds_up_no_other(batch, monkeypatch):
    finish, faulty, audited = lifecycle.finish, [batch.plans[1].pk], AuditEntry.objects.values_list("plan_id")

    def fail_once(actor, plan, *rest, **data):
        finish(actor, plan, *rest, **data)
        if plan.pk in faulty:
            raise OSError(faulty.pop())

    monkeypatch.setattr(lifecycle, "finish", fail_once)
    assert batch.run() == ["succeeded"] * SIZE and not faulty
    ends = [pk for (pk,) in audited.filter(action="plan.succeeded").order_by("id")]
    assert (len(ends), len(set(ends))) == (SIZE, SIZE)


def test_a_quarantine_reads_its_pv_only_for_its_checks_and_to_see_its_effects(batch, monkeypatch):
    monkeypatch.setattr(claims, "PV_READ_SERVES_SECONDS", 60)
    batch.run()
    volume, requests = name_of(batch.volumes[0]), batch.proxy.requests
    own = [each.method for each in requests if volume in each.path or "scratch-0?" in each.path]
    assert own[: own.index("DELETE")] == ["GET", "PATCH", "PATCH", "GET", "GET", "GET"]
    assert [each.dry_run for each in requests if "/events" in each.path] == [False] * SIZE


def test_the_note_of_a_deleted_pvc_and_the_saved_manifest_share_one_read(batch):
    batch.run()
    batch.proxy.requests.clear()
    assert reconcile.reconcile(batch.cluster.pk)
    for volume in map(batch.lab.refresh, batch.volumes):
        own = [each.method for each in batch.proxy.requests if name_of(volume) in each.path]
        saved = SavedVolume.objects.get(uid=volume["metadata"]["uid"])
        assert own == ["GET", "PATCH", "PATCH"]
        assert saved.resource_version == volume["metadata"]["resourceVersion"]


def test_a_plan_that_has_written_nothing_also_repeats_the_checks_of_its_start(batch, monkeypatch):
    finding = Finding.objects.filter(pk=batch.findings[0].pk)
    before_save(monkeypatch, "plan.checked", lambda: finding.update(seen_since_read=10**6))
    assert batch.run() == ["stale", *["succeeded"] * (SIZE - 1)]
    assert name_of(batch.volumes[0]) not in {each.name for each in batch.proxy.user.writes()}


def test_a_wider_read_and_a_failed_save_cost_only_the_plans_that_they_concern(batch, monkeypatch):
    batch.lab.create(m.pod(batch.namespace, "late", claims=["scratch-0"]))
    denied = batch.proxy.on("GET", "^/api/v1/persistentvolumeclaims", fail(403), times=ALWAYS)
    record, faulty = journal.audit.record_many, batch.plans[1].pk

    def refuse_one_answer(entries):
        entries = list(entries)
        if any(e.plan_id == faulty and e.summary.startswith("DELETE") for e in entries):
            raise OSError("this row cannot be stored")
        record(entries)

    monkeypatch.setattr(journal.audit, "record_many", refuse_one_answer)
    assert batch.run() == ["stale", *["succeeded"] * (SIZE - 1)]
    answers = AuditEntry.objects.filter(action="plan.call", summary__startswith="DELETE")
    assert denied.hits and {each.plan_id for each in answers} == {plan.pk for plan in batch.plans[2:]}
    batch.assert_only_kept(0)
