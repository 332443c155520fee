"""Two PVs in quarantine on one disk."""

from fleet.models import Loss, QuarantinedVolume, Saving
from fleet.services.approvals import decisions
from fleet.services.plans import proposals
from reconciler.executor.progress import StepProgress
from tests import builders as b

DISK = {"driver": "ebs.csi.aws.com", "volumeHandle": "vol-1"}


def test_removing_one_is_neither_a_saving_nor_a_loss(stage, approver):
    def removes(plan, progress, journal):
        progress.steps, progress.state = [StepProgress(state="done", wrote=True)], "succeeded"
        return progress

    later = b.retained(b.claim("copy"), since=60, csi=DISK)
    stage.holds(b.retained(b.claim("first"), csi=DISK), later)
    plan = proposals.propose_purge(approver, QuarantinedVolume.objects.get(claim_name="first"))
    decisions.approve(approver, plan, plan.digest, "")
    stage.executor = removes
    assert stage.run(plan).state == "succeeded"
    stage.holds(later)
    assert (Saving.objects.count(), Loss.objects.count()) == (0, 0)
