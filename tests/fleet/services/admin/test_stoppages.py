from fleet.models import Role
from fleet.services.admin import stoppages
from fleet.services.admin.accounts import people
from fleet.services.approvals import standing


def test_work_that_another_role_still_covers_does_not_stop(stage, admin, shop_admin):
    narrow = shop_admin.grants.get()
    standing.save(shop_admin, stage.cluster, "orphan-claim", "shop")
    wide = people.grant(admin, shop_admin, Role.ADMIN, stage.cluster)

    with stoppages.of_person(shop_admin, confirmed=False) as none:
        people.revoke(admin, narrow)
    with stoppages.of_person(shop_admin, confirmed=True) as stops:
        people.revoke(admin, wide)

    assert (none, len(stops)) == ([], 1)
