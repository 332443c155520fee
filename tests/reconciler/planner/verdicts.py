"""What the tests of the rules share: a scan by object name, and a plan in short."""

from reconciler.model.policy import Policy
from reconciler.planner.make import make_plan
from reconciler.planner.request import FixFinding
from reconciler.planner.scan import scan
from tests import builders as b

DEFAULT = Policy()


def findings(rule, *manifests, policy=DEFAULT, **coverage):
    report = scan(b.snapshot(*manifests, **coverage), policy, b.NOW, [rule])
    return {finding.object.name: finding for finding in report.findings}


def offers(rule, *manifests, **options):
    """Object name to the names of its remedies. An object with no finding is left out."""
    found = findings(rule, *manifests, **options)
    return {name: [remedy.name for remedy in finding.remedies] for name, finding in found.items()}


def withheld(finding):
    assert finding.remedies == ()
    return " ".join(finding.withheld)


def plan_for(request, *manifests, policy=DEFAULT, **coverage):
    return make_plan(b.snapshot(*manifests, **coverage), policy, b.NOW, request)


def fix(target, rule, remedy, *manifests, **options):
    return plan_for(FixFinding(b.ref(target), rule, remedy), *manifests, **options)


def steps(plan):
    """`DeleteClaim! x` is a step on x that checks the finding again; `+` marks a joined one."""
    return [
        f"{type(step).__name__}{'!' * step.recheck}{'+' * step.joined} {step.target.name}"
        for step in plan.steps
    ]


def effects(plan):
    return sorted(f"{effect.change} {effect.object.name}" for effect in plan.effects)
