import re

from django.contrib.auth import get_user

from fleet.models import Role
from fleet.services.admin.accounts import people


def test_an_admin_adds_a_person_whose_link_shows_once(admin, cluster, signed_in, client):
    page = signed_in(admin)
    form = {"name": "kim", "role": Role.APPROVER.value, "cluster": "prod", "namespace": "shop", "add": ""}
    link = re.search(r"<pre>(.*?)</pre>", page.post("/people/", form).text)[1]
    assert link not in page.get("/people/").text
    client.get(link)
    assert str(get_user(client).grants.get()) == "approver of prod/shop"


def test_a_mistyped_name_adds_nobody(admin, signed_in):
    reply = signed_in(admin).post("/people/", {"name": "kmi", "role": Role.ADMIN.value})
    assert (reply.status_code, people.find("kmi")) == (400, None)
    assert "no user named" in reply.text


def test_a_namespace_admin_sees_only_the_grants_in_it(
    shop_admin, neighbour, outsider, viewer, cluster, signed_in
):
    page = signed_in(shop_admin)
    form = {"name": "vera", "role": Role.OPERATOR.value, "cluster": "prod", "namespace": "shop"}
    text = page.post("/people/", form, follow=True).text
    assert "Operator of prod/shop" in text
    for hidden in ("nell", "billing", "omar", "staging", "of the fleet"):
        assert hidden not in text
    for wider in ({"namespace": ""}, {"cluster": "", "namespace": ""}, {"name": "kim", "add": ""}):
        assert page.post("/people/", form | wider).status_code == 403


def test_the_number_of_queries_does_not_grow_with_people(
    admin, cluster, make_user, signed_in, django_assert_max_num_queries
):
    for n in range(60):
        make_user(f"user-{n:02}", Role.VIEWER, cluster, "shop")
    page = signed_in(admin)
    with django_assert_max_num_queries(16):
        assert "user-59" not in page.get("/people/").text
    assert "user-59" in page.get("/people/?page=2").text
    assert "user-58" not in page.get("/people/?q=59").text
