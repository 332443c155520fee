from fleet.models import Cluster, Role, StandingApproval
from fleet.services.admin import clusters
from fleet.services.admin.config import applying

FILE = b"""
defaults:
  policy: {second_person: true}
  standing_approvals: [{rule: orphan-claim, namespaces: [ci, preview-*], approver: ada}]
"""


def test_each_admin_confirms_what_a_file_gave_in_one_go(admin, make_user, signed_in):
    for name in ("one", "two"):
        clusters.register(None, name, Cluster(source=Cluster.Source.INLINE))
    applying.apply(FILE, {})
    for user in (admin, make_user("second", Role.ADMIN)):
        assert {row.state for row in StandingApproval.objects.all()} == {"unconfirmed"}
        page = signed_in(user).get("/approvals/")
        first, *others = (row.pk for row in page.context["awaiting"])
        assert "Confirm the 4 that await you" in page.text and page.text.count('name="also"') == 3
        signed_in(user).post(f"/approvals/standing/{first}/confirm/", {"also": others})
    assert {row.state for row in StandingApproval.objects.all()} == {"active"}
