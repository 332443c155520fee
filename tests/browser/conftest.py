"""Two servers. The journeys use the real product on the real control plane. Tests of how pages look and
refresh use this process's server on staged manifests, which can be put in any state at once."""

import pytest
from django.conf import settings

from fleet.services.operations import health
from tests.fleet.conftest import admin, cluster, make_user, signed_in  # noqa: F401
from tests.fleet.staging import stage  # noqa: F401


@pytest.fixture
def site(browser, live_server, stage, admin, signed_in, page):  # noqa: F811
    """Opens a path as an admin of the fleet."""
    for part in (health.BEAT, *health.QUEUES):
        health.seen(part)
    name = settings.SESSION_COOKIE_NAME
    session = signed_in(admin).cookies[name].value
    page.context.add_cookies([{"name": name, "value": session, "url": live_server.url}])
    yield lambda path: page.goto(live_server.url + path)
    # No refresh may reach the database while it is being emptied.
    page.goto("about:blank")
