"""The watch goes on after whatever breaks it, and says so where it has lost events."""

import re

import pytest
from django.urls import reverse
from django.utils import timezone

from benchmarks import manifests
from fleet.models import Watch
from fleet.services.loop.watching import streams
from fleet.templatetags.ui import exact
from reconciler.model import kinds
from tests.lab.control_plane import start_lab
from tests.lab.proxy import ALWAYS, cut_when_idle, fail, gone
from tests.lab.waiting import eventually

CLAIMS = r"/persistentvolumeclaims\?.*watch="
LASTING = CLAIMS + r".*timeoutSeconds=(\d+)"


def lengths(proxy):
    """The seconds that each watch on PVCs has asked for."""
    return [int(found[1]) for each in list(proxy.requests) if (found := re.search(LASTING, each.path))]


def page(watched, signed_in, admin):
    return signed_in(admin).get(reverse("cluster", args=[watched.cluster.name])).text


def test_after_a_410_it_goes_on_and_the_page_names_the_unknown_period(lab, watched, proxy, signed_in, admin):
    began = timezone.now()
    watched.register(proxy.kubeconfig)
    assert "Not watching" in page(watched, signed_in, admin)
    expired, before = proxy.on("GET", CLAIMS, gone()), timezone.now()
    watched.start()
    [(start, end)] = watched.standing.gaps
    assert expired.hits and began < start < before < end
    text = page(watched, signed_in, admin)
    assert f"{exact(start)} to {exact(end)}" in text and "Not watching" not in text
    # The read is brought forward, to protect whatever was made meanwhile.
    eventually(lambda: watched.cluster.refresh_from_db() or watched.cluster.next_read_at <= timezone.now())
    watched.wait_for_retain(lab.bound_claim(watched.namespace, "data"))


def test_a_position_from_before_etcd_was_restored_is_a_gap(lab, watched, proxy):
    watched.register(proxy.kubeconfig)
    watch = Watch.objects.get()
    watch.positions[kinds.CLAIM.key]["version"] = str(10**12)
    watch.save()
    watched.start()
    assert len(watched.standing.gaps) == 1
    watched.wait_for_retain(lab.bound_claim(watched.namespace, "data"))


def test_a_refusal_is_shown_and_nothing_is_missed_once_it_ends(lab, watched, proxy, signed_in, admin):
    watched.register(proxy.kubeconfig)
    proxy.on("GET", CLAIMS, fail(403), times=ALWAYS)
    watched.start(working=False)
    claim = lab.bound_claim(watched.namespace, "data")
    eventually(lambda: watched.standing.error)
    assert "The watch on persistentvolumeclaims failed: HTTP 403" in page(watched, signed_in, admin)
    proxy.clear()
    watched.wait_for_retain(claim)
    eventually(lambda: watched.standing.working_since)
    assert watched.standing[1:] == ("", [])


def test_a_proxy_that_closes_idle_connections_costs_no_event(lab, watched, proxy, monkeypatch):
    monkeypatch.setattr(streams, "HEALTHY_SECONDS", 0)
    watched.register(proxy.kubeconfig)
    cutting = proxy.on("GET", CLAIMS, cut_when_idle(0.2), times=ALWAYS)
    watched.start()
    for name in ("a", "b"):
        hits = cutting.hits
        eventually(lambda hits=hits: cutting.hits > hits)
        watched.wait_for_retain(claim := lab.bound_claim(watched.namespace, name))
        lab.delete(claim)
        watched.wait_for_departure(claim)
    first, *later = lengths(proxy)
    assert first > 60 > max(later)
    assert watched.standing.gaps == []


@pytest.mark.slow
def test_one_that_drops_them_without_a_word_gets_briefer_watches(lab, watched, proxy, monkeypatch):
    monkeypatch.setattr(streams, "WATCH_SECONDS", (5, 5))
    monkeypatch.setattr(streams, "SHORTEST_WATCH_SECONDS", (1, 1))
    watched.register(proxy.kubeconfig)
    proxy.on("GET", CLAIMS, cut_when_idle(2, silently=True), times=ALWAYS)
    watched.start()
    eventually(lambda: 1 in lengths(proxy))
    watched.wait_for_retain(lab.bound_claim(watched.namespace, "data"))
    assert watched.standing.gaps == []


@pytest.mark.slow
def test_it_goes_on_after_a_restart_of_the_api_server(watched):
    def stored(name):
        claim = own.create(manifests.claim(watched.namespace, name))
        own.create(manifests.volume(claim))
        # With no binder, this stands for the change to the PVC that ends a binding.
        return own.patch(claim, {"metadata": {"labels": {"bound": "yes"}}})

    with start_lab(crds=False, controllers=(), stand_ins=False, nodes=0) as own:
        own.add_namespace(watched.namespace)
        watched.lab = own
        watched.register(own.kubeconfig)
        watched.start()
        watched.wait_for_retain(stored("before"))
        own.api_server.stop()
        eventually(lambda: watched.standing.error and not watched.standing.working_since)
        down_at = timezone.now()
        own.start_api_server()
        eventually(lambda: watched.standing.working_since, 180)
        # A new API server has no events from before it started.
        [(start, end)] = watched.standing.gaps
        assert start < down_at < end
        watched.wait_for_retain(stored("after"))
        watched.stop()
