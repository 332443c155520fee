"""What holds an unused PVC back, how firmly, and what shows that it is left over."""

import pytest

from reconciler.model.kinds import CUSTOM
from reconciler.model.policy import Policy
from reconciler.planner.plan import Refusal
from reconciler.planner.request import FixFinding
from reconciler.planner.scan import scan
from tests import builders as b
from tests.reconciler.planner.verdicts import effects, findings, fix, offers, plan_for, steps

RULE = "orphan-claim"
INSTANCE = "app.kubernetes.io/instance"
ARGO_ID = "argocd.argoproj.io/tracking-id"
HELM = {"meta.helm.sh/release-name": "ci", "meta.helm.sh/release-namespace": "shop"}
DONE = {"conditions": [{"type": "Succeeded", "status": "True"}]}


def verdict(*manifests, name="scratch"):
    """The remedies, or else how firmly the PVC is held, and then all the reasons."""
    finding = findings(RULE, *manifests).get(name)
    if finding is None:
        return "in use", ""
    offered = " ".join(remedy.name for remedy in finding.remedies)
    return offered or ("doubt" if finding.overridable else "firm"), " ".join(finding.withheld)


def thing(name="thing", kind="Thing", group="example.com", **rest):
    return b.manifest(f"{group}/v1", kind, name, **rest)


def application(*claims, name="shop", **entry):
    listed = [{"kind": "PersistentVolumeClaim", "namespace": "shop", "name": n, **entry} for n in claims]
    status = {"resources": [{"kind": "Service", "name": "web"}, *listed]}
    return thing(name, "Application", "argoproj.io", namespace="argocd", status=status)


@pytest.mark.parametrize(
    ("other", "expected"),
    [
        (thing(volumes=b.mounts("scratch")), "firm"),
        (thing(volumes=b.mounts("scratch"), status=DONE), "doubt"),
        (thing("scratch"), "doubt"),
        (thing("scratch", status=DONE), "doubt"),
        (thing(status={"deep": [{"where": "scratch"}]}), "doubt"),
        (thing(annotations={"example.com/disk": "scratch"}), "doubt"),
        (thing(args=["--disks=other,scratch"]), "doubt"),
        (thing(namespace="other", source="shop/scratch"), "doubt"),
        (thing(namespace="", storage={"pvc": {"claim": "scratch"}}), "doubt"),
        (thing(namespace="", mode="scratch"), "quarantine"),
        (thing("scratch", namespace="other", where="scratch"), "quarantine"),
        (thing(path="/scratch", message="no scratch left", image="scratch:1", scratch=True), "quarantine"),
        (thing(owner=b.claim(), target={"persistentVolumeClaim": "scratch"}), "quarantine"),
        (thing("pv-scratch", requestName="scratch"), "quarantine"),
        (thing("scratch", "Ingress", "networking.k8s.io"), "quarantine"),
        (thing("scratch", "PodMetrics", "metrics.k8s.io"), "quarantine"),
    ],
)
def test_a_custom_resource_of_any_kind(other, expected):
    assert verdict(b.stored(), other)[0] == expected


@pytest.mark.parametrize(
    ("marks", "others", "expected", "said"),
    [
        ({"annotations": HELM}, [b.stateful_set(annotations=HELM)], "doubt", "still has StatefulSet db"),
        ({"annotations": HELM}, [thing(namespace="apps", annotations=HELM)], "doubt", "release ci"),
        ({"annotations": HELM}, [b.stateful_set(labels={INSTANCE: "ci"})], "doubt", "release ci"),
        ({"annotations": HELM}, [b.stateful_set(labels={INSTANCE: "cd"})], "quarantine", ""),
        ({"labels": {"resourceset.fluxcd.controlplane.io/name": "a"}}, [], "doubt", "Flux Operator"),
        ({"annotations": {"work.karmada.io/name": "a"}}, [], "doubt", "Karmada"),
        ({"labels": {INSTANCE: "shop"}}, [], "quarantine", ""),
        ({"labels": {INSTANCE: "shop"}}, [b.stateful_set(labels={INSTANCE: "shop"})], "doubt", "db has"),
        ({"labels": {INSTANCE: "shop"}}, [b.stateful_set(annotations={ARGO_ID: "x"})], "doubt", "Argo CD"),
        ({"labels": {INSTANCE: "shop"}}, [application()], "quarantine", ""),
        ({}, [application("scratch")], "doubt", "Application shop declares it"),
        ({}, [application("scratch", requiresPruning=True)], "quarantine", ""),
        (
            {"annotations": {ARGO_ID: "cart:/PersistentVolumeClaim:shop/scratch"}},
            [],
            "doubt",
            "Application cart",
        ),
        ({"annotations": {ARGO_ID: "cart:apps/StatefulSet:shop/db"}}, [], "quarantine", ""),
    ],
)
def test_who_declares_it(marks, others, expected, said):
    result, reasons = verdict(b.stored(**marks), others)
    assert result == expected
    assert said in reasons
    assert ("Remove it in Git" in reasons) == ("declares it" in said)
    assert ("Argo" in reasons) == ("Argo" in said or "Application" in said)


