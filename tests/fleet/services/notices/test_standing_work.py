"""What runs with no person looking is told to its owner afterwards."""

from fleet.models import Notification, Plan, Urgency
from fleet.services.approvals import standing
from fleet.services.notices.notice import Topic
from tests import builders as b


def test_a_standing_approval_tells_of_its_work_and_a_person_does_not(stage, admin, settings):
    settings.NOTIFY_URLS = ["json://127.0.0.1:1/never-sent"]
    stage.holds(b.stored("by-hand"), b.stored("unasked", namespace="tmp", labels={"team": "ci"}))
    stage.run(stage.approved(admin, "by-hand"))
    standing.save(admin, stage.cluster, "orphan-claim", "tmp")
    stage.read()
    plan = stage.run(Plan.objects.get(unattended=True))

    line = Notification.objects.get(topic=Topic.STANDING)
    assert line.text.startswith("prod/tmp (owner ci): Under a standing approval: ")
    assert (line.path, line.urgency, line.incident) == (f"/plans/{plan.pk}/", Urgency.WARNING, "")
