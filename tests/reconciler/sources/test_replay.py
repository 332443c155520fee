"""A watch cache that is behind the lists may be quiet, or may have stalled."""

import json

import pytest

from reconciler.sources.errors import Unreachable
from reconciler.sources.watch import claims_deleted_since
from tests import builders as b


class StandInServer:
    """Its lists are at version 9, its cache is at version 5, and its watches stay silent."""

    def __init__(self, listed, cached):
        self.listed, self.cached = listed, cached

    def get(self, path, **query):
        version, items = ("5", self.cached) if query.get("resourceVersion") == "0" else ("9", self.listed)
        return json.dumps({"metadata": {"resourceVersion": version}, "items": items}).encode()

    def get_page(self, path, query, _meanwhile):
        return self.get(path, **query)

    def stream(self, path, **query):
        return iter(())


def test_a_quiet_cache_ends_the_history():
    claims = [b.claim("data")]
    assert claims_deleted_since(StandInServer(claims, claims), "5", None) == []


@pytest.mark.parametrize(("listed", "cached"), [([b.claim("data")], []), ([], [b.claim("data")])])
def test_one_that_lacks_a_change_does_not(listed, cached):
    with pytest.raises(Unreachable, match="standing purges wait"):
        claims_deleted_since(StandInServer(listed, cached), "5", None)
