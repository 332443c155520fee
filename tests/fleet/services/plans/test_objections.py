"""An objection to a dated clean-up is shown on later plans for the same data."""

from datetime import timedelta

from django.utils import timezone

from fleet.models import QuarantinedVolume
from fleet.services.approvals import dated
from fleet.services.plans import proposals
from tests import builders as b


def test_it_shows_on_the_next_clean_up_and_on_the_purge(stage, approver, viewer, signed_in):
    stage.holds(b.stored(), b.stored("other"))
    first = stage.propose(approver)
    dated.schedule(approver, first, first.digest, timezone.now() + timedelta(days=3))
    dated.object_to(viewer, first, "The auditors need it")

    later = stage.propose(approver)
    assert later.digest == first.digest
    assert "vera objected: The auditors need it." in signed_in(approver).get(f"/plans/{later.pk}/").text
    assert stage.propose(approver, "other").detail.warnings == ()

    stage.holds(b.retained(b.claim()))
    purge = proposals.propose_purge(approver, QuarantinedVolume.objects.get())
    assert "The auditors need it" in purge.detail.warnings[0]
