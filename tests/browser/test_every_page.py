"""Each page, with the longest names: nothing serious from axe-core in either theme, and it fits a phone."""

import contextlib

import pytest
from django.urls import NoReverseMatch, reverse
from django.utils import timezone

from fleet.models import AuditEntry, Breaker, Cluster, QuarantinedVolume, Workload
from fleet.services.accounts import tokens
from fleet.services.approvals import freezing, standing
from fleet.web import urls as page_urls
from fleet.web.accounts import urls as account_urls
from fleet.web.administration import urls as administration_urls
from tests import builders as b
from tests.browser.accessibility import violations
from tests.fleet import staging

LONG = "long" * 60
PHONE, DESK = {"width": 360, "height": 800}, {"width": 1280, "height": 800}


def faults_of(page):
    page.set_viewport_size(DESK)
    faults = violations(page)
    page.evaluate("document.documentElement.dataset.theme = 'dark'")
    faults += [f"dark: {fault}" for fault in violations(page, only="color-contrast")]
    page.set_viewport_size(PHONE)
    if page.evaluate("document.documentElement.scrollWidth > innerWidth"):
        faults.append("wider than a phone")
    return faults


def route_names(patterns):
    for pattern in patterns:
        if hasattr(pattern, "url_patterns"):
            yield from route_names(pattern.url_patterns)
        else:
            yield pattern.name


@pytest.fixture
def paths(site, stage, admin, signed_in):
    """Every route that answers a GET with a page, found from the URL tables so that none is forgotten."""
    web = b.clone_set(replicas=3)
    pods = [b.member(web, "a"), b.member(web, "b"), b.member(web, "c", node=LONG[3:], deleted=b.DAY)]
    stage.holds(
        b.left_by_a_run(LONG),
        b.stored(),
        b.stored("doubted", labels={"cnpg.io/cluster": "pg"}),
        staging.quarantined(LONG[1:]),
        b.node(LONG[3:], ready=False),
        web,
        pods,
        b.pod_group(name=LONG[2:]),
    )
    stage.executor = staging.fail
    failed = stage.run(stage.approved(admin))
    stage.executor = staging.write_and_wait
    running = stage.run(stage.approved(admin))
    waiting = stage.propose(admin, LONG, "delete")
    Cluster.objects.create(name=LONG[:100], source="inline", error=LONG, labels={"env": LONG[:63]})
    Breaker.objects.update(tripped_at=timezone.now(), reason="30 of 40 claims.")
    standing.save(admin, stage.cluster, "orphan-claim")
    tokens.create(None, admin)
    freezing.freeze(admin, LONG)

    found = {
        "finding": f"/findings/{stage.finding(LONG).pk}/",
        "override": f"/findings/{stage.finding('doubted').pk}/",
        "stuck pod": f"/findings/{stage.finding('web-c').pk}/",
        "plan": f"/plans/{waiting.pk}/",
        "running plan": f"/plans/{running.pk}/",
        "failed plan": f"/plans/{failed.pk}/",
        "plan-review": f"/plans/review/?plan={waiting.pk}&plan={failed.pk}",
        "workload": f"/workloads/{Workload.objects.get().pk}/?replicas=1",
        "quarantine": f"/quarantine/{QuarantinedVolume.objects.get().pk}/",
        "audit-entry": f"/audit/{AuditEntry.objects.first().pk}/",
        "cluster-claim": f"/clusters/prod/claim/?namespace=shop&claim={LONG}",
        "node": f"/clusters/prod/nodes/{LONG[3:]}/",
        "queue": "/clusters/prod/queues/default/",
        "protection": "/clusters/prod/protection/?namespaces=*",
        "a pool": "/clusters/prod/nodes/?selector=!gpu",
        "standing-list": "/approvals/?cluster=prod&rule=orphan-claim",
        "a bad filter": "/findings/?label=(",
        "API reference": "/api/docs/",
    }
    client = signed_in(admin)
    for name in route_names(
        page_urls.urlpatterns + account_urls.urlpatterns + administration_urls.urlpatterns
    ):
        if name not in found and (path := any_path_of(name)) and client.get(path).status_code == 200:
            found[name] = path
    return found


def any_path_of(name):
    for arguments in ([], ["prod"], [1]):
        with contextlib.suppress(NoReverseMatch):
            return reverse(name, args=arguments)
    return None


@pytest.mark.timeout(900)
def test_signed_in_pages(site, page, paths):
    assert {"overview", "cluster", "cluster-settings", "people", "audit-list"} <= set(paths)
    faults = {}
    for name, path in paths.items():
        assert site(path).ok, name
        page.wait_for_selector("h1")
        faults[name] = faults_of(page)
    found = [f"{name}: {fault}" for name, each in faults.items() for fault in each]
    assert not found, "\n".join(found)


def test_the_first_visit_and_the_pages_around_it(site, page, settings):
    Cluster.objects.all().delete()
    for path in ("/", "/findings/", "/plans/review/", "/nowhere/"):
        site(path)
        assert faults_of(page) == [], path
    page.context.clear_cookies()
    settings.ON_LOOPBACK = False
    for path in ("/accounts/login/", "/accounts/link/?key=any"):
        assert site(path).ok
        assert faults_of(page) == [], path
    assert all("status of 40" in error for error in page.errors)
    page.errors.clear()
