"""Two servers. The journeys use the real product on the real control plane. Tests of how pages look and
refresh use this process's server on staged manifests, which can be put in any state at once."""

import pytest
from django.conf import settings
from playwright.sync_api import expect

from fleet.services.core import health
from reconciler.model.policy import Policy
from reconciler.sources.permissions import role_rules
from tests.fleet.conftest import admin, approver, cluster, make_user, operator, shop_admin, signed_in  # noqa: F401
from tests.fleet.staging import stage  # noqa: F401
from tests.lab.product import add_cluster, start_product


@pytest.fixture
def become(browser, live_server, signed_in, page):  # noqa: F811
    def signed_in_as(user):
        name = settings.SESSION_COOKIE_NAME
        session = signed_in(user).cookies[name].value
        page.context.add_cookies([{"name": name, "value": session, "url": live_server.url}])

    return signed_in_as


@pytest.fixture
def site(become, live_server, stage, admin, page):  # noqa: F811
    """Opens a path as an admin of the fleet."""
    for part in (health.BEAT, *health.QUEUES):
        health.seen(part)
    become(admin)
    yield lambda path: page.goto(live_server.url + path)
    # No refresh may reach the database while it is being emptied.
    page.goto("about:blank")


@pytest.fixture(scope="module")
def product(lab):
    with start_product() as running:
        user = lab.user(role_rules(Policy(), writes=True))
        add_cluster(running.admin, "prod", user.kubeconfig, storage_prices={"network": 0.1})
        running.admin.patch("clusters/prod/", {"labels": {"env": "prod"}})
        yield running


@pytest.fixture
def sign_in(product, page):
    def as_approver(name):
        page.goto(product.add_user(name, "approver"))
        expect(page.get_by_role("heading", name="What needs you")).to_be_visible()

    return as_approver