@pytest.mark.parametrize(("bound", "expected"), [(False, "firm"), (True, "quarantine")])
def test_the_pvc_that_a_populator_fills(bound, expected):
    target = b.claim("model", bound=bound, namespace="ml", dataSourceRef={"kind": "Model", "name": "m"})
    name = f"prime-{target['metadata']['uid']}"
    assert verdict(target, b.stored(name), name=name)[0] == expected


CACHE = thing(kind="Cache")
BOTH = "quarantine delete"


@pytest.mark.parametrize(
    ("options", "spare", "others", "expected"),
    [
        ({}, {"labels": {"app.kubernetes.io/managed-by": "an-operator", "cnpg.io/cluster": "x"}}, [], BOTH),
        ({}, {"labels": {"argocd.argoproj.io/instance": "db", "karmada.io/managed": "true"}}, [], BOTH),
        ({}, {"annotations": {ARGO_ID: "db:/PersistentVolumeClaim:shop/data-db-1"}}, [], "doubt"),
        ({}, {}, [application("data-db-1")], "doubt"),
        ({}, {"labels": {"clickhouse.altinity.com/reclaimPolicy": "Retain"}}, [], "firm"),
        ({}, {}, [b.scaled_object(b.stateful_set(), paused_at=1)], "doubt"),
        ({}, {}, [b.scaled_object(b.stateful_set(), most=1)], BOTH),
        ({}, {}, [thing(scaleTargetRef={"kind": "StatefulSet", "name": "db"})], "doubt"),
        ({"annotations": {"downscaler/original-replicas": "2"}}, {}, [], "doubt"),
        ({"annotations": {"example.com/previous-scale": "3"}}, {}, [], "doubt"),
        ({"annotations": {"downscaler/original-replicas": "1", "example.com/port": "80"}}, {}, [], BOTH),
        ({"owner": CACHE}, {}, [thing(kind="Cache", replicas=1)], BOTH),
        ({"owner": CACHE}, {}, [thing(kind="Cache", replicas=2)], "doubt"),
        ({"owner": CACHE}, {}, [thing(kind="Cache", annotations={"a/original-replicas": "2"})], "doubt"),
    ],
)
def test_the_spare_of_a_live_set(options, spare, others, expected):
    db = b.stateful_set(**options)
    # A set copies its selector onto each PVC that it makes.
    spare = spare | {"labels": {"app": "db", **spare.get("labels", {})}}
    assert (
        verdict(db, b.member(db, 0), b.member_claims(db, 1, **spare), others, name="data-db-1")[0] == expected
    )


def run_with_scratch(kind="PipelineRun", name="build", status=DONE, phase="Succeeded", **pod):
    run = thing(name, kind, "tekton.dev", status=status, workspaces=b.mounts("scratch"))
    labels = {"app.kubernetes.io/managed-by": "tekton-pipelines"}
    return [
        run,
        b.stored(owner=run, labels=labels),
        b.pod("step", claims=["scratch"], phase=phase, owner=run, **pod),
    ]


JOB = b.workload(
    "Job",
    "once",
    api_version="batch/v1",
    replicas=None,
    claims=["scratch"],
    status={"conditions": [{"type": "Complete", "status": "True"}]},
)
EVICTED = b.pod(claims=["scratch"], phase="Failed", owner=b.clone_set())


