import pytest

from fleet.models import Cluster, Role
from fleet.services.reports import trends
from tests import builders as b
from tests.fleet import staging
from tests.fleet.kubeconfigs import kubeconfig
from tests.fleet.web.pages import post, text_of
from tests.lab.product import Product

pytestmark = pytest.mark.postgres


@pytest.fixture
def twin(stage):
    """A second registration, which also sees one PVC that the first leaves out."""
    stage.set_policy(excluded_namespaces=["billing"])
    stage.holds(staging.orphans(2), staging.quarantined(), b.stored("ledger", namespace="billing"))
    stage.cluster = Cluster.objects.create(name="again", source=Cluster.Source.INLINE)
    stage.read()
    return stage.cluster


def totals(client):
    overview = client.get("/").context["totals"]
    return overview.findings, overview.storage.bytes // 1024**3


def test_the_fleets_totals_count_each_object_once(twin, signed_in, with_token, admin):
    browser, api = signed_in(admin), with_token(admin)
    assert totals(browser) == (3, 30)
    assert trends.daily(admin)[-1].findings == 3
    for query in ("", "?cluster=again"):
        total = browser.get(f"/savings/{query}").context["total"]
        assert (total.to_reclaim.bytes, total.in_quarantine.bytes) == (30 * 1024**3, 10 * 1024**3)
    assert "also registered as again" in text_of(browser.get("/clusters/prod/"))
    assert api.get("/api/v1/findings/?cluster=again").json()["count"] == 3


def test_whoever_sees_only_the_second_has_its_totals_and_hears_of_no_other(twin, signed_in, make_user):
    browser = signed_in(make_user("vic", Role.VIEWER, twin))
    assert totals(browser) == (3, 30)
    assert "also registered" not in text_of(browser.get("/clusters/again/"))


def test_the_page_warns_first_even_at_another_address(lab, proxy, signed_in, admin):
    browser, url = signed_in(admin), "/clusters/-/add/"
    assert "HX-Redirect" in post(browser, url, name="first", kubeconfig=lab.kubeconfig.read_text())
    Cluster.objects.update(identity=lab.get("Namespace", "", "kube-system")["metadata"]["uid"])
    form = {"name": "second", "kubeconfig": proxy.kubeconfig.read_text()}
    assert "already registered as first" in post(browser, url, **form).text
    assert Cluster.objects.count() == 1
    assert post(browser, url, again="yes", **form)["HX-Redirect"] == "/clusters/second/"


def test_the_api_warns_in_its_reply(with_token, admin):
    def register(name):
        body = {"name": name, "kubeconfig": kubeconfig()}
        return with_token(admin).post("/api/v1/clusters/", body, "application/json").json()["warning"]

    assert register("first") == ""
    assert "already registered as first" in register("second")


def test_the_command_warns(own_servers):
    with Product() as product:
        (path := product.folder / "kubeconfig").write_text(kubeconfig())
        first, second = (product.cli("cluster", "add", name, "--kubeconfig", path) for name in "ab")
    assert "already" not in first.stderr and "already registered as a" in second.stderr
