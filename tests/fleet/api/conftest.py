import pytest

from tests import builders as b
from tests.fleet import staging


class Caller:
    """Paths are relative to /api/v1/. It checks each reply's status and gives its body."""

    def __init__(self, client):
        self.client = client

    def __call__(self, method, path, body=None, *, status=200):
        send = getattr(self.client, method.lower())
        options = {} if method == "GET" else {"content_type": "application/json"}
        reply = send(f"/api/v1/{path}", body, **options)
        assert reply.status_code == status, reply.content
        return reply.json() if reply.content else None

    def rows(self, path, **query):
        return self("GET", path, query)["results"]


@pytest.fixture
def as_user(with_token):
    return lambda user, **options: Caller(with_token(user, **options))


@pytest.fixture
def api(as_user, admin):
    return as_user(admin)


@pytest.fixture
def shop(stage):
    """An orphan, a volume in quarantine and a CloneSet of two pods."""
    web = b.clone_set(replicas=2)
    stage.holds(
        b.left_by_a_run(), staging.quarantined(), web, b.member(web, "a"), b.member(web, "b", age=b.DAY)
    )
    return stage
