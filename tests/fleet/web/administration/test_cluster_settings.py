from html.parser import HTMLParser

import pytest

from fleet.models import AuditEntry, Cluster
from fleet.services.admin import clusters
from fleet.web.administration.policy_form import PolicyForm
from reconciler.model.policy import Policy

PAGE = "/clusters/prod/settings/"


class Inputs(HTMLParser):
    """What a browser would send from a page that nobody touched."""

    def __init__(self, html):
        super().__init__()
        self.values, self._area = {}, None
        self.feed(html)

    def handle_starttag(self, tag, attributes):
        found = dict(attributes)
        self._area = found["name"] if tag == "textarea" else None
        if tag == "input" and "name" in found and (found.get("type") != "checkbox" or "checked" in found):
            self.values[found["name"]] = found.get("value", "on" if "checked" in found else "")

    def handle_data(self, text):
        if self._area:
            self.values[self._area], self._area = text.replace("\n", "\r\n"), None


@pytest.fixture
def page(admin, cluster, signed_in):
    return signed_in(admin)


def overrides():
    return Cluster.objects.get().policy_overrides


def test_every_policy_field_is_in_the_form():
    assert set(PolicyForm(Policy()).fields) == set(Policy.__struct_fields__) - {"protect"}


def test_a_policy_is_read_as_people_type_it_and_saving_it_again_changes_nothing(page):
    typed = {
        "second_person": "on",
        "confirm_seconds": "0",
        "max_bytes_per_hour": "1.5 TiB",
        "excluded_namespaces": "kube-system, vault\r\n\r\n",
        "storage_prices": "gp3 = 0.08\r\nlocal=0",
    }
    page.post(PAGE + "policy/", Inputs(page.get(PAGE).text).values | typed)
    assert overrides() == {
        "second_person": True,
        "confirm_seconds": 0,
        "max_bytes_per_hour": 1536 * 1024**3,
        "excluded_namespaces": ["kube-system", "vault"],
        "storage_prices": {"gp3": 0.08, "local": 0},
    }
    assert page.post(PAGE + "policy/", Inputs(page.get(PAGE).text).values).status_code == 302
    assert AuditEntry.objects.count() == 1

    emptied = Inputs(page.get(PAGE).text).values | dict.fromkeys(typed, "")
    page.post(PAGE + "policy/", emptied)
    assert overrides() == {}


def test_an_old_tab_does_not_undo_another_admins_change(page, cluster):
    old_tab = Inputs(page.get(PAGE).text).values
    clusters.update(None, cluster, policy={"second_person": True, "excluded_namespaces": ["vault"]})
    page.post(PAGE + "policy/", old_tab | {"interval_seconds": "30"})
    assert overrides() == {"second_person": True, "excluded_namespaces": ["vault"], "interval_seconds": 30}


@pytest.mark.parametrize(
    ("typed", "label"),
    [
        ({"interval_seconds": "0"}, "Seconds between reads"),
        ({"breaker_percent": "9" * 40}, "Breaker: percent"),
        ({"max_bytes_per_hour": "lots"}, "Most storage"),
        ({"max_bytes_per_hour": "-1Gi"}, "Most storage"),
        ({"excluded_namespaces": "Kube_System"}, "Excluded namespaces"),
        ({"storage_prices": "gp3=0,08"}, "Prices"),
        ({"storage_prices": "gp3=nan"}, "Prices"),
    ],
)
def test_a_bad_value_names_its_field(page, typed, label):
    reply = page.post(PAGE + "policy/", Inputs(page.get(PAGE).text).values | typed)
    assert (reply.status_code, overrides()) == (400, {})
    assert label in reply.text


def test_writes_and_labels(page):
    page.post(PAGE + "writes/", {"allow": "no"})
    page.post(PAGE + "labels/", {"labels": "env=prod, example.com/region=eu"})
    assert Cluster.objects.values_list("allow_writes", "labels").get() == (
        False,
        {"env": "prod", "example.com/region": "eu"},
    )


def test_removal_needs_the_name_typed(page):
    assert page.post(PAGE + "remove/", {"confirm": "staging"}).status_code == 400
    assert page.post(PAGE + "remove/", {"confirm": "prod"}).status_code == 302
    assert not Cluster.objects.exists()
