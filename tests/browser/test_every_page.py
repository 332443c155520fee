"""Each page, with the longest names: nothing serious from axe-core in either theme, and it fits a phone."""

import contextlib
import json
from datetime import timedelta

import pytest
from django.conf import settings as django_settings
from django.test.signals import template_rendered
from django.urls import NoReverseMatch, reverse
from django.utils import timezone

from fleet.models import AuditEntry, Breaker, Cluster, QuarantinedVolume, Workload
from fleet.services.admin import clusters, credential_check, stoppages
from fleet.services.admin.accounts import tokens
from fleet.services.approvals import dated, freezing, standing
from fleet.services.notices import routes
from fleet.web import urls as page_urls
from fleet.web.accounts import urls as account_urls
from fleet.web.administration import urls as administration_urls
from tests import builders as b
from tests.browser.accessibility import violations
from tests.browser.steps import PHONE
from tests.fleet import staging
from tests.fleet.kubeconfigs import kubeconfig

LONG = "long" * 60
DESK = {"width": 1280, "height": 800}
# Only these of axe-core's rules can differ between the themes.
RULES_OF_COLOUR = ("color-contrast", "link-in-text-block")
# The templates that `test_signed_in_pages` does not reach. It fails if there is any other.
SHOWN_ELSEWHERE = {
    *("400.html", "403.html", "404.html", "500.html", "refused.html", "components/refusal.html"),
    *("accounts/link.html", "overview/welcome.html", "layout/fragment.html", "gone.html"),
}