@pytest.mark.parametrize(
    ("manifests", "expected"),
    [
        (run_with_scratch(), BOTH),
        (run_with_scratch()[:2], BOTH),
        ([JOB, b.stored(owner=JOB)], BOTH),
        ([JOB, b.stored()], "in use"),
        (run_with_scratch(status={}), "in use"),
        (run_with_scratch(phase="Running"), "in use"),
        ([*run_with_scratch(), b.workload("Deployment", "api", claims=["scratch"])], "in use"),
        ([b.clone_set(), EVICTED, b.stored(owner=EVICTED)], "in use"),
        (run_with_scratch("Backup"), "in use"),
        (run_with_scratch("Backup")[:2], "doubt"),
        (run_with_scratch("DataVolume")[:2], "doubt"),
        (run_with_scratch(name="nightly-dump"), "doubt"),
        ([*run_with_scratch(), thing(volumes=b.mounts("scratch"))], "firm"),
        (run_with_scratch(finalizers=["example.com/logs"]), "firm"),
        (run_with_scratch(labels={"fleetkeeper.io/keep": "true"}), "firm"),
    ],
)
def test_the_scratch_pvc_of_a_run(manifests, expected):
    result, reasons = verdict(manifests)
    assert result == expected
    assert "may want it again" not in reasons


def test_a_finished_runs_pods_go_first_and_their_other_pvcs_go_into_quarantine():
    manifests = run_with_scratch()
    plan = fix(b.claim(), RULE, "delete", manifests, b.stored("step-tmp", owner=manifests[2]))
    assert steps(plan) == [
        *("RetainVolume pv-scratch", "RetainVolume pv-step-tmp"),
        *("DeletePod! step", "DeleteClaim! scratch", "DropVolume pv-scratch"),
    ]
    assert effects(plan) == [
        *("claim-deleted scratch", "claim-deleted step-tmp", "data-destroyed pv-scratch"),
        *("pod-removed step", "volume-quarantined pv-step-tmp"),
    ]


class TestAnOverride:
    DOUBTED = (b.stored(), thing("scratch"))

    def plan(self, *manifests, remedy="quarantine", override="It was a test.", **coverage):
        doubts = findings(RULE, self.DOUBTED)["scratch"].withheld
        return plan_for(FixFinding(b.ref(b.claim()), RULE, remedy, override, doubts), *manifests, **coverage)

    def test_quarantines_and_shows_its_reason_and_the_doubts(self):
        plan = self.plan(self.DOUBTED)
        assert steps(plan) == ["RetainVolume pv-scratch", "DeleteClaim! scratch"]
        assert "It was a test." in plan.notes[0]
        assert "Thing shop/scratch has the same name" in plan.notes[1]
        assert plan.digest != self.plan(self.DOUBTED, override="Another reason.").digest

    @pytest.mark.parametrize(
        ("manifests", "options", "refusal"),
        [
            (DOUBTED, {"override": ""}, "not offered"),
            (DOUBTED, {"remedy": "delete"}, "not offered"),
            ([b.stored()], {"remedy": "delete"}, "not offered"),
            ([b.stored(labels={"fleetkeeper.io/keep": "true"})], {}, "marked to be kept"),
            ([DOUBTED, b.pod(claims=["scratch"])], {}, "no longer applies"),
            ([DOUBTED, thing(volumes=b.mounts("scratch"))], {}, "names it"),
            ([DOUBTED, thing(where="scratch")], {}, "doubt that the override does not cover"),
        ],
    )
    def test_goes_no_further(self, manifests, options, refusal):
        with pytest.raises(Refusal, match=refusal):
            self.plan(manifests, **options)

    def test_is_not_offered_from_a_file_or_a_partial_read(self):
        assert findings(RULE, self.DOUBTED, from_file=True)["scratch"].overridable == ()
        assert findings(RULE, self.DOUBTED, unread=[CUSTOM])["scratch"].overridable == ()


def test_what_would_be_a_finding_if_it_were_older_is_counted():
    undated = b.claim("undated", bound=False)
    del undated["metadata"]["creationTimestamp"]
    in_use = [b.stored("used", age=5), b.pod(claims=["used"])]
    report = scan(b.snapshot(b.node(), b.stored(age=5), undated, in_use), Policy(), b.NOW)
    assert report.findings == ()
    assert [(each.object.name, each.undated) for each in report.left_out] == [
        ("scratch", False),
        ("undated", True),
    ]


def test_a_finished_pod_whose_controller_was_not_read_may_be_followed_by_another():
    filler = b.pod("filler", phase="Succeeded")
    stored = b.stored(owner=filler)

    def offered_under(owner):
        step = b.pod("step", phase="Succeeded", claims=["scratch"], owner=owner)
        return offers("orphan-claim", filler, stored, step)

    assert offered_under(b.manifest("example.com/v1", "Workflow", "next")) == {}
    gone = b.workload("Job", "gone", api_version="batch/v1", replicas=None)
    assert offered_under(gone) == {"scratch": ["quarantine", "delete"]}