def faults_of(page):
    page.set_viewport_size(DESK)
    faults = violations(page)
    page.evaluate("document.documentElement.dataset.theme = 'dark'")
    faults += [f"dark: {fault}" for fault in violations(page, only=RULES_OF_COLOUR)]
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
    owned = {"labels": {"team": LONG[:63]}}
    db, operated = b.stateful_set(), b.manifest("example.com/v1", "Database", "pg")
    stage.set_policy(storage_prices={"fast": 0.1}, protect=[{"namespaces": [LONG[:63]]}])
    stage.holds(
        staging.quarantined("restored"),
        b.stored("lost", **owned),
        b.pod(claims=["lost"]),
        b.stored("resolved"),
    )
    left = QuarantinedVolume.objects.get()
    stage.holds(
        b.left_by_a_run(LONG, **owned),
        b.stored(),
        b.stored("restored"),
        [db, b.member(db, 0, on=LONG[3:], node=LONG[3:])],
        [b.stored("doomed", deleted=1), b.pod(claims=["doomed"])],
        b.stored("doubted", labels={"cnpg.io/cluster": "pg"}),
        staging.quarantined(LONG[1:]),
        staging.quarantined("data-db-7"),
        b.claim(LONG[4:], bound=False),
        b.node(LONG[3:], ready=False),
        web,
        pods,
        b.pod_group(name=LONG[2:]),
        [operated, b.pod("pg-1", claims=["pg-1"], owner=operated), b.stored("pg-1", owner=operated)],
    )
    stage.executor = staging.fail
    failed = stage.run(stage.approved(admin))
    stage.executor = staging.write_and_wait
    running = stage.run(stage.approved(admin))
    waiting = stage.propose(admin, LONG, "delete")
    later = stage.propose(admin, "restored")
    dated.schedule(admin, later, later.digest, timezone.now() + timedelta(days=7))
    fence = stage.propose(admin, LONG[3:], "fence")
    routes.add(admin, LONG[:60], "json://127.0.0.1:9/", routes.conditions_from({"owners": ["nobody"]}))
    Cluster.objects.create(name=LONG[:100], source="inline", error=LONG, labels={"env": LONG[:63]})
    Breaker.objects.update(tripped_at=timezone.now(), reason="30 of 40 claims.")
    standing.save(admin, stage.cluster, "orphan-claim")
    tokens.create(None, admin)
    freezing.freeze(admin, LONG)

    found = {
        "finding": f"/findings/{stage.finding(LONG).pk}/",
        "override": f"/findings/{stage.finding('doubted').pk}/",
        "resolved findings": "/findings/?status=resolved",
        "stuck pod": f"/findings/{stage.finding('web-c').pk}/",
        "plan": f"/plans/{waiting.pk}/",
        "running plan": f"/plans/{running.pk}/",
        "failed plan": f"/plans/{failed.pk}/",
        "dated plan": f"/plans/{later.pk}/",
        "fence": f"/plans/{fence.pk}/",
        "left quarantine": f"/quarantine/{left.pk}/",
        "plan-review": f"/plans/review/?plan={waiting.pk}&plan={failed.pk}&plan={fence.pk}",
        "workload": f"/workloads/{Workload.objects.get(name='web').pk}/?replicas=1",
        "stateful set": f"/workloads/{Workload.objects.get(name='db').pk}/",
        "operator's resource": f"/workloads/{Workload.objects.get(name='pg').pk}/",
        "quarantine": f"/quarantine/{QuarantinedVolume.objects.get(claim_name=LONG[1:]).pk}/",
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


@pytest.fixture
def rendered():
    names = set()

    def note(template, **_):
        names.add(template.name)

    template_rendered.connect(note)
    yield names
    template_rendered.disconnect(note)


def answers_to_forms(site, page, workload, monkeypatch):
    """Brings up, one after the other, what no GET shows."""
    manifest = json.dumps(b.clone_set(replicas=1))
    site(workload)
    page.locator("#manifest").fill(manifest)
    page.locator("#check-form button").click()
    page.wait_for_selector("#check-result h3")
    yield "a check"
    page.locator("#check-form").evaluate("form => form.submit()")
    page.wait_for_url("**/check/")
    yield "a check without scripts"
    clusters.register_inline(None, "first", kubeconfig())
    site(reverse("cluster-add"))
    page.locator("[name=name]").fill("second")
    page.locator("[name=kubeconfig]").fill(kubeconfig())
    page.locator("[name=untested]").check()
    page.locator("main button.primary").click()
    page.wait_for_selector("[name=again]")
    yield "a cluster added twice"
    lacking = credential_check.Checked("It", "", ["list pods"], ["delete pods"])
    monkeypatch.setattr(credential_check, "check", lambda _: lacking)
    page.locator("[name=test]").click()
    page.wait_for_selector("#checked details")
    yield "a connection test"
    monkeypatch.setattr(stoppages, "of_route", lambda _: [LONG])
    site(reverse("route-list"))
    page.once("dialog", lambda dialog: dialog.accept())
    page.locator("#routes button.danger").click()
    page.wait_for_selector("#stops")
    yield "what a change would stop"


@pytest.mark.timeout(900)
def test_signed_in_pages(site, page, paths, rendered, monkeypatch):
    assert {"overview", "cluster", "cluster-settings", "people", "audit-list"} <= set(paths)
    faults = {}
    for name, path in paths.items():
        assert site(path).ok, name
        page.wait_for_selector("h1")
        faults[name] = faults_of(page)
    for name in answers_to_forms(site, page, paths["workload"], monkeypatch):
        faults[name] = faults_of(page)
    found = [f"{name}: {fault}" for name, each in faults.items() for fault in each]
    assert not found, "\n".join(found)
    [folder] = django_settings.TEMPLATES[0]["DIRS"]
    templates = {str(path.relative_to(folder)) for path in folder.rglob("*.html")}
    assert templates - rendered - SHOWN_ELSEWHERE == set()


def test_the_first_visit_and_the_pages_around_it(site, page, settings):
    Cluster.objects.all().delete()
    for path in ("/", "/findings/", "/plans/review/", "/nowhere/", "/workloads/1/"):
        site(path)
        assert faults_of(page) == [], path
    page.context.clear_cookies()
    settings.ON_LOOPBACK = False
    for path in ("/accounts/login/", "/accounts/link/?key=any"):
        assert site(path).ok
        assert faults_of(page) == [], path
    assert all("status of 40" in error for error in page.errors)
    page.errors.clear()
